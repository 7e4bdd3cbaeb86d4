"""Building height from urban form, after Milojevic-Dupont et al. (2020), PLoS ONE 15(12)."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from urbanlens.arrays import FloatArray
from urbanlens.evaluation.metrics import create_mae_metric
from urbanlens.evaluation.verdict import MIN_CHECKED_LABELS
from urbanlens.modeling.inputs import ModelInputs
from urbanlens.modeling.protocols import FittedModel, Model
from urbanlens.models.height.labels import (
    DIAGNOSTIC_COLUMNS,
    MIN_AREA_M2,
    ONE_STOREY_M,
    assign_height_band,
    compute_errors,
    get_known_height,
    get_usable_height,
)
from urbanlens.models.height.settings import HeightSettings

_THRESHOLD_SHARE = 0.25  # The default MAE threshold, as a share of the median known height.
_DENSITY_ELASTICITY = 0.7  # d log(mean height of a district) / d log(built area within 200 m)


class HeightModel(Model[HeightSettings]):
    """Regression of building height in metres, scored by the mean absolute error.

    Besides the label columns, its rows need `position`, `area`, `storey_height` and `height_to`.
    The estimator is imported on demand, so that creating the model does not load XGBoost.
    """

    label_tolerance = (0.5, 0.1)
    metric = create_mae_metric("m")
    output_tolerance = ONE_STOREY_M
    is_thread_safe = True
    error_grows_with_estimate = True

    def get_labels(self, rows: pd.DataFrame) -> pd.Series:
        """Return the usable height of each of the `rows` in metres, or NaN."""
        return get_usable_height(rows)

    def is_estimable(self, rows: pd.DataFrame) -> pd.Series:
        """Return whether each of the `rows` has a footprint of at least `MIN_AREA_M2`."""
        return rows["area"] >= MIN_AREA_M2

    def compute_default_threshold(self, labels: pd.Series) -> float:
        """Return a quarter of the median of `labels` in metres, and at least one storey."""
        if len(labels) < MIN_CHECKED_LABELS:
            return ONE_STOREY_M
        return max(ONE_STOREY_M, round(_THRESHOLD_SHARE * float(labels.median()), 2))

    def get_estimates(self, outputs: pd.DataFrame) -> pd.Series:
        """Return the estimated heights in `outputs`, in metres."""
        return outputs["height_m"]

    def estimate_label_shift(self, scored: pd.DataFrame, unlabelled: pd.DataFrame) -> float:
        """Estimate the bias on unlabelled rows from the difference in built density.

        Denser districts are taller, but trees do not extrapolate beyond the labelled districts.

        Args:
            scored: The outputs of the rows that were scored.
            unlabelled: The outputs of the rows that have no label.

        Returns:
            The log change in height that the density implies, minus that of the estimates.
        """
        columns = ["built_area_200", "height_m"]
        scored_means = scored[columns].mean().clip(1)
        unlabelled_means = unlabelled[columns].mean().clip(1)
        density_shift, estimate_shift = np.log(unlabelled_means / scored_means)
        return float(_DENSITY_ELASTICITY * density_shift - estimate_shift)

    def get_slices(self, rows: pd.DataFrame) -> dict[str, pd.Series]:
        """Group `rows` by the band of their true height."""
        return {"height band": assign_height_band(rows["truth"])}

    def compute_scores(self, y_true: FloatArray, outputs: pd.DataFrame) -> dict[str, float]:
        """Compute the regression metrics, and the coverage and width of the intervals.

        Args:
            y_true: The known heights in metres, shape (row_count,).
            outputs: The model's outputs for the same rows.

        Returns:
            The metrics by name. The interval metrics are omitted if no row has an interval.
        """
        scores = compute_errors(y_true, outputs["height_m"].to_numpy())
        has_interval = outputs["height_low_m"].notna().to_numpy()
        if has_interval.any():
            low, high = outputs[["height_low_m", "height_high_m"]].to_numpy()[has_interval].T
            is_covered = (low <= y_true[has_interval]) & (y_true[has_interval] <= high)
            scores["interval_coverage"] = float(np.mean(is_covered))
            scores["interval_width"] = float(np.mean(high - low))
        return scores

    def add_known_values(
        self, rows: pd.DataFrame, outputs: pd.DataFrame, question: str
    ) -> pd.DataFrame:
        """Build the published table from the estimates and the known values.

        Args:
            rows: The buildings, with their label columns.
            outputs: The model's outputs, on the index of `rows`.
            question: Unused, because no setting changes the meaning of a height.

        Returns:
            The public outputs with `height_measured_m`, `floors_measured`, `height_best_m` and
            `height_source`. The best height is measured, else from floors, else estimated.
        """
        measured = rows["height_m"]
        known = measured.fillna(get_known_height(rows).round(2))
        has_value = [measured.notna(), rows["levels"].notna()]
        table = outputs.drop(columns=DIAGNOSTIC_COLUMNS)
        table.insert(4, "height_measured_m", measured)
        return table.assign(
            floors_measured=rows["levels"],
            height_best_m=known.fillna(outputs["height_m"]),
            height_source=np.select(has_value, ["measured", "floors"], "estimated"),
        )

    def fit(self, rows: pd.DataFrame, inputs: ModelInputs) -> FittedModel:
        """Fit one fold.

        Args:
            rows: The labelled buildings. Those with `is_validation` are used for early stopping.
            inputs: The features of `rows`, and the neighbours of each region.

        Returns:
            A regressor without intervals.

        Raises:
            TooFewLabelsError: Too few rows remain outside the validation set.
        """
        from urbanlens.models.height.estimator import HeightRegressor

        return HeightRegressor.fit(rows, inputs, self.get_labels(rows).to_numpy(), self.settings)

    def refit(
        self,
        rows: pd.DataFrame,
        inputs: ModelInputs,
        fold_metadata: list[Any],
        out_of_fold: pd.DataFrame,
    ) -> tuple[FittedModel, pd.DataFrame]:
        """Fit the model to serve on all labels, and calibrate its intervals.

        Args:
            rows: The labelled buildings.
            inputs: The features of `rows`, and the neighbours of each region.
            fold_metadata: The `HeightModelMetadata` of each block fold.
            out_of_fold: The folds' outputs.

        Returns:
            The regressor, and `out_of_fold` with cross-fitted intervals.
        """
        from urbanlens.models.height.estimator import HeightRegressor

        rows = rows.assign(truth=self.get_labels(rows))
        return HeightRegressor.refit(rows, inputs, self.settings, fold_metadata, out_of_fold)

    def load(self, directory: Path) -> FittedModel:
        """Read the regressor that is stored in `directory`."""
        from urbanlens.models.height.estimator import HeightRegressor

        return HeightRegressor.load(directory)
