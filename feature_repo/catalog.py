"""Track which feature views are published, without importing Feast, which takes seconds.

All of Feast's state is derived from the stored features, and is republished if it is damaged.
"""

from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from urbanlens.feature_repo.online import OnlineStore, RedisOnlineStore, SqliteOnlineStore
from urbanlens.features.views import VIEW_FILE
from urbanlens.workspace.checksums import Checksum, compute_checksum
from urbanlens.workspace.files import read_record, write_record
from urbanlens.workspace.store import Workspace

PROJECT = "urbanlens"


class _PublicationRecord(BaseModel):
    """The state of a view at the time that it was published."""

    source: Path
    """The registry holds absolute paths, so a workspace that has moved must publish again."""
    online_fingerprint: str | None
    """None for a view that has no online rows."""


class Catalog:
    """The location and the publication state of a workspace's Feast repository.

    A view is identified by the key of its stored features.

    Args:
        workspace: The workspace that stores the features.

    Attributes:
        directory: The directory of the Feast repository.
        registry_path: The path of Feast's registry.
        online_store: Redis if `URBANLENS_REDIS` is set, and otherwise SQLite.

    Raises:
        InputError: If `URBANLENS_REDIS` is malformed.
    """

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.directory = workspace.root.resolve() / "feast"
        self.registry_path = self.directory / "registry.db"
        self.online_store = _create_online_store(self.directory / "online.db")
        self._registry_checksum_path = self.directory / "registry.json"

    def get_view_name(self, key: str) -> str:
        """Return the name in Feast of the view `key`."""
        return f"{self.workspace.read_view(key).stream}_{key}"

    def get_source_path(self, key: str) -> Path:
        """Return the absolute path of the Parquet file of the view `key`."""
        return self.workspace.get_directory("features", key).resolve() / VIEW_FILE

    def list_published(self) -> list[str]:
        """Return the keys of the views that have a publication record."""
        return [path.stem for path in self.directory.glob("published/*.json")]

    def list_unpublished(self, keys: Iterable[str]) -> list[str]:
        """Return the sorted `keys` whose view is not registered, or whose online rows changed."""
        if not self.is_registry_intact():
            return sorted(keys)
        return sorted(key for key in keys if not self._is_published(key))

    def mark_published(self, key: str) -> None:
        """Record that the view `key` has been registered and materialised."""
        self.online_store.mark_materialized(self._get_table_name(key))
        write_record(self._get_record_path(key), self._compute_record(key))

    def mark_unpublished(self, keys: Iterable[str]) -> None:
        """Delete the publication records of the views `keys`."""
        for key in keys:
            self._get_record_path(key).unlink(missing_ok=True)

    def is_registry_intact(self) -> bool:
        """Return whether the registry exists and matches its recorded checksum."""
        expected = read_record(self._registry_checksum_path, Checksum)
        return self.registry_path.exists() and compute_checksum(self.registry_path) == expected

    def record_registry_checksum(self) -> None:
        """Store the checksum of the registry's current content."""
        write_record(self._registry_checksum_path, compute_checksum(self.registry_path))

    def _is_published(self, key: str) -> bool:
        stored_record = read_record(self._get_record_path(key), _PublicationRecord)
        return stored_record == self._compute_record(key)

    def _compute_record(self, key: str) -> _PublicationRecord:
        view = self.workspace.read_view(key)
        fingerprint = None
        if view.is_online and view.rows:
            fingerprint = self.online_store.compute_fingerprint(self._get_table_name(key))
        return _PublicationRecord(source=self.get_source_path(key), online_fingerprint=fingerprint)

    def _get_table_name(self, key: str) -> str:
        return f"{PROJECT}_{self.get_view_name(key)}"

    def _get_record_path(self, key: str) -> Path:
        return self.directory / "published" / f"{key}.json"


def _create_online_store(sqlite_path: Path) -> OnlineStore:
    # Imported here, so that commands which never open the store do not load pydantic-settings.
    from urbanlens.feature_repo.settings import OnlineStoreSettings

    settings = OnlineStoreSettings()
    if settings.redis_address:
        return RedisOnlineStore(settings.redis_host, settings.redis_port, settings.redis_password)
    return SqliteOnlineStore(sqlite_path)
