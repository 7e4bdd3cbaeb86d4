"""Create a first config, for a user's files or for a synthetic town."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

import tomli_w

from urbanlens.config import DEFAULT_CONFIG_NAME
from urbanlens.errors import InputError
from urbanlens.io.files import get_display_name, open_local_files
from urbanlens.io.vectors import convert_driver_errors, find_column, open_layer
from urbanlens.urls import list_url_secrets, mask_url

_DEFAULT_LABEL_COLUMNS = {
    "height": ["height", "height_m", "hauteur", "hoehe", "höhe", "hoogte", "measuredheight"],
    "levels": ["levels", "building:levels", "num_floors", "floors", "storeys", "nb_etages"],
}
_CONFIG_TEMPLATE = """\
# Paths are relative to this file. A source is a path, a glob or a URL, or a table with `path`
# and options: crs (such as "EPSG:2154", if the file's own is missing or wrong) and layer.
workspace = "workspace"

[regions.{region}]
# More options for buildings:
#   id = "COLUMN"          otherwise a column called id, or a hash of the footprint
#   height = "COLUMN"      known heights to learn from; rows without one are still predicted
#   levels = "COLUMN"      numbers of storeys, used where there is no height
#   height_unit = "m"      or "dm", "cm", "mm", "ft"
#   height_to = "gutter"   or "ridge"; worth stating when regions differ
buildings = {{ {buildings} }}
{streets}
# With a boundary, buildings outside it are only context.
{boundary}

[models.height]
# The greatest mean absolute error that is released, in metres. By default it is a quarter of a
# region's median known height, and at least 2.5.
# gate = {{ max_mae = 2.5 }}

# For energy efficiency, add certificates to the region, or energy_band = "COLUMN" to its buildings,
# and any of census, zones, aerial, thermal and photos.
# [models.energy]
"""


def init(
    folder: str | Path = ".",
    *,
    buildings: str | Path | None = None,
    osm: str | Path | None = None,
    streets: str | Path | None = None,
    boundary: str | Path | None = None,
    height: str | None = None,
    levels: str | None = None,
    id: str | None = None,  # noqa: A002
    crs: str | None = None,
    layer: str | None = None,
) -> Path:
    """Write a commented config for a set of files.

    Args:
        folder: The directory in which to create `urbanlens.toml`.
        buildings: The footprints, as a path, glob or URL.
        osm: An OpenStreetMap extract, which is the default for `buildings` and `streets`.
        streets: The centre lines of the drivable streets.
        boundary: The outline of the town.
        height: The column of known heights. By default, a column with a common name is used.
        levels: The column of known numbers of storeys, with the same default.
        id: The column of the buildings' ids.
        crs: The buildings' CRS, if that of the file is missing or wrong.
        layer: The buildings' layer, if the file has several.

    Returns:
        The path of the config. Only its owner can read it if it has a URL with credentials.

    Raises:
        InputError: If the config exists, no buildings are given, or a file or column is missing.
    """
    path = Path(folder, DEFAULT_CONFIG_NAME)
    if os.path.lexists(path):
        raise InputError(
            f"{path}: there is a config here already. Edit it, or name another directory."
        )
    buildings = buildings or osm
    streets = streets or osm
    if not buildings:
        raise InputError("Name the footprints with --buildings, or an extract with --osm.")
    columns = _resolve_columns(
        str(buildings), layer, {"id": id, "height": height, "levels": levels}
    )
    for source in streets, boundary:
        if source and "://" not in str(source):
            with open_local_files(str(source)):
                pass  # Opening a source checks that its files exist.

    buildings_path = _format_source_path(buildings, path.parent)
    text = _CONFIG_TEMPLATE.format(
        region=_derive_region_name(buildings, osm),
        buildings=_format_options({"path": buildings_path, **columns, "crs": crs, "layer": layer}),
        streets=_format_source_setting("streets", streets, path.parent),
        boundary=_format_source_setting("boundary", boundary, path.parent),
    )
    urls = [str(source) for source in (buildings, streets, boundary) if "://" in str(source)]
    has_secrets = any(map(list_url_secrets, urls))
    _create_file(path, text, mode=0o600 if has_secrets else 0o666)
    return path


def demo(folder: str | Path = "demo") -> Path:
    """Write the files and the config of a synthetic town, unless they exist. Nothing is run.

    Args:
        folder: The directory to write to.

    Returns:
        The path of the config.

    Raises:
        InputError: If the demo would overwrite files or a workspace that it did not create.
    """
    from urbanlens.demo.files import CONFIG, FILES, write_files

    path = Path(folder, DEFAULT_CONFIG_NAME)
    first_line = CONFIG.partition("\n")[0].encode()
    is_existing_demo = path.exists() and path.read_bytes().startswith(first_line)
    if not is_existing_demo:
        # The demo's run would release its synthetic models into an existing workspace.
        for name in DEFAULT_CONFIG_NAME, *FILES, "workspace":
            output = Path(folder, name)
            if os.path.lexists(output):
                raise InputError(
                    f"{output}: the demo would overwrite this. Name an empty directory."
                )
        _create_file(path, CONFIG)
    write_files(path.parent)
    return path


def _resolve_columns(
    buildings: str, layer_name: str | None, requested: Mapping[str, str | None]
) -> dict[str, str | None]:
    """Match the requested columns to the file's, and detect label columns that are not given."""
    columns: dict[str, str | None] = {}
    with open_local_files(buildings) as files:
        layer = open_layer(files[0], "Polygon", layer_name)
        for option, column in requested.items():
            if column:
                columns[option] = find_column(files[0], layer, column)
            else:
                candidates = layer.find_columns(*_DEFAULT_LABEL_COLUMNS.get(option, []))
                columns[option] = next(iter(candidates), None)
        label_columns = [name for option in _DEFAULT_LABEL_COLUMNS if (name := columns[option])]
        # Formats without a row count have both label columns even if no building has a value.
        if label_columns and layer.row_count < 0:
            with convert_driver_errors(files[0]):
                is_empty = layer.load(label_columns)[label_columns].isna().all()
            return {
                option: None if is_empty.get(column) else column
                for option, column in columns.items()
            }
    return columns


