"""The fitted wellbeing model: networks, a ridge regression, and a head for each outcome."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any, Self, cast

import numpy as np
import pandas as pd
import torch
from pydantic import BaseModel
from safetensors.torch import load_model, save_model
from torch import Tensor, nn

from urbanlens.arrays import BoolArray, FloatArray, HashArray
from urbanlens.modeling.hardware import select_device
from urbanlens.modeling.input_range import InputRange
from urbanlens.modeling.inputs import ModelInputs
from urbanlens.modeling.linear import Scaler
from urbanlens.modeling.protocols import TooFewLabelsError
from urbanlens.models.wellbeing.embeddings import LocationEmbeddings, get_stream_widths
from urbanlens.models.wellbeing.heads import DecileHead
from urbanlens.models.wellbeing.network import DecileNetwork
from urbanlens.models.wellbeing.ridge import fit_residuals, predict_linear
from urbanlens.models.wellbeing.settings import WellbeingSettings
from urbanlens.models.wellbeing.subsets import SUBSET_VIEW_COUNTS, limit_views
from urbanlens.models.wellbeing.training import LEARNING_RATE, Trainer, compute_zone_logits
from urbanlens.sources.places import VIEWS_PER_PLACE

_METADATA_FILE = "card.json"
_WEIGHTS_FILE = "network.safetensors"
_MIN_ZONES = 30
_MIN_FINE_TUNING_ZONES = 3
_FINE_TUNING_LEARNING_RATE = LEARNING_RATE / 5
_MAX_SAMPLE_PLACES = 5000  # for the scalers and the input range


class WellbeingModelMetadata(BaseModel):
    """The contents of `card.json`: a fitted estimator without its weights.

    Attributes:
        widths: The embedding width of each stream.
        groups: The outcomes of each network.
        shortcut: Whether a ridge regression is blended with the networks.
        heads: The output stage of each outcome.
        epochs: The number of training epochs of each outcome's network.
        views_per_place: The median number of views per place in the training data.
        words: A short description of the fit.
    """

    widths: dict[str, int]
    groups: list[list[str]]
    shortcut: bool
    heads: dict[str, DecileHead] = {}
    epochs: dict[str, int] = {}
    views_per_place: int = VIEWS_PER_PLACE
    words: str = ""


class DecileEstimator(nn.Module):
    """Predict each zone's decile of each outcome from the image embeddings of its places.

    Args:
        metadata: The architecture. The weights are untrained until `fit` or `load` sets them.
    """

    linear: Tensor
    """The ridge coefficients, shape (total_width + 1, outcome_count), with the intercept last."""

    def __init__(self, metadata: WellbeingModelMetadata) -> None:
        super().__init__()
        widths = metadata.widths
        self.metadata = metadata
        self.streams = list(widths)
        self.outcomes = [outcome for group in metadata.groups for outcome in group]
        self.tuned_encoders: dict[str, Any] = {}
        self.input_range: InputRange | None = None
        self.scalers = nn.ModuleDict({name: Scaler(width) for name, width in widths.items()})
        self.networks = nn.ModuleList(
            [DecileNetwork(widths, len(group)) for group in metadata.groups]
        )
        self.register_buffer("linear", torch.zeros(sum(widths.values()) + 1, len(self.outcomes)))

    @classmethod
    def fit(
        cls,
        rows: pd.DataFrame,
        inputs: ModelInputs,
        settings: WellbeingSettings,
        fold_metadata: Sequence[WellbeingModelMetadata] = (),
    ) -> Self:
        """Fit the outcomes that have enough labelled zones.

        Args:
            rows: The zones, with `wellbeing.OUTCOME` for each outcome. The `is_validation` zones
                are held out for early stopping and calibration.
            inputs: The embeddings of their places. If `inputs.base` is set, it is fine-tuned.
            settings: The model's settings.
            fold_metadata: For the final fit, the metadata of each fold. The epoch counts and the
                heads are then taken from the folds, and the input range is fitted.

        Raises:
            TooFewLabelsError: If no outcome has enough labelled zones with photos.
        """
        base = cls.load(inputs.base) if inputs.base else None
        widths = base.metadata.widths if base else get_stream_widths(inputs, settings.streams)
        embeddings = LocationEmbeddings.from_inputs(inputs, widths, len(rows))
        labels = _select_usable_labels(rows, embeddings, list(settings.outcomes), base)
        deciles = torch.tensor(labels.to_numpy(np.float32))
        is_validation = torch.tensor(rows["is_validation"].to_numpy())
        groups = [list(labels)] if settings.shared else [[outcome] for outcome in labels]
        metadata = WellbeingModelMetadata(widths=widths, groups=groups, shortcut=settings.shortcut)

        torch.manual_seed(0)
        estimator = cls(metadata)
        if base:
            estimator._copy_weights(base)
        else:
            estimator._fit_scalers(embeddings)

        estimator.to(select_device(settings.device))
        learning_rate = _FINE_TUNING_LEARNING_RATE if base else LEARNING_RATE
        for network, group in estimator._list_networks():
            targets = deciles[:, [estimator.outcomes.index(outcome) for outcome in group]]
            trainer = Trainer(
                network, estimator.scalers, embeddings, targets, is_validation, learning_rate
            )
            if fold_metadata:
                epoch_count = _compute_median_epoch_count(fold_metadata, group)
                trainer.train_for_epochs(epoch_count)
            else:
                epoch_count = trainer.train_with_early_stopping(settings.max_epochs)
            metadata.epochs |= dict.fromkeys(group, epoch_count)
        estimator.cpu()

        estimator._fit_ridge_and_heads(inputs, embeddings, deciles, is_validation, base)
        if fold_metadata:
            estimator._average_fold_heads(fold_metadata)
            estimator._fit_input_statistics(embeddings, rows["block"].to_numpy())
        metadata.words = _describe_fit(metadata, embeddings, labels, is_fine_tuned=base is not None)
        return estimator

    def predict(self, rows: pd.DataFrame, inputs: ModelInputs, subset: str = "") -> pd.DataFrame:
        """Estimate the deciles of each zone.

        Args:
            rows: The zones, with `n_locations` and optionally `wellbeing.OUTCOME`.
            inputs: The embeddings of their places.
            subset: A key of `SUBSET_VIEW_COUNTS`, to use the cuts for that number of views.

        Returns:
            One row per outcome and zone, on the repeated index of `rows`, with `outcome`, `decile`,
            `score`, `decile_observed`, `n_locations` and `out_of_range`. The estimates of a zone
            without places are null.
        """
        embeddings = LocationEmbeddings.from_inputs(inputs, self.metadata.widths, len(rows))
        components = self._predict_components(embeddings, self.linear)
        out_of_range = pd.Series(self._find_outlying_zones(embeddings), rows.index, "boolean")
        tables = []
        for index, outcome in enumerate(self.outcomes):
            head = self.metadata.heads[outcome]
            scores = pd.Series(head.compute_scores(components[:, index]).round(4), rows.index)
            deciles = pd.Series(np.digitize(scores, head.get_cuts(subset)) + 1, rows.index, "Int64")
            columns = {
                "outcome": outcome,
                "decile": deciles.mask(scores.isna()),
                "score": scores,
                "decile_observed": pd.Series(rows.get(f"wellbeing.{outcome}"), rows.index, "Int64"),
                "n_locations": rows["n_locations"],
                "out_of_range": out_of_range.mask(scores.isna()),
            }
            tables.append(pd.DataFrame(columns))
        return pd.concat(tables)

    def predict_subsets(
        self, rows: pd.DataFrame, inputs: ModelInputs
    ) -> Iterator[tuple[str, pd.DataFrame]]:
        """Predict from each number of views that the photo route offers.

        Args:
            rows: The zones, as for `predict`.
            inputs: The embeddings of their places.

        Yields:
            The name of a subset, and its estimates. A zone with fewer views uses all that it has.
        """
        for subset, view_count in SUBSET_VIEW_COUNTS.items():
            yield subset, self.predict(rows, limit_views(inputs, view_count), subset)

    def get_importance(self) -> dict[str, float]:
        """Return no importances, because embedding dimensions are not interpretable."""
        return {}

    def describe(self) -> str:
        """Return one line with the networks, the outcomes and the size of the training data."""
        return self.metadata.words

    def save(self, directory: Path) -> None:
        """Write the metadata, the weights and the input range into `directory`."""
        (directory / _METADATA_FILE).write_text(self.metadata.model_dump_json(), encoding="utf-8")
        save_model(self, str(directory / _WEIGHTS_FILE))
        if self.input_range:
            self.input_range.save(directory)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the estimator that `save` wrote into `directory`, in evaluation mode."""
        content = (directory / _METADATA_FILE).read_bytes()
        estimator = cls(WellbeingModelMetadata.model_validate_json(content))
        load_model(estimator, directory / _WEIGHTS_FILE)
        estimator.input_range = InputRange.load(directory)
        return estimator.eval()

    def _list_networks(self) -> list[tuple[DecileNetwork, list[str]]]:
        """Return each network with its outcomes."""
        networks = cast(list[DecileNetwork], list(self.networks))
        return list(zip(networks, self.metadata.groups, strict=True))

    def _predict_components(
        self, embeddings: LocationEmbeddings, coefficients: Tensor
    ) -> FloatArray:
        """Return the ridge prediction and the mean logit, shape (zone_count, outcome_count, 2)."""
        ridge = predict_linear(embeddings.compute_mean_embeddings(self.scalers), coefficients)
        logits = [
            compute_zone_logits(network, self.scalers, embeddings)
            for network, _ in self._list_networks()
        ]
        return torch.stack([ridge, torch.cat(logits, 1)], 2).double().numpy()

    def _find_outlying_zones(self, embeddings: LocationEmbeddings) -> BoolArray | None:
        """Return whether at least half of each zone's street views are out of range."""
        if self.input_range is None:
            return None
        vote_totals = np.zeros(embeddings.zone_count)
        for views in embeddings.views["street"].numpy().swapaxes(0, 1):
            votes = np.where(self.input_range.find_outliers("street", views), 1, -1)
            votes[np.isnan(views[:, 0])] = 0
            vote_totals += np.bincount(embeddings.zone_indices.numpy(), votes, len(vote_totals))
        return vote_totals >= 0

    def _fit_scalers(self, embeddings: LocationEmbeddings) -> None:
        stride = _compute_sample_stride(embeddings)
        for name, scaler in self.scalers.items():
            assert isinstance(scaler, Scaler)
            scaler.fit(embeddings.views[name][::stride].flatten(0, 1).float())

    @torch.no_grad()
    def _copy_weights(self, base: DecileEstimator) -> None:
        """Copy the scalers and hidden layers of `base`, and its outputs for shared outcomes."""
        self.scalers.load_state_dict(base.scalers.state_dict())
        base_states = {}
        base_output_indices = {}
        for network, group in base._list_networks():
            for index, outcome in enumerate(group):
                base_states[outcome] = network.state_dict()
                base_output_indices[outcome] = index

        for network, group in self._list_networks():
            shared_outcomes = [outcome for outcome in group if outcome in base_states]
            source_outcome = shared_outcomes[0] if shared_outcomes else base.outcomes[0]
            for name, tensor in network.state_dict().items():
                if not name.startswith("head."):
                    tensor.copy_(base_states[source_outcome][name])
                    continue
                for outcome in shared_outcomes:
                    base_tensor = base_states[outcome][name]
                    tensor[group.index(outcome)] = base_tensor[base_output_indices[outcome]]

        for index, outcome in enumerate(self.outcomes):
            if outcome in base.outcomes:
                self.linear[:, index] = base.linear[:, base.outcomes.index(outcome)]

    def _fit_ridge_and_heads(
        self,
        inputs: ModelInputs,
        embeddings: LocationEmbeddings,
        deciles: Tensor,
        is_validation: Tensor,
        base: DecileEstimator | None,
    ) -> None:
        """Fit both to the normal scores of the deciles.

        The heads are calibrated with a ridge fit that excludes the validation zones. The stored
        ridge fit includes them.
        """
        targets = torch.special.ndtri((deciles - 0.5) / 10)
        training_coefficients = self.linear
        if self.metadata.shortcut:
            zone_means = embeddings.compute_mean_embeddings(self.scalers)
            training_targets = targets.where(~is_validation[:, None], np.nan)
            training_coefficients = fit_residuals(self.linear, zone_means, training_targets)
            if is_validation.any():
                self.linear = fit_residuals(self.linear, zone_means, targets)
            else:
                self.linear = training_coefficients

        base_heads = base.metadata.heads if base else {}
        for outcome in self.outcomes:
            prior = DecileHead.create_prior(self.metadata.shortcut)
            self.metadata.heads[outcome] = base_heads.get(outcome, prior)
        validation_targets = targets[is_validation].numpy()
        if not np.isnan(validation_targets).all():
            validation_inputs = inputs.select_rows(is_validation.numpy())
            self._calibrate_heads(validation_inputs, validation_targets, training_coefficients)

    def _calibrate_heads(
        self, inputs: ModelInputs, targets: FloatArray, coefficients: Tensor
    ) -> None:
        """Calibrate on validation zones, whose `targets` have shape (zone_count, outcome_count)."""

        def predict_components(zone_inputs: ModelInputs) -> FloatArray:
            widths = self.metadata.widths
            embeddings = LocationEmbeddings.from_inputs(zone_inputs, widths, len(targets))
            return self._predict_components(embeddings, coefficients)

        all_components = predict_components(inputs)
        subset_components = {
            subset: predict_components(limit_views(inputs, view_count))
            for subset, view_count in SUBSET_VIEW_COUNTS.items()
        }
        for index, outcome in enumerate(self.outcomes):
            is_labelled = ~np.isnan(targets[:, index])
            components = all_components[is_labelled, index]
            head = self.metadata.heads[outcome].calibrate(components, targets[is_labelled, index])
            for subset, values in subset_components.items():
                head.calibrate_subset(subset, values[is_labelled, index], components)
            self.metadata.heads[outcome] = head

    def _average_fold_heads(self, fold_metadata: Sequence[WellbeingModelMetadata]) -> None:
        for outcome in self.outcomes:
            heads = [fold.heads[outcome] for fold in fold_metadata if outcome in fold.heads]
            if heads:
                self.metadata.heads[outcome] = DecileHead.average(heads)

    def _fit_input_statistics(self, embeddings: LocationEmbeddings, zone_blocks: HashArray) -> None:
        """Set the input range and `views_per_place` from a sample of the street views."""
        stride = _compute_sample_stride(embeddings)
        views = embeddings.views["street"][::stride].numpy()
        blocks = zone_blocks[embeddings.zone_indices[::stride].numpy()].repeat(VIEWS_PER_PLACE)
        self.input_range = InputRange.fit({"street": (views.reshape(len(blocks), -1), blocks)})
        view_counts = np.count_nonzero(~np.isnan(views[..., 0]), axis=1)
        self.metadata.views_per_place = int(np.median(view_counts))


