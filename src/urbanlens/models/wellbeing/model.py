"""The wellbeing model's implementation of the `Model` interface.

It follows Suel et al. (2019), "Measuring social, environmental and health inequalities using deep
learning and street imagery".
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from urbanlens.arrays import FloatArray
from urbanlens.evaluation.metrics import create_mae_metric
from urbanlens.modeling.inputs import ModelInputs
from urbanlens.modeling.protocols import FittedModel, Model
from urbanlens.models.wellbeing.scores import compute_decile_scores
from urbanlens.models.wellbeing.settings import WellbeingSettings

_DEFAULT_MAX_MAE = 2.0  # deciles


class WellbeingModel(Model[WellbeingSettings]):
    """Predict the decile of a wellbeing outcome for each zone, from street photos.

    Its rows have the column `n_locations`, and the deciles of each outcome as `wellbeing.OUTCOME`.
    `Model` documents the parameters of the methods.
    """

    label_tolerance = 1.0, 0.0
    metric = create_mae_metric("deciles")
    output_tolerance = 2.0

    def get_labels(self, rows: pd.DataFrame) -> pd.Series:
        """Return the observed deciles of the outcome, with NaN for zones without photos."""
        return rows[f"wellbeing.{self.outcome}"].where(self.is_estimable(rows))

    def is_estimable(self, rows: pd.DataFrame) -> pd.Series:
        """Return whether each zone has a photo."""
        return rows["n_locations"] > 0

    def compute_default_threshold(self, labels: pd.Series) -> float:
        """Return the maximum MAE in deciles, which does not depend on `labels`."""
        return _DEFAULT_MAX_MAE

    def get_estimates(self, outputs: pd.DataFrame) -> pd.Series:
        """Return the predicted deciles as floats."""
        return outputs["decile"].astype(float)

    def get_slices(self, rows: pd.DataFrame) -> dict[str, pd.Series]:
        """Group the rows by their observed quintile."""
        return {"quintile": np.ceil(rows["truth"] / 2).astype(int)}

    def compute_scores(self, y_true: FloatArray, outputs: pd.DataFrame) -> dict[str, float]:
        """Compute the metrics of `compute_decile_scores`."""
        y_pred = self.get_estimates(outputs).to_numpy()
        return compute_decile_scores(y_true, y_pred, outputs["score"].astype(float).to_numpy())

    def fit(self, rows: pd.DataFrame, inputs: ModelInputs) -> FittedModel:
        """Fit one fold, for all outcomes, with `DecileEstimator.fit`."""
        from urbanlens.models.wellbeing.estimator import DecileEstimator

        return DecileEstimator.fit(rows, inputs, self.settings)

    def refit(
        self,
        rows: pd.DataFrame,
        inputs: ModelInputs,
        fold_metadata: list[Any],
        out_of_fold: pd.DataFrame,
    ) -> tuple[FittedModel, pd.DataFrame]:
        """Fit all rows with the folds' epochs and heads. `out_of_fold` is returned unchanged."""
        from urbanlens.models.wellbeing.estimator import DecileEstimator

        return DecileEstimator.fit(rows, inputs, self.settings, fold_metadata), out_of_fold

    def load(self, directory: Path) -> FittedModel:
        """Read a stored estimator from `directory`."""
        from urbanlens.models.wellbeing.estimator import DecileEstimator

        return DecileEstimator.load(directory)
