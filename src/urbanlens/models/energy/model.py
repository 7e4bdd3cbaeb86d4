"""The energy model's implementation of the `Model` interface.

It follows "Deciphering exterior: building energy efficiency prediction with emerging urban big
data".
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from urbanlens.arrays import FloatArray
from urbanlens.evaluation.metrics import MACRO_F1
from urbanlens.modeling.inputs import ModelInputs
from urbanlens.modeling.protocols import FittedModel, Model
from urbanlens.models.energy.labels import (
    CLASS_NAMES,
    add_recorded_bands,
    encode_efficiency,
    encode_high_bands,
)
from urbanlens.models.energy.scores import compute_classification_scores, compute_probability_scores
from urbanlens.models.energy.settings import EnergySettings

_DEFAULT_MIN_F1 = 0.6


class EnergyModel(Model[EnergySettings]):
    """Classify buildings as high or low in energy efficiency.

    Its rows have the columns `band`, `residential` and `deprivation_decile`. `Model` documents the
    parameters of the methods.
    """

    metric = MACRO_F1
    output_tolerance = 0.25
    input_pattern_column: str | None = "sources_used"
    gated_slices: tuple[str, ...] = ("deprivation quintile", "sources_used")

    def get_labels(self, rows: pd.DataFrame) -> pd.Series:
        """Return 1.0 for a band in `high_bands`, 0.0 for another band, and NaN for no band."""
        return encode_high_bands(rows["band"], self.settings.high_bands)

    def is_estimable(self, rows: pd.DataFrame) -> pd.Series:
        """Return false for the buildings that are known not to be residential."""
        return rows["residential"].fillna(True).astype(bool)

    def compute_default_threshold(self, labels: pd.Series) -> float:
        """Return the minimum macro F1, which does not depend on `labels`."""
        return _DEFAULT_MIN_F1

    def get_estimates(self, outputs: pd.DataFrame) -> pd.Series:
        """Return the predicted class, in the encoding of `get_labels`."""
        return encode_efficiency(outputs["efficiency"])

    def get_slices(self, rows: pd.DataFrame) -> dict[str, pd.Series]:
        """Group the rows by their true class and by their deprivation quintile."""
        return {
            "class": rows["truth"].map(CLASS_NAMES),
            "deprivation quintile": np.ceil(rows["deprivation_decile"] / 2).astype("Int64"),
        }

    def compute_scores(self, y_true: FloatArray, outputs: pd.DataFrame) -> dict[str, float]:
        """Compute the metrics of the predicted classes and of the probabilities."""
        class_scores = compute_classification_scores(y_true, self.get_estimates(outputs).to_numpy())
        return class_scores | compute_probability_scores(y_true, outputs["p_high"].to_numpy(float))

    def add_known_values(
        self, rows: pd.DataFrame, outputs: pd.DataFrame, question: str
    ) -> pd.DataFrame:
        """Add the recorded bands. `question` is the `high_bands` of the fit."""
        return add_recorded_bands(rows, outputs, question)

    def fit(self, rows: pd.DataFrame, inputs: ModelInputs) -> FittedModel:
        """Fit one fold with `EnergyClassifier.fit`."""
        from urbanlens.models.energy.estimator import EnergyClassifier

        return EnergyClassifier.fit(rows, inputs, self.get_labels(rows).to_numpy(), self.settings)

    def refit(
        self,
        rows: pd.DataFrame,
        inputs: ModelInputs,
        fold_metadata: list[Any],
        out_of_fold: pd.DataFrame,
    ) -> tuple[FittedModel, pd.DataFrame]:
        """Fit all rows with `EnergyClassifier.refit`. `out_of_fold` is returned unchanged."""
        from urbanlens.models.energy.estimator import EnergyClassifier

        y_true = self.get_labels(rows).to_numpy()
        fitted = EnergyClassifier.refit(rows, inputs, y_true, self.settings, fold_metadata)
        return fitted, out_of_fold

    def load(self, directory: Path) -> FittedModel:
        """Read a stored classifier from `directory`."""
        from urbanlens.models.energy.estimator import EnergyClassifier

        return EnergyClassifier.load(directory)
