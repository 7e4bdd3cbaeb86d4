"""Open a layer of a vector file: GeoParquet, OpenStreetMap, a city model, or any GDAL format."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from urbanlens.config import suggest_name
from urbanlens.errors import InputError
from urbanlens.io.layers import Family, Layer, list_layers

MAX_ROWS = 20_000_000

# The GDAL geometry types of the layers that may contain each family.
_GEOMETRY_TYPE_PATTERNS = {
    "Polygon": "Polygon|Surface|Collection|Unknown",
    "LineString": "LineString|Curve|Collection|Unknown",
}


def open_layer(file: Path, family: Family, layer_name: str | None = None) -> Layer:
    """Select one layer of a vector file, without reading its rows.

    Args:
        file: A vector file, which may be gzipped or zipped.
        family: The expected geometry type.
        layer_name: The layer, in any case. The default is the only one that may contain `family`.

    Returns:
        The layer.

    Raises:
        InputError: The file is empty or unreadable, the layer is missing or ambiguous, or it has
            over `MAX_ROWS` rows.
    """
    with convert_driver_errors(file):
        if file.is_file() and not file.stat().st_size:
            raise InputError(f"{file.name}: the file is empty (0 bytes). Fetch or export it again.")
        if file.suffix.lower() == ".shp":
            _check_shapefile_complete(file)
        layers = list_layers(file, family)
    layer = _select_layer(file, layers, family, layer_name)
    if layer.row_count > MAX_ROWS:
        raise InputError(f"{file.name}: it has over {MAX_ROWS:,} rows. Split it into regions.")
    return layer


def find_column(file: Path, layer: Layer, name: str) -> str:
    """Resolve a configured column name, ignoring case and outer spaces if it has no exact match.

    Args:
        file: The file to name in errors.
        layer: The layer to search.
        name: The configured name.

    Returns:
        The name as the layer spells it.

    Raises:
        InputError: No column matches, or several do.
    """
    if name in layer.columns:
        return name
    matches = layer.find_columns(name)
    if len(matches) != 1:
        suggestion = suggest_name(name, matches or layer.columns)
        raise InputError(f"{file.name}: the column {name!r} is missing. {suggestion}")
    return matches[0]


@contextmanager
def convert_driver_errors(file: Path) -> Iterator[None]:
    """Suppress driver warnings, and raise driver errors as an `InputError` that names `file`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (OSError, RuntimeError, ValueError, EOFError, zipfile.BadZipFile) as error:
        cause = str(error).strip().splitlines()[0].split(";")[0].rstrip(".")
        raise InputError(
            f"{file.name}: it cannot be read as geodata: {cause}. Check that it is not truncated, "
            "and that a shapefile has its .shx and .dbf in the same directory."
        ) from error


def _select_layer(file: Path, layers: list[Layer], family: Family, layer_name: str | None) -> Layer:
    if not layers:
        raise InputError(
            f"{file.name}: it holds no table with geometry. A CSV needs WKT in a column called "
            "geometry."
        )
    names = [layer.name for layer in layers]
    if layer_name is not None:
        layers = [layer for layer in layers if layer.name.casefold() == layer_name.casefold()]
        if not layers:
            suggestion = suggest_name(layer_name, names)
            raise InputError(f"{file.name}: there is no layer {layer_name!r}. {suggestion}")
    elif len(layers) > 1:
        pattern = _GEOMETRY_TYPE_PATTERNS[family]
        layers = [layer for layer in layers if re.search(pattern, layer.geometry_type)]
    if len(layers) != 1:
        raise InputError(
            f"{file.name}: it has several layers ({', '.join(names)}). Set layer on this source."
        )
    return layers[0]


def _check_shapefile_complete(file: Path) -> None:
    """Detect truncation, since GDAL would read the missing rows as null geometries."""
    with file.open("rb") as stream:
        header = stream.read(28)
    declared_bytes = 2 * int.from_bytes(header[24:], "big")  # The header counts 16-bit words.
    if not any(file.with_suffix(suffix).exists() for suffix in (".dbf", ".DBF")):
        raise FileNotFoundError("its .dbf is missing")
    actual_bytes = file.stat().st_size
    if actual_bytes < declared_bytes:
        raise EOFError(f"it has {actual_bytes:,} of its {declared_bytes:,} bytes")
