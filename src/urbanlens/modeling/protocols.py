"""The interface that every model implements. It sees tables and arrays, and no storage.

A model's `rows` have its id and label columns, `region`, and its `block` and `fold`.
"""

from __future__ import annotations

import pkgutil
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from urbanlens.config import ModelSettings
from urbanlens.errors import UrbanlensError
from urbanlens.modeling.spec import get_model_spec

if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path

    import pandas as pd
    from pydantic import BaseModel

    from urbanlens.arrays import FloatArray
    from urbanlens.evaluation.metrics import Metric
    from urbanlens.features.imagery.encoders import Encoder
    from urbanlens.modeling.inputs import ModelInputs

_Settings = TypeVar("_Settings", bound=ModelSettings)


class TooFewLabelsError(UrbanlensError):
    """Nothing can be fitted. The gate reports this as a refusal."""


class FittedModel(Protocol):
    """The result of a fit. A subclass inherits the methods that have a body here."""

    @property
    def streams(self) -> list[str]:
        """The names of the feature sets that it reads."""

    @property
    def metadata(self) -> BaseModel | None:
        """What a fold's fit chose, such as a number of trees. `Model.refit` gets these."""
        return None

    @property
    def tuned_encoders(self) -> dict[str, Encoder]:
        """The encoders that the fit has changed, by stream. Their embeddings are computed anew."""
        return {}

    def predict(self, rows: pd.DataFrame, inputs: ModelInputs) -> pd.DataFrame:
        """Return the estimates and a boolean `out_of_range`, on the index of `rows`.

        Args:
            rows: The buildings or zones. Their labels may be hidden.
            inputs: Their features, in the same order.
        """

    def predict_subsets(
        self, rows: pd.DataFrame, inputs: ModelInputs
    ) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield the name and the estimates of each subset of inputs that a live route offers.

        Args:
            rows: The buildings or zones.
            inputs: All their features, in the same order.
        """
        return iter(())

    def get_importance(self) -> dict[str, float]:
        """Return each feature's or stream's share of the model's gain. The shares add up to 1."""
        return {}

    def describe(self) -> str:
        """Return a few words on the fit, for the progress line and the model's card."""

    def save(self, directory: Path) -> None:
        """Write the model's files into `directory`, with no subdirectory and no pickle."""


class Model(ABC, Generic[_Settings]):
    """A model with its settings, for one of its targets. One fit serves all of them.

    Args:
        settings: The model's table in the config.
        outcome: For a model that has outcomes, the one that this instance is scored on.
    """

    metric: Metric
    """The metric that the gate tests."""
    output_tolerance: float
    """By how much the spec's `output_column` may move between months and count as unmoved."""
    label_tolerance: tuple[float, float] = 0, 0
    """The absolute and the relative difference up to which a label counts as unchanged."""
    is_thread_safe = False
    """Whether its folds can be fitted concurrently. torch's random state is global."""
    error_grows_with_estimate = False
    """Whether scored rows are matched to unlabelled ones by their estimate too."""
    input_pattern_column: str | None = None
    """The output that says which inputs a row has, if rows can differ in that."""
    gated_slices: tuple[str, ...] = ()
    """The outputs and slices within which the gate looks for a decline.

    A slice by the true label is never one: any change of calibration makes one of them worse.
    """

    def __init__(self, settings: _Settings, outcome: str = "") -> None:
        self.settings = settings
        self.outcome = outcome
        self.spec = get_model_spec(settings.NAME)
        self.unit, self.id_column = self.spec.unit
        self.label_columns = self.spec.footprint_labels or tuple(settings.gates)
        """The columns of `rows` that hold labels. Those from a label source are named by target."""

    @abstractmethod
    def get_labels(self, rows: pd.DataFrame) -> pd.Series:
        """Return the float to learn and be scored on for each row; NaN for a row with none."""

    @abstractmethod
    def get_estimates(self, outputs: pd.DataFrame) -> pd.Series:
        """Return a fit's estimates as floats that are comparable with `get_labels`."""

    @abstractmethod
    def compute_default_threshold(self, labels: pd.Series) -> float:
        """Return the gate's threshold for a region with these labels, if the config sets none."""

    @abstractmethod
    def fit(self, rows: pd.DataFrame, inputs: ModelInputs) -> FittedModel:
        """Fit one fold. The `is_validation` rows may be held out for early stopping.

        Args:
            rows: The labelled rows of the other folds.
            inputs: Their features, in the same order.

        Raises:
            TooFewLabelsError: The rows cannot support a fit.
        """

    @abstractmethod
    def load(self, directory: Path) -> FittedModel:
        """Read what `FittedModel.save` wrote."""

    def refit(
        self,
        rows: pd.DataFrame,
        inputs: ModelInputs,
        fold_metadata: list[Any],
        out_of_fold: pd.DataFrame,
    ) -> tuple[FittedModel, pd.DataFrame]:
        """Fit the model to serve, on all labelled rows.

        Args:
            rows: The labelled rows.
            inputs: Their features.
            fold_metadata: The `metadata` of each block fold's fit.
            out_of_fold: The outputs of cross-validation.

        Returns:
            The model, and `out_of_fold` with any outputs that only calibration provides.
        """
        return self.fit(rows, inputs), out_of_fold

    def is_estimable(self, rows: pd.DataFrame) -> pd.Series:
        """Return whether each row gets an estimate that its region's score should describe."""
        return rows[self.id_column].notna()

    def estimate_label_shift(self, scored: pd.DataFrame, unlabelled: pd.DataFrame) -> float:
        """Return the log ratio by which unlabelled rows may exceed their estimates as a whole.

        Args:
            scored: The outputs of the rows that were scored.
            unlabelled: The outputs of the rows that have no label.
        """
        return 0

    def select_target_rows(self, outputs: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of a fit's outputs that belong to this target."""
        return outputs[outputs["outcome"] == self.outcome] if self.outcome else outputs

    def get_slices(self, rows: pd.DataFrame) -> dict[str, pd.Series]:
        """Return groupings of rows that have a `truth`, whose scores are reported separately."""
        return {}

    def compute_scores(self, y_true: FloatArray, outputs: pd.DataFrame) -> dict[str, float]:
        """Return the metrics to report beside the gate's.

        Args:
            y_true: The labels, shape (row_count,).
            outputs: The out-of-fold outputs of the same rows.
        """
        return {}

    def add_known_values(
        self, rows: pd.DataFrame, outputs: pd.DataFrame, question: str
    ) -> pd.DataFrame:
        """Return the public columns, which may include the rows' known values.

        Args:
            rows: The rows that were predicted, with their labels.
            outputs: The fit's outputs for them.
            question: The `settings.question` that the model was fitted with.
        """
        return outputs


AnyModel = Model[Any]


def create_model(target: str, settings: ModelSettings) -> AnyModel:
    """Import the class of a target's model, and create an instance.

    Args:
        target: A model's name, or `MODEL.OUTCOME`.
        settings: The model's table in the config.
    """
    model_class: type[AnyModel] = pkgutil.resolve_name(get_model_spec(target).model)
    return model_class(settings, target.partition(".")[2])


def create_models(settings: ModelSettings) -> dict[str, AnyModel]:
    """Return a model for each target of `settings`."""
    return {target: create_model(target, settings) for target in settings.gates}
