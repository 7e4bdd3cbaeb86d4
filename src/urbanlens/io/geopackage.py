"""Change the layers of an existing GeoPackage in one transaction."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas as gpd
from pyogrio.errors import DataLayerError, DataSourceError

from urbanlens.errors import InputError

LOCK_TIMEOUT_SECONDS = 30


class GeoPackage:
    """A GeoPackage that no other process uses, such as the copy that `edit_geopackage` yields.

    Args:
        path: An existing GeoPackage file.
    """

    def __init__(self, path: Path) -> None:
        self._path = path

    def list_attributes(self, layer: str) -> set[str] | None:
        """Return a table's column names without its key and geometry; None if it does not exist."""
        with self._connect() as database:
            columns = database.execute("SELECT name, pk FROM pragma_table_info(?)", [layer])
            is_key_by_name = dict(columns.fetchall())
            if not is_key_by_name:
                return None
            attributes = {name for name, is_key in is_key_by_name.items() if not is_key}
            return attributes - set(_list_geometry_columns(database, layer))

    def write_layer(self, table: gpd.GeoDataFrame, layer: str) -> None:
        """Add a layer, or replace it at the same index among the layers.

        Args:
            table: The features to write.
            layer: The name of the layer.
        """
        with self._connect() as database:
            row_ids = _get_catalog_row_ids(database, layer)
        self.delete_layer(layer)
        table.to_file(self._path, driver="GPKG", layer=layer, use_arrow=True)
        # GDAL lists layers in the order of these rows, and readers take the first by default.
        with self._connect() as database:
            for catalog, row_id in row_ids.items():
                query = f"UPDATE {catalog} SET rowid = ? WHERE table_name = ?"
                database.execute(query, [row_id, layer])

    def delete_layer(self, layer: str) -> None:
        """Delete a vector layer with its spatial index and its catalog rows, if it exists."""
        with self._connect() as database:
            for column in _list_geometry_columns(database, layer):
                database.execute(f"DROP TABLE IF EXISTS {_quote(f'rtree_{layer}_{column}')}")
            database.execute(f"DROP TABLE IF EXISTS {_quote(layer)}")
            for catalog in _list_catalogs(database):
                query = f"DELETE FROM {_quote(catalog)} WHERE table_name = ? COLLATE NOCASE"
                database.execute(query, [layer])

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path)) as database, database:
            yield database


@contextmanager
def edit_geopackage(path: Path) -> Iterator[GeoPackage]:
    """Yield a copy of an existing GeoPackage, and commit it to `path` unless the block raises.

    SQLite's backup API copies in both directions, under an exclusive lock. Unlike a rename, that
    keeps the commits in a write-ahead log and those of concurrent writers.

    Args:
        path: The GeoPackage to update.

    Yields:
        The temporary copy.

    Raises:
        InputError: `path` is not a GeoPackage, is locked, or cannot be written.
    """
    try:
        with (
            closing(sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS)) as original,
            TemporaryDirectory(prefix=".", dir=path.parent) as directory,
        ):
            _lock_until_closed(original)
            if "gpkg_contents" not in _list_catalogs(original):
                raise sqlite3.DatabaseError("it has no table gpkg_contents")
            copy_path = Path(directory, "copy.gpkg")
            with closing(sqlite3.connect(copy_path)) as copy:
                original.backup(copy)
            yield GeoPackage(copy_path)
            with closing(sqlite3.connect(copy_path)) as copy:
                copy.backup(original)
    except (sqlite3.OperationalError, DataLayerError, DataSourceError) as error:
        raise InputError(
            f"{path}: it cannot be updated ({error}), and is unchanged. Close it in other "
            "programs, check the free disk space, or name another output."
        ) from error
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{path}: this file exists and is not a GeoPackage ({error}). Name another output."
        ) from error


def _lock_until_closed(database: sqlite3.Connection) -> None:
    # Setting the mode first would keep a shared lock while waiting, and deadlock two writers.
    database.execute("BEGIN EXCLUSIVE")
    database.execute("PRAGMA locking_mode = EXCLUSIVE")
    database.rollback()
    # With a write-ahead log, only a transaction that begins in that mode locks the file.
    database.execute("BEGIN EXCLUSIVE")
    database.rollback()


def _list_catalogs(database: sqlite3.Connection) -> list[str]:
    """Return the metadata tables that have rows about layers."""
    rows = database.execute(
        "SELECT t.name FROM sqlite_master t WHERE t.type = 'table' AND t.name GLOB 'gpkg_*' "
        "AND EXISTS (SELECT 1 FROM pragma_table_info(t.name) c WHERE c.name = 'table_name')"
    )
    return [name for (name,) in rows]


def _list_geometry_columns(database: sqlite3.Connection, layer: str) -> list[str]:
    if "gpkg_geometry_columns" not in _list_catalogs(database):
        return []
    query = "SELECT column_name FROM gpkg_geometry_columns WHERE table_name = ? COLLATE NOCASE"
    return [name for (name,) in database.execute(query, [layer])]


def _get_catalog_row_ids(database: sqlite3.Connection, layer: str) -> dict[str, int]:
    row_ids = {}
    for catalog in {"gpkg_contents", "gpkg_geometry_columns"} & set(_list_catalogs(database)):
        query = f"SELECT rowid FROM {catalog} WHERE table_name = ? COLLATE NOCASE"
        for (row_id,) in database.execute(query, [layer]):
            row_ids[catalog] = row_id
    return row_ids


def _quote(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'
