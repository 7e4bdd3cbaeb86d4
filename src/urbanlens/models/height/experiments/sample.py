"""The labelled buildings that the height experiments fit and score."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from urbanlens.arrays import BoolArray, FloatArray
from urbanlens.context import StepContext
from urbanlens.datasets.dataset import load_run_dataset
from urbanlens.errors import InputError
from urbanlens.evaluation.splits import select_validation_rows, subsample_rows
from urbanlens.features.morphology.names import FEATURE_GROUPS
from urbanlens.modeling.inputs import ModelInputs
from urbanlens.models.height.estimator import HeightRegressor
from urbanlens.models.height.labels import get_usable_height
from urbanlens.models.height.settings import HeightSettings
from urbanlens.workspace.records import RegionSnapshot, Snapshot
from urbanlens.workspace.store import Workspace

MAX_TRAINING_ROWS = 50_000
_MIN_LABEL_COUNT = 500


@dataclass(frozen=True)
class ExperimentSample:
    """Labelled buildings with their features. Every mask has shape (row_count,).

    Attributes:
        rows: The buildings, with the height in metres as `truth`, `town` and `town_size`.
        inputs: The features of `rows`, and the neighbours of each region.
    """

    rows: pd.DataFrame
    inputs: ModelInputs

    @property
    def xy(self) -> FloatArray:
        """The centroids in each region's projected metres, shape (row_count, 2)."""
        xy = np.empty((len(self.rows), 2))
        positions = self.rows["position"].to_numpy()
        for region, indices in self.rows.groupby("region").indices.items():
            xy[indices] = self.inputs.neighbours[region].layout["xy"][positions[indices]]
        return xy

    def subsample(self, mask: BoolArray, max_rows: int = MAX_TRAINING_ROWS) -> BoolArray:
        """Reduce a selection of rows, keeping the regions as balanced as possible.

        Args:
            mask: The rows to draw from.
            max_rows: The maximum number of rows to keep.

        Returns:
            The mask of the rows that are kept.
        """
        return np.asarray(self.rows.index.isin(subsample_rows(self.rows[mask], max_rows).index))

    def fit_predict(
        self,
        is_training: BoolArray,
        is_test: BoolArray,
        settings: HeightSettings,
        max_rows: int = MAX_TRAINING_ROWS,
    ) -> tuple[HeightRegressor, pd.DataFrame]:
        """Fit and predict one fold.

        Args:
            is_training: The only rows whose labels are used, as targets or as neighbours' heights.
            is_test: The rows to predict.
            settings: The settings of the fit.
            max_rows: The maximum number of rows to fit.

        Returns:
            The fitted model, and its outputs for the test rows.

        Raises:
            TooFewLabelsError: `is_training` selects too few rows.
        """
        rows = self.rows
        if "is_validation" not in rows:
            is_validation = np.zeros(len(rows), bool)
            is_validation[is_training] = select_validation_rows(rows[is_training])
            rows = rows.assign(is_validation=is_validation)
        inputs = self._restrict_labels(is_training)
        is_fitted = self.subsample(is_training, max_rows)
        # Validation rows outside the subsample must be hidden from the training rows too.
        fit_inputs = inputs.select_rows(is_fitted).hide_labels(rows[rows["is_validation"]])
        heights = rows["truth"].to_numpy()[is_fitted]
        fitted = HeightRegressor.fit(rows[is_fitted], fit_inputs, heights, settings)
        return fitted, fitted.predict(rows[is_test], inputs.select_rows(is_test))

    def drop_context_features(self) -> Self:
        """Return a copy in which every feature outside the group `building` is NaN."""
        form = self.inputs.tables["form"].copy()
        form.loc[:, ~form.columns.isin(FEATURE_GROUPS["building"])] = np.float32(np.nan)
        return replace(self, inputs=replace(self.inputs, tables={"form": form}))

    def _restrict_labels(self, is_visible: BoolArray) -> ModelInputs:
        """Return the inputs with only the heights of the `is_visible` rows known."""
        neighbours = {}
        for region, region_neighbours in self.inputs.neighbours.items():
            visible_rows = self.rows[is_visible & (self.rows["region"] == region)]
            heights = np.full(len(region_neighbours.layout), np.nan)
            heights[visible_rows["position"]] = visible_rows["truth"]
            neighbours[region] = replace(region_neighbours, heights=heights)
        return replace(self.inputs, neighbours=neighbours)


def load_sample(step: StepContext, snapshot: Snapshot) -> ExperimentSample:
    """Load the buildings that have a usable height.

    Args:
        step: The context of the experiment step.
        snapshot: The regions to load.

    Returns:
        The sample. Its `town_size` counts the unlabelled buildings too.

    Raises:
        InputError: There are too few labels for an experiment.
    """
    dataset = load_run_dataset(step, "height", snapshot)
    rows = dataset.rows.copy()
    town_names = {}
    for region in dataset.snapshot.regions:
        if (rows["region"] == region.region).any():
            for city_index, name in enumerate(_list_town_names(step.workspace, region)):
                town_names[region.region, city_index] = name
    rows["town"] = pd.MultiIndex.from_frame(rows[["region", "city"]]).map(town_names)
    rows["truth"] = get_usable_height(rows)
    rows["town_size"] = rows.groupby("town")["town"].transform("size")
    rows = rows.dropna(subset="truth").reset_index(drop=True)
    if len(rows) < _MIN_LABEL_COUNT:
        raise InputError(
            f"An experiment needs {_MIN_LABEL_COUNT} known heights. There are {len(rows)}."
        )
    return ExperimentSample(rows, dataset.retrieve_inputs(rows))


def _list_town_names(workspace: Workspace, region: RegionSnapshot) -> list[str]:
    cities = workspace.read_buildings(region.buildings).cities
    if len(cities) < 2:
        return [region.region]
    return [f"{region.region}: {city}" for city in cities]
