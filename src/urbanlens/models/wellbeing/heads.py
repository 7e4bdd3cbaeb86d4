"""Blend a zone's ridge prediction and mean logit into a score, and bin the score into deciles."""

from typing import Self

import numpy as np
from pydantic import BaseModel
from scipy.optimize import nnls
from scipy.special import ndtri

from urbanlens.arrays import FloatArray

_MIN_CALIBRATION_ZONES = 3
_PRIOR_ZONE_COUNT = 100  # The prior head has the weight of this many validation zones.
_MIN_SUBSET_SLOPE = 0.05
_NORMAL_DECILE_EDGES = ndtri(np.arange(1, 10) / 10)


class DecileHead(BaseModel):
    """The output stage of one outcome.

    Its input, `components`, is each zone's ridge prediction and mean logit, shape (zone_count, 2).

    Attributes:
        ridge: The weight of the ridge prediction in the score.
        network: The weight of the mean logit in the score.
        cuts: The lowest score of each of the deciles 2 to 10.
        subset_cuts: The cuts for each number of views that the photo route offers.
    """

    ridge: float
    network: float
    cuts: list[float]
    subset_cuts: dict[str, list[float]] = {}

    @classmethod
    def create_prior(cls, has_ridge: bool) -> Self:
        """Create an uncalibrated head: the ridge prediction if there is one, else the logit."""
        if has_ridge:
            return cls(ridge=1, network=0, cuts=list(_NORMAL_DECILE_EDGES))
        return cls(ridge=0, network=0.5, cuts=list(_NORMAL_DECILE_EDGES))

    @classmethod
    def average(cls, heads: list[Self]) -> Self:
        """Return the mean of the weights and of the cuts of `heads`."""
        subsets = dict.fromkeys(subset for head in heads for subset in head.subset_cuts)
        return cls(
            ridge=float(np.mean([head.ridge for head in heads])),
            network=float(np.mean([head.network for head in heads])),
            cuts=list(np.mean([head.cuts for head in heads], axis=0)),
            subset_cuts={
                subset: list(np.mean([head.get_cuts(subset) for head in heads], axis=0))
                for subset in subsets
            },
        )

    def get_cuts(self, subset: str) -> list[float]:
        """Return the cuts of `subset`, or the default cuts if it has none."""
        return self.subset_cuts.get(subset, self.cuts)

    def compute_scores(self, components: FloatArray) -> FloatArray:
        """Blend `components`, shape (zone_count, 2), into scores, shape (zone_count,)."""
        return np.asarray(self.ridge * components[:, 0] + self.network * components[:, 1])

    def calibrate(self, components: FloatArray, y_true: FloatArray) -> "DecileHead":
        """Fit non-negative least squares on validation zones, with this head as the prior.

        For n zones, the fit has the weight n / (n + 100). With fewer than three, it has none.

        Args:
            components: Shape (zone_count, 2).
            y_true: The normal score of each zone's decile, shape (zone_count,).

        Returns:
            A new head, without subset cuts.
        """
        zone_count = len(y_true)
        if zone_count < _MIN_CALIBRATION_ZONES:
            return self.model_copy(update={"subset_cuts": {}})
        data_share = zone_count / (zone_count + _PRIOR_ZONE_COUNT)
        fitted_weights, _ = nnls(components - components.mean(0), y_true - y_true.mean())
        prior_weights = np.array([self.ridge, self.network])
        weights = data_share * fitted_weights + (1 - data_share) * prior_weights
        fitted_cuts = _NORMAL_DECILE_EDGES + np.mean(components @ weights - y_true)
        cuts = data_share * fitted_cuts + (1 - data_share) * np.array(self.cuts)
        return DecileHead(ridge=weights[0], network=weights[1], cuts=list(cuts))

    def calibrate_subset(
        self, subset: str, subset_components: FloatArray, components: FloatArray
    ) -> None:
        """Set the cuts for fewer views, by regressing the full score on the score of the subset.

        Fewer views give a noisier score, so an outer decile requires a more extreme one.

        Args:
            subset: The name of the subset.
            subset_components: The validation zones from the subset's views, shape (zone_count, 2).
            components: The same zones from all their views.
        """
        subset_scores = self.compute_scores(subset_components)
        scores = self.compute_scores(components)
        if len(scores) >= _MIN_CALIBRATION_ZONES and subset_scores.std() > 0:
            slope = max(np.polyfit(subset_scores, scores, 1)[0], _MIN_SUBSET_SLOPE)
            cuts = subset_scores.mean() + (np.array(self.cuts) - scores.mean()) / slope
            self.subset_cuts[subset] = list(cuts)
