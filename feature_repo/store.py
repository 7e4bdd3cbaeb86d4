"""Publish features to Feast, and retrieve them from its offline and online stores."""

import shutil
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from feast import FeatureService, FeatureStore, RepoConfig
from filelock import FileLock

from urbanlens.arrays import FloatArray
from urbanlens.errors import UnavailableError, UrbanlensError
from urbanlens.feature_repo.catalog import PROJECT, Catalog
from urbanlens.feature_repo.definitions import (
    create_entity,
    create_feature_service,
    create_feature_view,
)
from urbanlens.features.views import VECTOR_FIELD, list_event_times, read_view_ids
from urbanlens.workspace.files import TEMPORARY_DIRECTORY_PATTERN, replace_atomically
from urbanlens.workspace.records import FeaturesRecord
from urbanlens.workspace.store import Workspace

# Half the width of the interval that is materialised around each event time.
_EVENT_TIME_MARGIN = timedelta(seconds=0.4)
# The number of rows that are converted to protobuf messages at a time.
_WRITE_BATCH_SIZE = 2000


class FeatureRepository:
    """A workspace's Feast repository. A view is identified by the key of its stored features.

    Args:
        workspace: The workspace that stores the features.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._catalog = Catalog(workspace)
        self._lock = FileLock(workspace.root / "feast.lock")
        self._get_id_index = cache(lambda key: pd.Index(read_view_ids(workspace, key).to_pandas()))
        self._open_views: dict[str, tuple[FeatureStore, FeatureService, FeaturesRecord]] = {}

    def publish(self, keys: Sequence[str], force: bool = False) -> int:
        """Register and materialise the views that are not published.

        Args:
            keys: The keys of the views.
            force: Whether to also materialise those that are already published.

        Returns:
            The number of views that were published.
        """
        with self._lock_and_repair():
            pending_keys = keys if force else self._catalog.list_unpublished(keys)
            for key in pending_keys:
                self._catalog.mark_unpublished([key])
                with self._edit_registry() as store:
                    self._materialize_view(store, key)
                self._catalog.mark_published(key)
        return len(pending_keys)

    def refill_online_store(self, keys: Sequence[str]) -> None:
        """Materialise the views `keys` without writing to the workspace, which may be read-only."""
        with TemporaryDirectory() as directory:
            store = self._open_store(Path(directory, "registry.db"))
            for key in keys:
                self._materialize_view(store, key)

    def delete_views(self, keys: Sequence[str]) -> None:
        """Delete the views `keys` from the registry, and their rows from the online store."""
        with self._lock_and_repair():
            with self._edit_registry() as store:
                all_views = store.list_feature_views()
                views = [view for view in all_views if view.name.rpartition("_")[2] in keys]
                services = [create_feature_service(view) for view in views]
                store.apply([], objects_to_delete=[*services, *views], partial=False)
            self._catalog.online_store.compact()
            self._catalog.mark_unpublished(keys)

    def get_historical_features(self, key: str, ids: Sequence[str], as_of: datetime) -> FloatArray:
        """Retrieve features from the offline store with a point-in-time join.

        Args:
            key: The key of the view.
            ids: The unique ids of the entities.
            as_of: Only features that were known at this time are returned.

        Returns:
            The features, shape (len(ids), feature_count). An id without any has a row of NaN.

        Raises:
            UrbanlensError: If a building has no urban-form features at `as_of`.
        """
        record = self._workspace.read_view(key)
        entities = pd.DataFrame({record.entity: ids, "event_timestamp": as_of})
        store, service = self._open_feature_service(key)
        # ibis calls a deprecated method of DuckDB, and Feast turns such warnings on.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            table = store.get_historical_features(entities, service).to_arrow()
        table = table.filter(table[VECTOR_FIELD].is_valid())
        # A building may lack an image, but every building has urban-form features.
        if record.stream == "form" and len(table) < len(ids):
            raise UrbanlensError(f"Feast has no features for some buildings as of {as_of:%Y-%m}.")
        features = np.full((len(ids), record.width), np.nan, np.float32)
        id_index = pd.Index(ids)
        for batch in table.to_batches():  # Feast does not preserve the order of the rows.
            row_indices = id_index.get_indexer(batch[record.entity].to_pylist())
            values = pc.list_flatten(batch[VECTOR_FIELD]).to_numpy(zero_copy_only=False)
            features[row_indices] = values.reshape(-1, record.width)
        return features

    def get_online_features(self, key: str, ids: Sequence[str]) -> FloatArray:
        """Retrieve features from the online store.

        Args:
            key: The key of the view.
            ids: The ids of the entities.

        Returns:
            The features, shape (len(ids), feature_count). An id that is not in the view has a row
            of NaN.

        Raises:
            UnavailableError: If the online store lacks the row of an id that is in the view.
        """
        try:
            return self._read_online_features(key, ids)
        except Exception:  # A repair may have replaced the open store, so reopen it once.
            if self._open_views.pop(key, None) is None:
                raise
        return self._read_online_features(key, ids)

    def _read_online_features(self, key: str, ids: Sequence[str]) -> FloatArray:
        if key not in self._open_views:
            store, service = self._open_feature_service(key)
            self._open_views[key] = store, service, self._workspace.read_view(key)
        store, service, record = self._open_views[key]
        response = store.get_online_features(service, {record.entity: list(ids)}).proto
        column = response.results[list(response.metadata.feature_names.val).index(VECTOR_FIELD)]
        features = np.full((len(ids), record.width), np.nan, np.float32)
        missing_ids = []
        for entity_id, row, value in zip(ids, features, column.values, strict=True):
            # `fromiter` over a slice is about 1.4 times as fast as `np.array` over the container.
            if vector := value.float_list_val.val[:]:
                row[:] = np.fromiter(vector, np.float32, len(vector))
            else:
                missing_ids.append(entity_id)
        if missing_ids and self._has_any_id(key, missing_ids):
            raise UnavailableError(f"The online store has lost rows of the view {key}.")
        return features

    def _has_any_id(self, key: str, ids: list[str]) -> bool:
        return bool((self._get_id_index(key).get_indexer(ids) >= 0).any())

    def _materialize_view(self, store: FeatureStore, key: str) -> None:
        self._workspace.get_verified_directory("features", key)
        record = self._workspace.read_view(key)
        name = self._catalog.get_view_name(key)
        view = create_feature_view(name, self._catalog.get_source_path(key), record)
        store.apply([create_entity(record), view, create_feature_service(view)])
        if record.rows and view.online:
            for time in list_event_times(record):
                store.materialize(time - _EVENT_TIME_MARGIN, time + _EVENT_TIME_MARGIN, [name])

    @contextmanager
    def _lock_and_repair(self) -> Iterator[None]:
        """Hold the repository's lock, after deleting unfinished writes and damaged state."""
        catalog = self._catalog
        with self._lock:
            for temporary_directory in catalog.directory.rglob(TEMPORARY_DIRECTORY_PATTERN):
                shutil.rmtree(temporary_directory, ignore_errors=True)
            catalog.online_store.reset_if_damaged()
            if not catalog.is_registry_intact():
                catalog.mark_unpublished(catalog.list_published())
                catalog.registry_path.unlink(missing_ok=True)
            yield

    @contextmanager
    def _edit_registry(self) -> Iterator[FeatureStore]:
        """Yield a store on a copy of the registry, since Feast's in-place write is not atomic."""
        registry_path = self._catalog.registry_path
        with replace_atomically(registry_path) as temporary_path:
            if registry_path.exists():
                shutil.copyfile(registry_path, temporary_path)
            yield self._open_store(temporary_path)
        self._catalog.record_registry_checksum()

    def _open_feature_service(self, key: str) -> tuple[FeatureStore, FeatureService]:
        store = self._open_store(self._catalog.registry_path)
        return store, store.get_feature_service(self._catalog.get_view_name(key))

    def _open_store(self, registry_path: Path) -> FeatureStore:
        config = RepoConfig(
            project=PROJECT,
            provider="local",
            repo_path=self._catalog.directory,
            registry=str(registry_path),
            offline_store={"type": "duckdb"},
            online_store=self._catalog.online_store.feast_config,
            materialization={"online_write_batch_size": _WRITE_BATCH_SIZE},
            entity_key_serialization_version=3,
        )
        return FeatureStore(config=config)
