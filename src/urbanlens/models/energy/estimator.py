"""The fitted energy model: a network or boosted trees, with a calibration.

torch and XGBoost are imported on demand, so that each kind of classifier loads only its library.
"""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pandas as pd

from urbanlens.arrays import BoolArray, FloatArray
from urbanlens.config import Device
from urbanlens.evaluation.metrics import MACRO_F1
from urbanlens.modeling.input_range import InputRange
from urbanlens.modeling.inputs import ModelInputs
from urbanlens.modeling.protocols import TooFewLabelsError
from urbanlens.models.energy.calibration import Calibration
from urbanlens.models.energy.metadata import (
    ClassifierKind,
    EnergyModelMetadata,
    combine_fold_metadata,
)
from urbanlens.models.energy.settings import EnergySettings
from urbanlens.models.energy.streams import StreamLayout
from urbanlens.models.energy.subsets import list_subsets, select_subset

if TYPE_CHECKING:
    from urbanlens.features.imagery.encoders import Encoder
    from urbanlens.models.energy.network import FusionNetwork
    from urbanlens.models.energy.trees import TreeClassifier

_METADATA_FILE = "card.json"
_MIN_TRAINING_ROWS = 15  # per class
_MIN_VALIDATION_ROWS = 3  # per class
_MAX_SAMPLE_ROWS = 2000  # for the subset calibrations and the input range
_EMBEDDING_BATCH_SIZE = 1024


