"""A model's rows, labels, folds and features, for every step and experiment that reads them."""

import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import geopandas as gpd
import numpy as np
import pandas as pd

from urbanlens import months
from urbanlens.config import ModelSettings
from urbanlens.context import StepContext
from urbanlens.features.imagery.encoder_store import get_configured_streams
from urbanlens.features.spec import FEATURE_SETS
from urbanlens.features.views import Streams, compute_view_keys
from urbanlens.modeling.inputs import ModelInputs, concatenate_region_tables
from urbanlens.modeling.protocols import AnyModel, create_models
from urbanlens.workspace import tables
from urbanlens.workspace.records import Snapshot
from urbanlens.workspace.store import Workspace

_MAX_UNLABELLED_ROWS = 3000  # Per region.


@dataclass(frozen=True)
class Dataset:
    """The data of one model in some regions. Tables are read when they are first used."""

    workspace: Workspace
    models: dict[str, AnyModel]
    """The model of each target, by target name."""
    snapshot: Snapshot
    streams: Streams
    month: str
    """Features are retrieved as they were known in this month."""
    label_snapshot: Snapshot
    """The regions whose labels may be inputs: those of `snapshot`, or of a stored model's fit."""

    @property
    def model(self) -> AnyModel:
        """The model of the first target. One fit serves all targets."""
        return next(iter(self.models.values()))

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Every building or zone, with `region`, `position`, `block`, `fold` and its labels."""
        return tables.read_subjects(self.workspace, self.snapshot, self.model.unit)

    @cached_property
    def has_label(self) -> pd.DataFrame:
        """Whether each of `rows` has a label, with a column for each target."""
        return pd.DataFrame(
            {target: model.get_labels(self.rows).notna() for target, model in self.models.items()}
        )

    def select_labelled_rows(self) -> pd.DataFrame:
        """Return the rows that have a label for any target."""
        return self.rows[self.has_label.any(axis=1)]

    def sample_unlabelled_rows(self) -> pd.DataFrame:
        """Sample each region's rows that get an estimate, and lack a label for any target."""
        is_candidate = ~self.has_label.all(axis=1) & self.model.is_estimable(self.rows)
        shuffled = self.rows[is_candidate].sample(frac=1, random_state=0)
        return shuffled.groupby("region").head(_MAX_UNLABELLED_ROWS).sort_index()

    def iterate_rows(self) -> Iterator[gpd.GeoDataFrame]:
        """Yield `rows` in chunks, with geometry in longitude and latitude."""
        for region in self.snapshot.regions:
            yield from tables.iterate_subjects(self.workspace, region, self.model.unit)

    def retrieve_inputs(self, rows: pd.DataFrame) -> ModelInputs:
        """Read features from Feast's offline store.

        Args:
            rows: A subset of `self.rows`.

        Returns:
            One table per stream, in the order of `rows`. For streams whose entity is `place_id`,
            the tables have a row for each photo location in those zones instead.
        """
        from urbanlens.feature_repo.store import FeatureRepository

        places = None
        if any(FEATURE_SETS[stream].entity == "place_id" for stream in self.streams):
            zones = rows[["region", "zone_id"]].assign(row=np.arange(len(rows)))
            all_places = tables.read_subjects(self.workspace, self.snapshot, "places")
            rows = all_places.astype({"zone_id": str}).merge(zones)
            places = rows[["row", "locations"]]
        repository = FeatureRepository(self.workspace)
        parts: dict[str, list[pd.DataFrame]] = {}
        indices_by_region = rows.groupby("region").indices
        for region in self.snapshot.select(indices_by_region).regions:
            indices = indices_by_region[region.region]
            for stream, key in compute_view_keys(self.workspace, region, self.streams).items():
                view = self.workspace.read_view(key)
                if not view.rows:
                    continue
                # A run that released nothing may have computed this view for a later month.
                as_of = max(months.get_month_start(self.month), view.known_since)
                ids = rows[view.entity].iloc[indices].tolist()
                values = repository.get_historical_features(key, ids, as_of)
                table = pd.DataFrame(values, indices, view.columns or None, copy=False)
                parts.setdefault(stream, []).append(table)
        features = {
            name: concatenate_region_tables(part, len(rows)) for name, part in parts.items()
        }
        return ModelInputs(features, places=places, neighbours=self._label_contexts)

    @cached_property
    def _label_contexts(self) -> dict[str, Any]:
        spec = self.model.spec
        if spec.label_context is None:
            return {}
        load_context = pkgutil.resolve_name(spec.label_context)
        return {
            region.region: load_context(self.workspace, region, self.label_snapshot)
            for region in self.snapshot.regions
            if self.workspace.read_buildings(region.buildings).has_rows_for(spec.name)
        }


def load_dataset(
    workspace: Workspace,
    settings: ModelSettings,
    snapshot: Snapshot,
    month: str,
    version: str | None = None,
) -> Dataset:
    """Open the data of a model.

    Args:
        workspace: Holds the regions' tables and features.
        settings: The model's table in the config.
        snapshot: The regions.
        month: The month as of which features are retrieved, as YYYY-MM.
        version: A stored model, whose streams are used. Only the labels that it was fitted with
            are then inputs. By default, the data are those of a new fit with `settings`.

    Returns:
        The dataset. No table has been read yet.
    """
    if version:
        record = workspace.read_model(version)
        streams: Streams = record.streams
        label_snapshot = record.snapshot
    else:
        streams = get_configured_streams(workspace, settings)
        label_snapshot = snapshot
    return Dataset(workspace, create_models(settings), snapshot, streams, month, label_snapshot)


def load_run_dataset(step: StepContext, name: str, snapshot: Snapshot) -> Dataset:
    """Load the dataset for a new fit of a model, in the regions that the model applies to.

    Args:
        step: The context of the current step.
        name: The model name, such as `height`.
        snapshot: The regions, with the keys of their stored tables.
    """
    regions = step.select_regions(name, snapshot)
    return load_dataset(step.workspace, step.get_settings(name), regions, step.plan.month)
