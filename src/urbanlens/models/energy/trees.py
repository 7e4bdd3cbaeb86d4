"""The alternative to the network: XGBoost on the tabular sources alone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import xgboost as xgb

from urbanlens.arrays import BoolArray, FloatArray
from urbanlens.modeling import boosting
from urbanlens.models.energy.settings import EnergySettings
from urbanlens.models.energy.streams import TABLE_STREAM

_MAX_BINS = 64
_MAX_TREES = 600
_PARAMETERS = {
    "objective": "binary:logistic",
    "tree_method": "hist",
    "max_bin": _MAX_BINS,
    "max_depth": 6,
    "eta": 0.06,
    "min_child_weight": 5,
    "subsample": 0.8,
    "colsample_bytree": 0.5,
    "seed": 0,
}


@dataclass(frozen=True)
class TreeClassifier:
    """Boosted trees that read the table stream of `StreamLayout.build_arrays`."""

    booster: xgb.Booster

    @classmethod
    def fit(
        cls,
        arrays: dict[str, FloatArray],
        y_true: FloatArray,
        is_validation: BoolArray,
        settings: EnergySettings,
        tree_count: int | None = None,
    ) -> Self:
        """Train the trees.

        Args:
            arrays: The values of each stream, shape (row_count, width).
            y_true: 1 for high efficiency and 0 for low, shape (row_count,).
            is_validation: The rows that are held out, shape (row_count,).
            settings: The model's settings.
            tree_count: The exact number of trees. If None, early stopping determines it.
        """
        features = arrays[TABLE_STREAM]
        training_set = xgb.QuantileDMatrix(
            features[~is_validation], y_true[~is_validation], max_bin=_MAX_BINS
        )
        validation_set = None
        if tree_count is None:
            validation_set = xgb.DMatrix(features[is_validation], y_true[is_validation])
        booster, _ = boosting.train_booster(
            _PARAMETERS, training_set, validation_set, tree_count or _MAX_TREES, settings.device
        )
        return cls(booster)

    def predict_logits(self, arrays: dict[str, FloatArray]) -> FloatArray:
        """Return the logits of high efficiency, shape (row_count,)."""
        return np.asarray(self.booster.inplace_predict(arrays[TABLE_STREAM], predict_type="margin"))

    def compute_contributions(self, arrays: dict[str, FloatArray]) -> FloatArray:
        """Return the Shapley values of the logits, shape (row_count, column_count)."""
        return boosting.compute_contributions(self.booster, arrays[TABLE_STREAM])

    def compute_gain_shares(self, column_names: list[str]) -> dict[str, float]:
        """Return each column's share of the total gain."""
        return boosting.compute_gain_shares(self.booster, column_names)

    def save(self, directory: Path) -> None:
        """Write the booster into `directory`."""
        boosting.save_booster(self.booster, directory)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the booster that `save` wrote into `directory`."""
        return cls(boosting.load_booster(directory))
