"""Gradient-boosted trees on the urban-form features."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost

from urbanlens.evaluation.metrics import MACRO_F1
from urbanlens.modeling.inputs import ModelInputs
from urbanlens.modeling.protocols import FittedModel, Model, TooFewLabelsError
from urbanlens_roof import RoofSettings

CLASSES = {"pitched": 0.0, "flat": 1.0}


@dataclass
class RoofClassifier(FittedModel):
    booster: xgboost.Booster

    @property
    def streams(self) -> list[str]:
        return ["form"]

    def predict(self, rows: pd.DataFrame, inputs: ModelInputs) -> pd.DataFrame:
        form = inputs.tables["form"]
        p_flat = self.booster.inplace_predict(form).astype(float)
        outputs = {
            "p_flat": p_flat.round(4),
            "roof_type": np.where(p_flat > 0.5, "flat", "pitched"),
            "out_of_range": form["area"].to_numpy() > float(self.booster.attr("max_area")),
        }
        return pd.DataFrame(outputs, rows.index)

    def describe(self) -> str:
        return f"{self.booster.num_boosted_rounds()} trees"

    def save(self, directory: Path) -> None:
        self.booster.save_model(directory / "trees.ubj")


class RoofModel(Model[RoofSettings]):
    metric = MACRO_F1
    output_tolerance = 0.25

    def get_labels(self, rows: pd.DataFrame) -> pd.Series:
        return rows["roof"].map(CLASSES)

    def get_estimates(self, outputs: pd.DataFrame) -> pd.Series:
        return outputs["roof_type"].map(CLASSES)

    def compute_default_threshold(self, labels: pd.Series) -> float:
        return 0.7

    def fit(self, rows: pd.DataFrame, inputs: ModelInputs) -> RoofClassifier:
        labels, form = self.get_labels(rows), inputs.tables["form"]
        if labels.nunique() < 2:
            raise TooFewLabelsError("The labels must include both flat and pitched roofs.")
        parameters = {"objective": "binary:logistic", "max_depth": 3}
        booster = xgboost.train(parameters, xgboost.DMatrix(form, labels), self.settings.max_trees)
        booster.set_attr(max_area=str(form["area"].max()))
        return RoofClassifier(booster)

    def load(self, directory: Path) -> RoofClassifier:
        return RoofClassifier(xgboost.Booster(model_file=directory / "trees.ubj"))
