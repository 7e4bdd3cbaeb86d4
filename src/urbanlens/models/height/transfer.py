"""Estimate heights where none is known nearby, by averaging a booster and a ridge regression.

Both predict log height. Both are strongly regularised, because the training towns cannot show
whether a fit generalises to another town.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xgboost as xgb

from urbanlens.arrays import FloatArray
from urbanlens.features.morphology.layout import VISIBILITY_COLUMNS
from urbanlens.features.morphology.names import FEATURE_GROUPS, FEATURE_NAMES
from urbanlens.modeling import boosting
from urbanlens.models.height import trees
from urbanlens.models.height.districts import DISTRICT_FEATURES
from urbanlens.models.height.settings import HeightSettings

TREES = 100
_MAX_ROWS = 40_000
# Strong column sampling keeps the trees from relying on the features that identify a town.
_BOOSTER_PARAMETERS = {"max_depth": 8, "eta": 0.1, "colsample_bytree": 0.15}
_RIDGE_PENALTY = 0.1  # Relative to each term's weighted sum of squares.
# The linear terms are clipped to these quantiles, because height levels off in dense towns.
_CLIP_QUANTILES = (0.05, 0.8)
_FILE_STEM = "abroad"

# The urban-form features that have the same meaning in another town.
_PORTABLE_PREFIXES = (
    "built_area",
    "area_mean",
    "block_area_mean",
    "block_member_area_mean",
    "street_width",
    "street_distance",
    "street_openness",
)
_PORTABLE_FEATURES = [
    name
    for name in FEATURE_NAMES
    if name in FEATURE_GROUPS["building"] + FEATURE_GROUPS["block"]
    or name.startswith(_PORTABLE_PREFIXES)
]
_ADJACENCY_FEATURES = ("faced_size", "touching_depth", "touching_front", "front_per_area")
_LOG_TERMS = (
    "area",
    "street_distance",
    "touches",
    "front",
    "front_gap",
    "depth",
    "wall_longest",
    "open_gap",
    "open_space",
)
_IDENTITY_TERMS = (
    "thickness",
    "shared_wall_share",
    "nearest_16_thickness",
    "elongation",
    "front_share",
    "street_openness",
    "built_area_50",
    "open_2",
    "open_10",
    "open_45",
    "wall_squareness",
    "touching_larger_share",
    *DISTRICT_FEATURES,
)
_TERMS = [*_LOG_TERMS, *_IDENTITY_TERMS]

TRANSFER_FEATURES = list(
    dict.fromkeys([*_PORTABLE_FEATURES, *VISIBILITY_COLUMNS, *_ADJACENCY_FEATURES, *_TERMS])
)
"""The columns of a `TransferModel`'s input matrix."""
_TERM_INDICES = [TRANSFER_FEATURES.index(name) for name in _TERMS]


class _ClippedRidge(NamedTuple):
    """A ridge regression of log height on clipped terms. A missing term counts as its mean.

    Each field has shape (term_count,), and the fields are stored as the rows of one array.
    """

    means: FloatArray
    coefficients: FloatArray
    intercept_shares: FloatArray
    """The mean log height, divided equally among the terms."""
    term_min: FloatArray
    term_max: FloatArray

    @classmethod
    def fit(cls, examples: trees.Examples) -> Self:
        from sklearn.linear_model import ridge_regression

        terms = _compute_terms(examples.inputs)
        term_min, term_max = pd.DataFrame(terms).quantile(_CLIP_QUANTILES).to_numpy()
        clipped = np.ma.masked_invalid(terms.clip(term_min, term_max))
        means = np.ma.filled(np.ma.average(clipped, axis=0, weights=examples.weights), 0)
        centred = np.ma.filled(clipped - means, 0)
        log_heights = np.log(examples.heights)
        intercept = np.average(log_heights, weights=examples.weights)

        # Dividing a term by the square root of its penalty makes that penalty 1.
        scales = np.sqrt(_RIDGE_PENALTY * (examples.weights @ centred**2) + 1e-9)
        scaled_coefficients = ridge_regression(
            centred / scales, log_heights - intercept, alpha=1, sample_weight=examples.weights
        )
        intercept_shares = np.full(len(means), intercept / len(means))
        return cls(means, scaled_coefficients / scales, intercept_shares, term_min, term_max)

    def predict(self, inputs: FloatArray) -> FloatArray:
        log_heights = (self.compute_contributions(inputs) + self.intercept_shares).sum(axis=1)
        return np.asarray(np.exp(log_heights))

    def compute_contributions(self, inputs: FloatArray) -> FloatArray:
        clipped = _compute_terms(inputs).clip(self.term_min, self.term_max)
        return np.asarray(np.nan_to_num(clipped - self.means) * self.coefficients)


@dataclass(frozen=True)
class TransferModel:
    """The geometric mean of a booster and a ridge regression on `TRANSFER_FEATURES`."""

    booster: xgb.Booster
    ridge: _ClippedRidge

    @classmethod
    def fit(cls, examples: trees.Examples, settings: HeightSettings) -> Self:
        """Fit both regressors on a subsample of the examples.

        Args:
            examples: The training set, with `TRANSFER_FEATURES` as its columns.
            settings: Provides the device, and `max_trees` if that is below `TREES`.

        Returns:
            The fitted model.
        """
        examples = examples.subsample(_MAX_ROWS)
        settings = settings.model_copy(update={"max_trees": min(settings.max_trees, TREES)})
        # Column sampling shrinks estimates toward the median, which costs most on tall buildings.
        weights = examples.weights * examples.heights / np.median(examples.heights)
        parameters = trees.DEFAULT_PARAMETERS | _BOOSTER_PARAMETERS
        booster, _ = trees.train_height_booster(
            examples._replace(weights=weights), None, settings, parameters
        )
        return cls(booster, _ClippedRidge.fit(examples))

    def predict(self, inputs: FloatArray) -> FloatArray:
        """Predict heights in metres from `inputs` of shape (row_count, feature_count)."""
        booster_heights = trees.predict_heights(self.booster, inputs, log_target=True)
        return np.asarray(np.sqrt(self.ridge.predict(inputs) * booster_heights))

    def compute_contributions(self, inputs: FloatArray) -> FloatArray:
        """Return each feature's additive contribution to log height, in the shape of `inputs`."""
        contributions = boosting.compute_contributions(self.booster, inputs)
        contributions[:, _TERM_INDICES] += self.ridge.compute_contributions(inputs)
        return contributions / 2

    def save(self, directory: Path) -> None:
        """Write both regressors into `directory`."""
        boosting.save_booster(self.booster, directory, _FILE_STEM)
        np.save(directory / f"{_FILE_STEM}.npy", np.array(self.ridge))

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the model that `save` wrote into `directory`."""
        booster = boosting.load_booster(directory, _FILE_STEM)
        return cls(booster, _ClippedRidge(*np.load(directory / f"{_FILE_STEM}.npy")))


def _compute_terms(inputs: FloatArray) -> FloatArray:
    terms = inputs[:, _TERM_INDICES].astype(float)
    terms[:, : len(_LOG_TERMS)] = np.log1p(terms[:, : len(_LOG_TERMS)])
    return terms