def _select_usable_labels(
    rows: pd.DataFrame,
    embeddings: LocationEmbeddings,
    outcomes: list[str],
    base: DecileEstimator | None,
) -> pd.DataFrame:
    """Return a column of deciles for each outcome with enough labels; NaN without places."""
    labels = rows[[f"wellbeing.{outcome}" for outcome in outcomes]].set_axis(outcomes, axis=1)
    zones_with_places = np.unique(embeddings.zone_indices.numpy())
    labels = labels.reset_index(drop=True).loc[zones_with_places].reindex(range(len(rows)))
    base_outcomes = base.outcomes if base else []
    min_counts = [
        _MIN_FINE_TUNING_ZONES if outcome in base_outcomes else _MIN_ZONES for outcome in outcomes
    ]
    has_enough_labels = labels.count() >= min_counts
    if not has_enough_labels.any():
        raise TooFewLabelsError(
            f"Too few labelled zones with photos to fit a model: {labels.count().max()}, where "
            f"{min(min_counts)} are needed."
        )
    return labels.loc[:, has_enough_labels]


def _compute_median_epoch_count(
    fold_metadata: Sequence[WellbeingModelMetadata], outcomes: list[str]
) -> int:
    counts = [
        fold.epochs[outcome]
        for fold in fold_metadata
        for outcome in outcomes
        if outcome in fold.epochs
    ]
    return round(median(counts)) if counts else 0


def _compute_sample_stride(embeddings: LocationEmbeddings) -> int:
    return embeddings.place_count // _MAX_SAMPLE_PLACES + 1


def _describe_fit(
    metadata: WellbeingModelMetadata,
    embeddings: LocationEmbeddings,
    labels: pd.DataFrame,
    is_fine_tuned: bool,
) -> str:
    network_count = len(metadata.groups)
    networks = "1 network" if network_count == 1 else f"{network_count} networks"
    training = f"{max(metadata.epochs.values())} epochs"
    if is_fine_tuned:
        training += ", tuned"
    return (
        f"{networks} ({training}) for {', '.join(labels)}, "
        f"from {int(embeddings.weights.sum()):,} locations in {labels.count().max():,} zones"
    )
