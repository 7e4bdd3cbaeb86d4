"""List the layers of a vector file, each with a loader for its format."""

import gzip
import itertools
import json
import re
import shutil
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import geopandas as gpd
import pyarrow.parquet as pq

from urbanlens.errors import InputError
from urbanlens.io import city_models, citygml, cityjson, wkt
from urbanlens.io.files import list_zip_members

Family = Literal["Polygon", "LineString"]
"""A geometry type, together with its multi-part and curved variants."""

_PARQUET_SUFFIXES = {".parquet", ".geoparquet", ".pq"}
_DATASET_SUFFIXES = {
    *_PARQUET_SUFFIXES,
    *(".shp", ".gpkg", ".geojson", ".json", ".geojsonl", ".fgb", ".gml", ".kml", ".tab", ".mif"),
    *(".sqlite", ".csv", ".gdb", ".osm", ".pbf", ".topojson", ".jsonl"),
}
_CITY_MODEL_SUFFIXES = {".gml", ".xml", ".citygml", ".json", ".jsonl", ".cityjson"}
_CITY_MODEL_SIGNATURE = re.compile(rb'opengis\.net/citygml|"City(Objects|JSON)"')
_SIGNATURE_SEARCH_BYTES = 1 << 16
_GDAL_OPEN_OPTIONS = {
    ".csv": wkt.OPEN_OPTIONS,
    ".gml": {"WRITE_GFS": "NO", "DOWNLOAD_SCHEMA": "NO"},
}


@dataclass(frozen=True)
class Layer:
    """A table in a vector file, of which only the metadata has been read.

    Attributes:
        name: The layer name, or the file's stem for a format without layers.
        columns: The names of the attribute columns.
        load: Reads the given attribute columns and the geometry.
        row_count: The number of features, or -1 if it is unknown.
        geometry_type: The geometry type that GDAL reports.
        from_osm: Whether the file is an OpenStreetMap extract.
    """

    name: str
    columns: list[str]
    load: Callable[[list[str]], gpd.GeoDataFrame]
    row_count: int = -1
    geometry_type: str = "Unknown"
    from_osm: bool = False

    def find_columns(self, *names: str) -> list[str]:
        """Return the columns that match `names`, in that order, ignoring case and outer spaces."""
        return [
            column
            for name in names
            for column in self.columns
            if column.strip().casefold() == name.strip().casefold()
        ]

    def map_first_column(self, canonical_name: str, aliases: tuple[str, ...]) -> dict[str, str]:
        """Map a canonical name to the first matching column.

        Args:
            canonical_name: The key of the result.
            aliases: Accepted column names, in order of preference.

        Returns:
            `{canonical_name: column}`, or an empty dict if no alias matches.
        """
        matches = self.find_columns(*aliases)
        return {canonical_name: matches[0]} if matches else {}


@dataclass(frozen=True)
class _Dataset:
    """A vector dataset, which is `file` itself or a member of that archive."""

    file: Path
    gdal_path: str

    @property
    def name(self) -> str:
        return Path(self.gdal_path).stem

    @property
    def suffix(self) -> str:
        return Path(self.gdal_path.removesuffix(".gz")).suffix.lower()

    @property
    def zip_member(self) -> str | None:
        return self.gdal_path.partition("}/")[2] if self.gdal_path.startswith("/vsizip/") else None

    def open(self) -> Any:
        """Open the decompressed content as a binary stream."""
        if self.zip_member:
            return zipfile.Path(self.file, self.zip_member).open("rb")
        if self.gdal_path.startswith("/vsigzip/"):
            return gzip.open(self.file)
        return self.file.open("rb")

    @contextmanager
    def extract(self) -> Iterator[Path]:
        """Yield `file`, or a temporary copy of its zip member, for a reader that needs a path."""
        if not self.zip_member:
            yield self.file
            return
        with TemporaryDirectory() as directory:
            extracted_file = Path(directory, "member")
            with self.open() as source, extracted_file.open("wb") as destination:
                shutil.copyfileobj(source, destination)
            yield extracted_file


def list_layers(file: Path, family: Family) -> list[Layer]:
    """List the layers that have a geometry column.

    Args:
        file: A vector file, which may be gzipped, or a zip archive of any number of them.
        family: Selects the buildings or the streets of an OpenStreetMap extract.

    Returns:
        The layers of every dataset in `file`.

    Raises:
        InputError: A Parquet file has no GeoParquet metadata, or an archive is too large.
    """
    layers = []
    for gdal_path in _list_gdal_paths(file):
        dataset = _Dataset(file, gdal_path)
        if dataset.suffix in _PARQUET_SUFFIXES:
            layers.append(_create_parquet_layer(dataset))
        elif dataset.suffix in (".pbf", ".osm") or file.name.lower().endswith(".osm.bz2"):
            layers.append(_create_osm_layer(dataset, family))
        elif _is_city_model(dataset):
            layers.append(_create_city_model_layer(dataset))
        else:
            layers += _list_gdal_layers(dataset)
    return layers


