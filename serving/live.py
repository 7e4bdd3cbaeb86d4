"""The online features and predictors that serve a release's live predictions.

Feast, pandas and the models' libraries are imported on first use, to keep start-up fast.
"""

from __future__ import annotations

import gc
import logging
import pkgutil
import time
from collections import defaultdict
from threading import Lock
from typing import TYPE_CHECKING, Any

from urbanlens.arrays import FloatArray
from urbanlens.errors import UnavailableError
from urbanlens.features.views import get_served_views, is_current, list_live_views
from urbanlens.modeling.spec import get_model_spec
from urbanlens.serving.release_watcher import LoadedRelease
from urbanlens.serving.repair import OnlineStoreRepairer
from urbanlens.workspace.dependencies import list_model_dependencies
from urbanlens.workspace.records import FeaturesRecord, ModelRecord, Target
from urbanlens.workspace.store import Workspace

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]
"""One prediction, as it appears in a response."""

_ViewsByStream = dict[str, tuple[str, FeaturesRecord]]

# After a failure, reads fail immediately for this long, so they do not queue behind timeouts.
_BACKOFF_SECONDS = 1
_UNAVAILABLE_MESSAGE = (
    "The online store is down, or has lost features and is being repaired. Stored predictions are "
    "still served."
)


def load_usable_model_record(workspace: Workspace, version: str) -> ModelRecord:
    """Read a model's record, and verify that the model can be loaded.

    Args:
        workspace: The workspace that stores the model.
        version: The model's version.

    Returns:
        The model's record.

    Raises:
        UnavailableError: If an incompatible version of urbanlens stored the model.
        DamagedFileError: If a file of the model or of its dependencies is damaged.
    """
    record = workspace.read_model(version)
    if not is_current(record):
        raise UnavailableError(f"Model {version} is of another version of urbanlens. Retrain it.")
    workspace.verify(list_model_dependencies(workspace, version))
    return record


def group_by_region(rows: list[Row]) -> dict[str, list[int]]:
    """Return the indices of `rows`, grouped by the value of their `region`."""
    indices = defaultdict(list)
    for index, row in enumerate(rows):
        indices[row["region"]].append(index)
    return indices


class LiveContext:
    """Gives a release's live predictors access to the online store.

    Args:
        loaded: The release.
        repair: Whether a failure of the online store starts a background repair.
    """

    def __init__(self, loaded: LoadedRelease, repair: bool = True) -> None:
        from urbanlens.feature_repo.store import FeatureRepository

        self.loaded = loaded
        self._repository = FeatureRepository(loaded.workspace)
        self._views: dict[tuple[str, str], _ViewsByStream] = {}
        self._predictors: dict[str, Any] = {}
        self._store_lock = Lock()
        self._backoff_end_time = 0.0
        view_keys = list_live_views(loaded.workspace, loaded.release)
        self._repairer = OnlineStoreRepairer(loaded.workspace, view_keys) if repair else None

    def get_predictor(self, name: str) -> Any:
        """Return the `live_predictor` of the model `name`, which is created on first use."""
        if name not in self._predictors:
            predictor_class = pkgutil.resolve_name(str(get_model_spec(name).live_predictor))
            # Two threads may both create one. All callers then get the first.
            self._predictors.setdefault(name, predictor_class(self))
        return self._predictors[name]

    def read_online_tables(self, target: Target, rows: list[Row]) -> dict[str, pd.DataFrame]:
        """Read the online features of buildings in any number of regions.

        Args:
            target: The released target whose feature views are read.
            rows: Stored predictions, each with a `building_id` and a `region`.

        Returns:
            By stream, a table with one row for each of `rows`, in the same order.

        Raises:
            UnavailableError: If the online store is down or has lost rows.
        """
        import pandas as pd

        from urbanlens.modeling.inputs import concatenate_region_tables

        region_tables = defaultdict(list)
        for region, indices in group_by_region(rows).items():
            features = self.read_online_features(target, region, [rows[index] for index in indices])
            for stream, (columns, values) in features.items():
                table = pd.DataFrame(values, index=indices, columns=columns or None)
                region_tables[stream].append(table)
        return {
            stream: concatenate_region_tables(tables, len(rows))
            for stream, tables in region_tables.items()
        }

    def read_online_features(
        self, target: Target, region: str, rows: list[Row]
    ) -> dict[str, tuple[list[str], FloatArray]]:
        """Read the online features of buildings in one region.

        Args:
            target: The released target whose feature views are read.
            region: The region of all the buildings.
            rows: Stored predictions, each with a `building_id`.

        Returns:
            By stream, the column names and the values, shape (len(rows), feature_count).

        Raises:
            UnavailableError: If the online store is down or has lost rows.
        """
        ids = [row["building_id"] for row in rows]
        return {
            stream: (record.columns, self._read_online_view(key, ids))
            for stream, (key, record) in self._get_views(target, region).items()
        }

    def _get_views(self, target: Target, region: str) -> _ViewsByStream:
        """Return the key and record of each non-empty view that the region's model reads."""
        if (target.name, region) not in self._views:
            workspace = self.loaded.workspace
            load_usable_model_record(workspace, target.regions[region].model)
            views = {}
            for stream, key in get_served_views(workspace, target, region).items():
                record = workspace.read_view(key)
                if record.rows:
                    views[stream] = key, record
            self._views[target.name, region] = views
        return self._views[target.name, region]

    def _read_online_view(self, key: str, ids: list[str]) -> FloatArray:
        with self._store_lock:
            if time.monotonic() < self._backoff_end_time:
                raise UnavailableError(_UNAVAILABLE_MESSAGE)
            try:
                return self._repository.get_online_features(key, ids)
            except Exception as error:  # The stores' exceptions have no common base class.
                logging.getLogger("bentoml").warning("The online store failed: %r", error)
                self._backoff_end_time = time.monotonic() + _BACKOFF_SECONDS
                if self._repairer:
                    self._repairer.start()
                raise UnavailableError(_UNAVAILABLE_MESSAGE) from error


class LiveContextCache:
    """Holds the `LiveContext` of the most recently requested release."""

    def __init__(self) -> None:
        self._context: LiveContext | None = None
        self._lock = Lock()

    def get(self, loaded: LoadedRelease) -> LiveContext:
        """Return the context of the release `loaded`, and evict that of any other release."""
        with self._lock:
            if self._context is None:
                self._context = LiveContext(loaded)
                _import_predictors(loaded)
                # Otherwise each collection traverses the libraries' objects, and stalls requests.
                gc.freeze()
            elif self._context.loaded is not loaded:
                self._context = LiveContext(loaded)
            return self._context


def _import_predictors(loaded: LoadedRelease) -> None:
    for name in loaded.release.models:
        if reference := get_model_spec(name).live_predictor:
            pkgutil.resolve_name(reference)
