"""The fitted height model: its boosters, its prediction intervals and its training range."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any, Self

import numpy as np
import pandas as pd
import xgboost as xgb
from numpy.typing import NDArray
from pydantic import BaseModel

from urbanlens.arrays import BoolArray, FloatArray
from urbanlens.features.morphology.names import FEATURE_NAMES
from urbanlens.modeling import boosting
from urbanlens.modeling.inputs import ModelInputs
from urbanlens.modeling.protocols import TooFewLabelsError
from urbanlens.models.height import trees
from urbanlens.models.height.districts import DISTRICT_FEATURES
from urbanlens.models.height.examples import ExampleBuilder
from urbanlens.models.height.input_columns import (
    LOCAL_FEATURES,
    SHORT_RANGE_FEATURES,
    build_matrix,
    compute_prediction_features,
    compute_training_shape_features,
)
from urbanlens.models.height.intervals import (
    Intervals,
    RegionIntervals,
    cross_fit_bounds,
    find_far_rows,
)
from urbanlens.models.height.neighbour_statistics import Columns
from urbanlens.models.height.settings import HeightSettings
from urbanlens.models.height.transfer import TRANSFER_FEATURES, TransferModel

_METADATA_FILE = "card.json"
_MIN_TRAINING_ROWS = 15
_MIN_OUTLYING_FEATURES = 3  # A row with this many is out of range.
_REFIT_TREE_FACTOR = 1.2  # All labels support more trees than a fold's share of them.
_AREA_INDEX = LOCAL_FEATURES.index("area")


class HeightModelMetadata(BaseModel):
    """The stored state of a `HeightRegressor`, apart from its boosters.

    Attributes:
        device: The device that trained the booster, "cpu" or "cuda".
        training_rows: The number of buildings that were fitted.
        tree_count: The number of boosting rounds.
        paper: Whether the model was fitted with the paper preset.
        parameters: XGBoost's hyperparameters.
        inputs: The names of the booster's features, in order.
        region_intervals: The calibrated intervals of each region.
        intervals: Intervals pooled over regions, in a model stored without `region_intervals`.
        least: The training minimum of each of `LOCAL_FEATURES`.
        most: The training maximum of each of `LOCAL_FEATURES`.
        never_missing: Whether each of `LOCAL_FEATURES` was present in every training row.
    """

    device: str
    training_rows: int
    tree_count: int = 0
    paper: bool
    parameters: dict[str, int | float]
    inputs: list[str]
    region_intervals: dict[str, RegionIntervals] = {}
    intervals: Intervals | None = None
    least: list[float | None]
    most: list[float | None]
    never_missing: list[bool]


@dataclass(frozen=True)
class HeightRegressor:
    """Estimates heights with 90% intervals. It implements the `FittedModel` protocol.

    Attributes:
        booster: The regressor for buildings that have a known height nearby.
        transfer_model: The regressor for the other buildings, or None with the paper preset.
        metadata: The hyperparameters, the intervals and the training range.
        streams: The feature sets that the model reads.
        tuned_encoders: Always empty, because the model uses no image encoder.
    """

    booster: xgb.Booster
    transfer_model: TransferModel | None
    metadata: HeightModelMetadata
    streams: list[str] = field(default_factory=lambda: ["form"])
    tuned_encoders: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def fit(
        cls,
        rows: pd.DataFrame,
        inputs: ModelInputs,
        heights: FloatArray,
        settings: HeightSettings,
        tree_count: int | None = None,
    ) -> Self:
        """Fit the boosters, without calibrating intervals.

        Args:
            rows: The labelled buildings. Those with `is_validation` are used for early stopping.
            inputs: The features of `rows`, and the neighbours of each region.
            heights: The labels in metres, shape (row_count,).
            settings: The table `[models.height]`.
            tree_count: Overrides `settings.max_trees` for the main booster.

        Returns:
            The fitted model.

        Raises:
            TooFewLabelsError: Too few rows remain outside the validation set.
        """
        is_paper_preset = bool(settings.preset)
        is_validation = rows["is_validation"].to_numpy()
        training_indices = np.flatnonzero(~is_validation)
        validation_indices = np.flatnonzero(is_validation)
        if len(training_indices) < _MIN_TRAINING_ROWS:
            raise TooFewLabelsError(
                f"Too few labelled rows to fit a model: {len(training_indices)} to train on, where "
                f"{_MIN_TRAINING_ROWS} are needed."
            )
        shape_columns = compute_training_shape_features(rows, inputs, is_paper_preset)
        neighbours = inputs.hide_labels(rows[is_validation]).neighbours
        builder = ExampleBuilder(
            rows, heights, shape_columns, neighbours, weighted=not is_paper_preset
        )
        transfer_model = None
        validation_set = None
        if is_paper_preset:
            names = list(FEATURE_NAMES)
            training_set = builder.build_shape_examples(names, training_indices)
            if len(validation_indices):
                validation_set = builder.build_shape_examples(names, validation_indices)
        else:
            training_views = builder.build_training_views(training_indices)
            names = _select_feature_names([*shape_columns, *training_views[0].columns])
            training_set = builder.build_view_examples(names, training_views)
            if len(validation_indices):
                validation_views = builder.build_gap_views(validation_indices)
                validation_set = builder.build_view_examples(names, validation_views)
            transfer_model = TransferModel.fit(
                builder.build_shape_examples(TRANSFER_FEATURES, training_indices), settings
            )

        parameters = trees.search_hyperparameters(training_set, validation_set, settings)
        settings = settings.model_copy(update={"max_trees": tree_count or settings.max_trees})
        booster, device = trees.train_height_booster(
            training_set, validation_set, settings, parameters
        )
        local_features = build_matrix(shape_columns, LOCAL_FEATURES, training_indices)
        metadata = HeightModelMetadata(
            device=device,
            training_rows=len(training_indices),
            tree_count=booster.num_boosted_rounds(),
            paper=is_paper_preset,
            parameters=parameters,
            inputs=names,
            least=np.fmin.reduce(local_features).tolist(),
            most=np.fmax.reduce(local_features).tolist(),
            never_missing=(~np.isnan(local_features).any(axis=0)).tolist(),
        )
        return cls(booster, transfer_model, metadata)

    @classmethod
    def refit(
        cls,
        rows: pd.DataFrame,
        inputs: ModelInputs,
        settings: HeightSettings,
        fold_metadata: list[HeightModelMetadata],
        out_of_fold: pd.DataFrame,
    ) -> tuple[Self, pd.DataFrame]:
        """Fit all rows with the folds' most frequent hyperparameters, and calibrate intervals.

        Args:
            rows: The labelled buildings, with the height in metres as `truth`.
            inputs: The features of `rows`, and the neighbours of each region.
            settings: The settings with which the folds were fitted.
            fold_metadata: The metadata of the block folds.
            out_of_fold: The folds' outputs, whose errors calibrate the intervals.

        Returns:
            The model, and `out_of_fold` with cross-fitted intervals.
        """
        fold_parameters = [fold.parameters for fold in fold_metadata]
        parameters = max(fold_parameters, key=fold_parameters.count)
        tree_counts = [fold.tree_count for fold in fold_metadata if fold.parameters == parameters]
        tree_count = min(round(_REFIT_TREE_FACTOR * median(tree_counts)), settings.max_trees)
        settings = settings.model_copy(update={"parameters": parameters})
        model = cls.fit(rows, inputs, rows["truth"].to_numpy(), settings, tree_count)

        scored = out_of_fold.merge(rows[["region", "building_id", "truth"]], how="left")
        model.metadata.region_intervals = {
            region: RegionIntervals.calibrate(region_rows)
            for region, region_rows in scored.groupby("region")
        }
        low, high = cross_fit_bounds(scored).T
        return model, out_of_fold.assign(height_low_m=low, height_high_m=high)

    def predict(self, rows: pd.DataFrame, inputs: ModelInputs) -> pd.DataFrame:
        """Estimate the height of each row without using its own label.

        Args:
            rows: Buildings with `region`, `position`, `height_to` and `storey_height`.
            inputs: The features of `rows`, and the neighbours of each region.

        Returns:
            The columns of `compute_outputs`, on the index of `rows`.
        """
        form = inputs.tables["form"].to_numpy()
        region_outputs = []
        for region, indices in rows.groupby("region").indices.items():
            region_rows = rows.iloc[indices]
            neighbours = inputs.neighbours[region]
            positions = region_rows["position"].to_numpy()
            columns = compute_prediction_features(
                form[indices],
                region_rows["height_to"].iat[0],
                neighbours,
                neighbours.layout[positions],
                positions[:, None],
                self.metadata.paper,
            )
            outputs = self.compute_outputs(columns, region, region_rows["storey_height"].to_numpy())
            region_outputs.append(pd.DataFrame(outputs, region_rows.index))
        return pd.concat(region_outputs).loc[rows.index]

    def predict_subsets(
        self, rows: pd.DataFrame, inputs: ModelInputs
    ) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield nothing, because no route estimates a height from a subset of its inputs."""
        return iter(())

    def compute_outputs(
        self, columns: Columns, region: str, storey_height: FloatArray | float
    ) -> dict[str, NDArray[Any]]:
        """Estimate buildings of one region from their features.

        Args:
            columns: The result of `compute_prediction_features`.
            region: The name of the region, which selects the intervals.
            storey_height: The metres per floor, for all rows or for each.

        Returns:
            `height_m`, `height_low_m`, `height_high_m`, `floors`, `out_of_range`,
            `label_distance_m` and the `DIAGNOSTIC_COLUMNS`, each of shape (row_count,).
        """
        distances_m = columns["known_distance"].astype(float)
        spreads = columns.get("known_similar_sd", np.zeros(len(distances_m))).astype(float)
        features = build_matrix(columns, self.metadata.inputs)
        heights = trees.predict_heights(self.booster, features, log_target=not self.metadata.paper)
        far_indices = np.flatnonzero(find_far_rows(distances_m))
        if self.transfer_model and len(far_indices):
            features = build_matrix(columns, TRANSFER_FEATURES, far_indices)
            heights[far_indices] = self.transfer_model.predict(features)
        intervals = self.metadata.region_intervals.get(region) or self._pooled_intervals
        low, high = intervals.compute_bounds(heights, distances_m, spreads)
        heights = heights.round(2)
        return {
            "height_m": heights,
            "height_low_m": low,
            "height_high_m": high,
            "floors": np.maximum(np.rint(heights / storey_height), 1).astype(int),
            "out_of_range": self._find_out_of_range_rows(build_matrix(columns, LOCAL_FEATURES)),
            "label_distance_m": distances_m.round(1),
            "label_spread": spreads,
            "built_area_200": columns["built_area_200"],
        }

    def compute_contributions(self, columns: Columns) -> list[tuple[list[str], FloatArray]]:
        """Attribute each row's estimate to the features of the regressor that made it.

        Args:
            columns: The result of `compute_prediction_features`.

        Returns:
            For each row, the feature names and their additive contributions. These are in log
            height, or in metres with the paper preset.
        """
        names = self.metadata.inputs
        contributions = boosting.compute_contributions(self.booster, build_matrix(columns, names))
        results = [(names, values) for values in contributions]
        far_indices = np.flatnonzero(find_far_rows(columns["known_distance"]))
        if self.transfer_model and len(far_indices):
            features = build_matrix(columns, TRANSFER_FEATURES, far_indices)
            contributions = self.transfer_model.compute_contributions(features)
            for index, values in zip(far_indices, contributions, strict=True):
                results[index] = (TRANSFER_FEATURES, values)
        return results

    def get_importance(self) -> dict[str, float]:
        """Return each feature's share of the main booster's gain."""
        return boosting.compute_gain_shares(self.booster, self.metadata.inputs)

    def describe(self) -> str:
        """Return the tree count, the training row count and the device as one phrase."""
        device = "GPU" if self.metadata.device == "cuda" else "CPU"
        tree_count = self.booster.num_boosted_rounds()
        return f"{tree_count} trees from {self.metadata.training_rows:,} buildings, on the {device}"

    def save(self, directory: Path) -> None:
        """Write the boosters and the metadata into `directory`."""
        boosting.save_booster(self.booster, directory)
        if self.transfer_model:
            self.transfer_model.save(directory)
        (directory / _METADATA_FILE).write_text(self.metadata.model_dump_json())

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the model that `save` wrote into `directory`."""
        metadata_json = (directory / _METADATA_FILE).read_bytes()
        metadata = HeightModelMetadata.model_validate_json(metadata_json)
        booster = boosting.load_booster(directory)
        transfer_model = None if metadata.paper else TransferModel.load(directory)
        return cls(booster, transfer_model, metadata)

    @cached_property
    def _pooled_intervals(self) -> RegionIntervals:
        return RegionIntervals(near=self.metadata.intervals)

    @cached_property
    def _training_range(self) -> FloatArray:
        return np.array([self.metadata.least, self.metadata.most], np.float32)

    def _find_out_of_range_rows(self, features: FloatArray) -> BoolArray:
        """Flag rows whose area, or several other features, lie well outside the training range."""
        feature_min, feature_max = self._training_range
        margin = (feature_max - feature_min) / 10
        is_outlying = (features < feature_min - margin) | (features > feature_max + margin)
        is_outlying |= np.isnan(features) & self.metadata.never_missing
        has_outliers = is_outlying.sum(axis=1) >= _MIN_OUTLYING_FEATURES
        is_too_small = features[:, _AREA_INDEX] < feature_min[_AREA_INDEX] * 0.9
        is_too_large = features[:, _AREA_INDEX] > feature_max[_AREA_INDEX] * 1.1
        return np.asarray(is_too_small | is_too_large | has_outliers)


def _select_feature_names(available: list[str]) -> list[str]:
    """Select the short-range form features, and all derived features but the district means."""
    derived = [name for name in available if name not in FEATURE_NAMES + DISTRICT_FEATURES]
    return SHORT_RANGE_FEATURES + derived
