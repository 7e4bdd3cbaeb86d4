"""Export predictions as one layer of a GeoPackage."""

from pathlib import Path

import geopandas as gpd

from urbanlens.api.outputs import replace_output, report_write_errors
from urbanlens.errors import InputError
from urbanlens.io.geopackage import GeoPackage, edit_geopackage

_EXPORT_COLUMNS = {"region", "month", "model_version"}
# Version 0.1.0 gave every model's layer this name, so a column identifies the model.
_UNNAMED_LAYER = "predictions"


def export_layer(table: gpd.GeoDataFrame, path: Path, model: str, identifying_column: str) -> None:
    """Add or replace the layer named `model` atomically, and keep the GeoPackage's other content.

    Args:
        table: The model's predictions.
        path: A GeoPackage, which is created if it is missing or empty.
        model: The name of the export.
        identifying_column: A column of `table` that no other export has.

    Raises:
        InputError: If `path` is not a GeoPackage, or the layer to replace is the user's.
    """
    if not _has_content(path):
        try:
            with replace_output(path) as temporary_path:
                table.to_file(temporary_path, driver="GPKG", layer=model, use_arrow=True)
                if _has_content(path):
                    raise _CreatedConcurrentlyError
            return
        except _CreatedConcurrentlyError:
            pass
    with report_write_errors(path), edit_geopackage(path) as package:
        attributes = package.list_attributes(model)
        if attributes is not None and not attributes >= _EXPORT_COLUMNS:
            raise InputError(
                f"{path}: its layer {model!r} was not written by urbanlens, and would be replaced. "
                "Rename that layer, or name another output."
            )
        old_attributes = package.list_attributes(_UNNAMED_LAYER) or set()
        if old_attributes >= _EXPORT_COLUMNS | {identifying_column}:
            _delete_unnamed_export(package, path, model, old_attributes - set(table.columns))
        package.write_layer(table, model)


class _CreatedConcurrentlyError(Exception):
    """Another export created the file while this one wrote its temporary file."""


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def _delete_unnamed_export(
    package: GeoPackage, path: Path, model: str, extra_columns: set[str]
) -> None:
    """Delete the model's outdated export, since readers open the first layer by default."""
    added_columns = extra_columns - {"released"}
    if added_columns:
        raise InputError(
            f"{path}: its layer {_UNNAMED_LAYER!r} is an earlier export of {model} with added "
            f"columns ({', '.join(sorted(added_columns))}). Rename that layer to keep it, delete "
            "it, or name another output."
        )
    package.delete_layer(_UNNAMED_LAYER)