def _derive_region_name(buildings: str | Path, osm: str | Path | None) -> str:
    """Derive a region's name from the extract's file name, or else the buildings' directory."""
    name = get_display_name(str(osm)).split(".")[0] if osm else _get_parent_name(str(buildings))
    slug = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")
    return slug[:80] or "town"


def _get_parent_name(source: str) -> str:
    """Return the name of a source's directory, or the host of a URL that has none."""
    if "://" not in source:
        return Path(source).absolute().parent.name
    url = urlsplit(mask_url(source))
    return Path(url.path).parent.name or url.netloc.rpartition("@")[2]


def _format_source_path(source: str | Path, config_directory: Path) -> str:
    """Return a URL unchanged, and a path as relative if it is inside `config_directory`."""
    if "://" in str(source):
        return str(source)
    path = Path(source).expanduser().absolute()
    directory = config_directory.absolute()
    is_inside = path.is_relative_to(directory) and ".." not in path.parts + directory.parts
    return str(path.relative_to(directory) if is_inside else path)


def _format_source_setting(role: str, source: str | Path | None, config_directory: Path) -> str:
    """Format the TOML line of an optional source, or a commented example if there is none."""
    if not source:
        return f'# {role} = "{role}.gpkg"'
    return _format_options({role: _format_source_path(source, config_directory)})


def _format_options(options: Mapping[str, str | None]) -> str:
    """Format the options that have a value as comma-separated TOML assignments."""
    return ", ".join(tomli_w.dumps({key: value}).strip() for key, value in options.items() if value)


def _create_file(path: Path, text: str, mode: int = 0o666) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode, exist_ok=False)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path}: it cannot be written: {error.strerror}.") from error