@dataclass(frozen=True)
class EnergyClassifier:
    """A calibrated classifier of high and low energy efficiency.

    Attributes:
        classifier: The network or the trees that compute the logits.
        metadata: The input layout, the calibrations and the validation score.
        tuned_encoders: The encoders that this fit has fine-tuned, by stream.
        input_range: The outlier detector. Only the result of `refit` has one.
        device: The device on which `tuned_encoders` run.
    """

    classifier: FusionNetwork | TreeClassifier
    metadata: EnergyModelMetadata
    tuned_encoders: dict[str, Encoder] = field(default_factory=dict)
    input_range: InputRange | None = None
    device: Device = "cpu"

    @classmethod
    def fit(
        cls, rows: pd.DataFrame, inputs: ModelInputs, y_true: FloatArray, settings: EnergySettings
    ) -> EnergyClassifier:
        """Fit each applicable kind of classifier, and select one.

        Args:
            rows: The labelled buildings. The `is_validation` rows are held out for early stopping,
                calibration and selection.
            inputs: Their features.
            y_true: 1 for high efficiency and 0 for low, shape (row_count,).
            settings: The model's settings.

        Returns:
            The kind that `settings.estimator` names, or else the one with the higher macro F1.

        Raises:
            TooFewLabelsError: If a class has too few rows, or too few rows have any source.
        """
        is_validation = rows["is_validation"].to_numpy()
        _check_class_counts(y_true, is_validation)
        layout = StreamLayout.from_inputs(inputs, list(settings.sources), ~is_validation)
        layouts: dict[ClassifierKind, StreamLayout] = {}
        if layout.tables:
            layouts["trees"] = StreamLayout(images={}, tables=layout.tables)
        if layout.sources and settings.estimator != "trees":
            layouts["network"] = layout
        if not layouts:
            raise TooFewLabelsError(
                f"Too few labelled buildings have any of the sources {', '.join(settings.sources)}."
            )
        candidates = [
            cls._fit_calibrated(kind, kind_layout, inputs, y_true, is_validation, settings)
            for kind, kind_layout in layouts.items()
        ]
        selected, *rejected = sorted(
            candidates,
            key=lambda fit: (fit.metadata.kind != settings.estimator, -fit.metadata.validation_f1),
        )
        if rejected:
            selected.metadata.alternative = rejected[0].metadata
        return selected

    @classmethod
    def refit(
        cls,
        rows: pd.DataFrame,
        inputs: ModelInputs,
        y_true: FloatArray,
        settings: EnergySettings,
        fold_metadata: list[EnergyModelMetadata],
    ) -> EnergyClassifier:
        """Fit on all rows, with the kind, round count and calibration that the folds selected.

        Args:
            rows: The labelled buildings, with the column `block`.
            inputs: Their features.
            y_true: 1 for high efficiency and 0 for low, shape (row_count,).
            settings: The model's settings.
            fold_metadata: The metadata of each fold's fit.

        Returns:
            The classifier to serve, with its input range.
        """
        metadata = combine_fold_metadata(fold_metadata)
        layout = metadata.layout
        is_validation = np.zeros(len(rows), bool)
        trained = _train_classifier(
            metadata.kind, layout, inputs, y_true, is_validation, settings, metadata.round_count
        )
        metadata.words = trained.description
        fitted = cls(trained.classifier, metadata, trained.tuned_encoders, device=settings.device)

        is_sampled = _subsample_rows(~is_validation)
        sample = fitted._embed_images(inputs.select_rows(is_sampled))
        blocks = rows["block"].to_numpy()[is_sampled]
        arrays = layout.build_arrays(sample, len(blocks))
        input_range = InputRange.fit({name: (values, blocks) for name, values in arrays.items()})
        return replace(fitted, input_range=input_range)

    @property
    def streams(self) -> list[str]:
        """The names of the feature sets that the classifier reads."""
        return self.metadata.layout.sources

    def predict(self, rows: pd.DataFrame, inputs: ModelInputs, subset: str = "") -> pd.DataFrame:
        """Estimate the efficiency of each building.

        Args:
            rows: The buildings, with the nullable boolean column `residential`.
            inputs: Their features.
            subset: Comma-separated sources. If set, only these are read, with their calibration.

        Returns:
            The columns `p_high`, `efficiency`, `sources_used` and `out_of_range`, on the index of
            `rows`. All are null for a building that is known not to be residential.
        """
        layout = self.metadata.layout
        calibration = self.metadata.calibration
        inputs = self._embed_images(inputs)
        if subset:
            inputs = select_subset(inputs, subset)
            calibration = self.metadata.subset_calibrations.get(subset, calibration)
        arrays = layout.build_arrays(inputs, len(rows))
        probabilities = calibration.compute_probabilities(self.classifier.predict_logits(arrays))
        columns = {
            "p_high": probabilities.round(4),
            "efficiency": np.where(probabilities >= calibration.threshold, "high", "low"),
            "sources_used": layout.list_used_sources(inputs, len(rows)),
            "out_of_range": None,
        }
        estimates = pd.DataFrame(columns, rows.index)
        if self.input_range:
            outliers = [
                self.input_range.find_outliers(stream, values) for stream, values in arrays.items()
            ]
            estimates["out_of_range"] = np.any(outliers, axis=0) | (estimates["sources_used"] == "")
        dtypes = {"efficiency": "string", "sources_used": "string", "out_of_range": "boolean"}
        may_be_residential = rows["residential"].fillna(True).astype(bool)
        return estimates.astype(dtypes).where(may_be_residential)

    def predict_subsets(
        self, rows: pd.DataFrame, inputs: ModelInputs
    ) -> Iterator[tuple[str, pd.DataFrame]]:
        """Predict from each subset of sources that the photo route offers.

        Args:
            rows: The buildings, as for `predict`.
            inputs: Their features.

        Yields:
            The name of a subset, and the estimates for the rows that have all its sources.
        """
        inputs = self._embed_images(inputs)
        for subset, has_sources in list_subsets(self.metadata.layout, inputs, len(rows)).items():
            yield subset, self.predict(rows[has_sources], inputs.select_rows(has_sources), subset)

    def compute_contributions(
        self, inputs: ModelInputs, row_count: int
    ) -> tuple[list[str], FloatArray]:
        """Attribute each row's logit to the features of the trees or the streams of the network.

        Args:
            inputs: The features.
            row_count: Number of rows in `inputs`.

        Returns:
            The feature or stream names, and their contributions, shape (row_count, name_count).
        """
        layout = self.metadata.layout
        arrays = layout.build_arrays(inputs, row_count)
        names = layout.columns if self.metadata.kind == "trees" else list(arrays)
        return names, self.classifier.compute_contributions(arrays)

    def get_importance(self) -> dict[str, float]:
        """Return each feature's share of the trees' gain.

        The result is empty for the network, whose sources `experiment energy-ablation` compares.
        """
        if self.metadata.kind != "trees":
            return {}
        from urbanlens.models.energy.trees import TreeClassifier

        assert isinstance(self.classifier, TreeClassifier)
        return self.classifier.compute_gain_shares(self.metadata.layout.columns)

    def describe(self) -> str:
        """Return one line with the classifier, its sources and its validation score."""
        description = (
            f"{self.metadata.words} on {', '.join(self.streams)}; macro F1 on validation is "
            f"{self.metadata.validation_f1:.3f}"
        )
        if alternative := self.metadata.alternative:
            description += f", against {alternative.validation_f1:.3f} for the {alternative.kind}"
        return description

    def save(self, directory: Path) -> None:
        """Write the weights, the input range and the metadata into `directory`."""
        self.classifier.save(directory)
        if self.input_range:
            self.input_range.save(directory)
        (directory / _METADATA_FILE).write_text(self.metadata.model_dump_json(), encoding="utf-8")

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the classifier that `save` wrote into `directory`."""
        content = (directory / _METADATA_FILE).read_bytes()
        metadata = EnergyModelMetadata.model_validate_json(content)
        input_range = InputRange.load(directory)
        if metadata.kind == "trees":
            from urbanlens.models.energy.trees import TreeClassifier

            return cls(TreeClassifier.load(directory), metadata, input_range=input_range)
        from urbanlens.models.energy.network import FusionNetwork

        return cls(FusionNetwork.load(directory), metadata, input_range=input_range)

    @classmethod
    def _fit_calibrated(
        cls,
        kind: ClassifierKind,
        layout: StreamLayout,
        inputs: ModelInputs,
        y_true: FloatArray,
        is_validation: BoolArray,
        settings: EnergySettings,
    ) -> Self:
        """Train one kind of classifier, with early stopping and calibration on validation rows."""
        trained = _train_classifier(kind, layout, inputs, y_true, is_validation, settings)
        y_validation = y_true[is_validation]
        calibration = Calibration.fit(trained.validation_logits, y_validation)
        probabilities = calibration.compute_probabilities(trained.validation_logits)
        y_pred = (probabilities >= calibration.threshold).astype(float)
        metadata = EnergyModelMetadata(
            kind=kind,
            layout=layout,
            calibration=calibration,
            validation_f1=MACRO_F1.compute_score(y_validation, y_pred),
            round_count=trained.round_count,
            words=trained.description,
        )
        fitted = cls(trained.classifier, metadata, trained.tuned_encoders, device=settings.device)
        is_sampled = _subsample_rows(is_validation)
        fitted._calibrate_subsets(inputs.select_rows(is_sampled), y_true[is_sampled])
        return fitted

    def _calibrate_subsets(self, inputs: ModelInputs, y_true: FloatArray) -> None:
        layout = self.metadata.layout
        inputs = self._embed_images(inputs)
        for subset, has_sources in list_subsets(layout, inputs, len(y_true)).items():
            row_count = int(has_sources.sum())
            if row_count < 2 * _MIN_VALIDATION_ROWS:
                continue
            subset_inputs = select_subset(inputs.select_rows(has_sources), subset)
            logits = self.classifier.predict_logits(layout.build_arrays(subset_inputs, row_count))
            self.metadata.subset_calibrations[subset] = Calibration.fit(logits, y_true[has_sources])

    def _embed_images(self, inputs: ModelInputs) -> ModelInputs:
        """Recompute the embeddings of each stream whose encoder this fit has fine-tuned."""
        tables = inputs.tables.copy()
        for stream in self.tuned_encoders.keys() & inputs.pixels.keys():
            from urbanlens.modeling.hardware import select_device

            encoder = self.tuned_encoders[stream].to(select_device(self.device))
            pixels = inputs.pixels[stream]
            embeddings = np.full(tables[stream].shape, np.nan, np.float32)
            indices = np.flatnonzero(pixels.image_indices >= 0)
            for start in range(0, len(indices), _EMBEDDING_BATCH_SIZE):
                batch = indices[start : start + _EMBEDDING_BATCH_SIZE]
                embeddings[batch] = encoder.embed(list(pixels.select_images(batch)))
            tables[stream] = pd.DataFrame(embeddings)
            encoder.cpu()
        return replace(inputs, tables=tables, pixels={})


class _TrainedClassifier(NamedTuple):
    classifier: FusionNetwork | TreeClassifier
    validation_logits: FloatArray
    round_count: int
    description: str
    tuned_encoders: dict[str, Encoder]


def _train_classifier(
    kind: ClassifierKind,
    layout: StreamLayout,
    inputs: ModelInputs,
    y_true: FloatArray,
    is_validation: BoolArray,
    settings: EnergySettings,
    round_count: int | None = None,
) -> _TrainedClassifier:
    """Train for `round_count` trees or epochs, or with early stopping if it is None."""
    arrays = layout.build_arrays(inputs, len(y_true))
    if kind == "trees":
        from urbanlens.models.energy.trees import TreeClassifier

        trees = TreeClassifier.fit(arrays, y_true, is_validation, settings, round_count)
        tree_count = trees.booster.num_boosted_rounds()
        validation_arrays = {name: values[is_validation] for name, values in arrays.items()}
        logits = trees.predict_logits(validation_arrays)
        return _TrainedClassifier(trees, logits, tree_count, f"{tree_count} trees", {})

    from urbanlens.models.energy.training import train_fusion_network

    # Training modifies the encoders in place, and the folds share `inputs`.
    pixels = {
        name: replace(images, encoder=deepcopy(images.encoder))
        for name, images in inputs.pixels.items()
        if name in layout.images
    }
    if round_count is not None:
        settings = settings.model_copy(update={"max_epochs": round_count})
    network, logits, epoch_count, description = train_fusion_network(
        arrays, replace(inputs, pixels=pixels), y_true, is_validation, settings
    )
    encoders = {name: images.encoder for name, images in pixels.items()}
    return _TrainedClassifier(network, logits, epoch_count, description, encoders)


def _check_class_counts(y_true: FloatArray, is_validation: BoolArray) -> None:
    training = np.bincount(y_true[~is_validation].astype(int), minlength=2)
    validation = np.bincount(y_true[is_validation].astype(int), minlength=2)
    if training.min() < _MIN_TRAINING_ROWS or validation.min() < _MIN_VALIDATION_ROWS:
        raise TooFewLabelsError(
            f"Too few labelled rows to fit a model: {training[1]} high and {training[0]} low to "
            f"train on, and {validation[1]} and {validation[0]} to validate, where "
            f"{_MIN_TRAINING_ROWS} and {_MIN_VALIDATION_ROWS} of each are needed."
        )


def _subsample_rows(mask: BoolArray) -> BoolArray:
    """Keep evenly spaced rows of `mask`, at most `_MAX_SAMPLE_ROWS` of them."""
    stride = mask.sum() // _MAX_SAMPLE_ROWS + 1
    return np.asarray(mask & (mask.cumsum() % stride == 0))