def _list_gdal_paths(file: Path) -> list[str]:
    suffix = file.suffix.lower()
    if suffix == ".gz":
        return [f"/vsigzip/{file}"]
    if suffix == ".csv":
        return [wkt.get_path_from_header(file)]
    if suffix != ".zip":
        return [str(file)]
    # A file geodatabase is a directory.
    members = {
        member.parent if member.parent.suffix.lower() == ".gdb" else member
        for member in list_zip_members(file)
    }
    members = {member for member in members if member.suffix.lower() in _DATASET_SUFFIXES}
    # Next to another format, JSON and CSV files are usually the publisher's metadata.
    preferred = {member for member in members if member.suffix.lower() not in (".json", ".csv")}
    return [f"/vsizip/{{{file}}}/{member}" for member in sorted(preferred or members)]


def _create_parquet_layer(dataset: _Dataset) -> Layer:
    with dataset.extract() as path, pq.ParquetFile(path) as parquet_file:
        schema = parquet_file.schema_arrow
        row_count = parquet_file.metadata.num_rows
    geo_metadata = (schema.metadata or {}).get(b"geo")
    if geo_metadata is None:
        raise InputError(
            f"{dataset.file.name}: this is Parquet without the metadata that names its geometry "
            "and CRS. Write it as GeoParquet."
        )
    geometry_column = json.loads(geo_metadata)["primary_column"]

    def load_columns(columns: list[str]) -> gpd.GeoDataFrame:
        with dataset.extract() as path:
            table = gpd.read_parquet(
                path,
                columns=[*columns, geometry_column],
                to_pandas_kwargs={"integer_object_nulls": True},  # Floats would round long ids.
            )
        return table.reset_index(drop=set(columns).isdisjoint(table.index.names))

    columns = [name for name in schema.names if name != geometry_column]
    return Layer(dataset.name, columns, load_columns, row_count)


def _create_osm_layer(dataset: _Dataset, family: Family) -> Layer:
    from osmium.io import File

    from urbanlens.io import osm

    def load_columns(columns: list[str]) -> gpd.GeoDataFrame:
        file_format = re.split(r"\.(?=osm|pbf)", dataset.gdal_path.lower())[-1]
        with dataset.extract() as path:
            return osm.read_osm(File(str(path), file_format), family)[[*columns, "geometry"]]

    return Layer(dataset.name, osm.COLUMNS, load_columns, from_osm=True)


def _is_city_model(dataset: _Dataset) -> bool:
    """Check the content too, since city models share their suffixes with other formats."""
    if dataset.suffix not in _CITY_MODEL_SUFFIXES:
        return False
    with dataset.open() as stream:
        return _CITY_MODEL_SIGNATURE.search(stream.read(_SIGNATURE_SEARCH_BYTES)) is not None


def _create_city_model_layer(dataset: _Dataset) -> Layer:
    def load_columns(columns: list[str]) -> gpd.GeoDataFrame:
        with dataset.open() as stream:
            if "json" in dataset.suffix:
                table = cityjson.read_cityjson(stream, sequence=dataset.suffix == ".jsonl")
            else:
                table = citygml.read_citygml(stream)
        return table[[*columns, "geometry"]]

    return Layer(dataset.name, city_models.COLUMNS, load_columns)


def _list_gdal_layers(dataset: _Dataset) -> list[Layer]:
    import pyogrio

    layers = []
    options = _GDAL_OPEN_OPTIONS.get(dataset.suffix, {})
    # `pyogrio.list_layers` takes no options, and so would write a .gfs file next to a user's GML.
    with suppress(pyogrio.errors.DataLayerError):
        for layer_index in itertools.count():
            info = pyogrio.read_info(dataset.gdal_path, layer=layer_index, **options)
            if info["geometry_type"]:
                layers.append(_create_gdal_layer(dataset.gdal_path, options, info))
    return layers


def _create_gdal_layer(gdal_path: str, options: dict[str, str], info: dict[str, Any]) -> Layer:
    import pyogrio

    layer_name = info["layer_name"]
    fields = list(info["fields"])
    fid_column = info["fid_column"]

    def load_columns(columns: list[str]) -> gpd.GeoDataFrame:
        table = pyogrio.read_dataframe(
            gdal_path, layer_name, columns=columns, fid_as_index=True, on_invalid="fix", **options
        )
        if info["driver"] == "CSV":
            return wkt.drop_empty_rows(table, gdal_path)
        for column, dtype in zip(fields, info["dtypes"], strict=True):
            # An integer column with nulls is read as floats, which round long ids.
            if column in columns and dtype == "int64" and table[column].dtype.kind == "f":
                _, integers = pyogrio.read_arrow(
                    gdal_path, layer_name, columns=[column], read_geometry=False
                )
                table[column] = integers[column].to_pandas(integer_object_nulls=True).to_numpy()
        if fid_column in columns and fid_column not in fields:
            table[fid_column] = table.index
        return table

    columns = [*fields, fid_column] if fid_column and fid_column not in fields else fields
    return Layer(layer_name, columns, load_columns, info["features"], info["geometry_type"])
