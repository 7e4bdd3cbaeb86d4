"""Read a model's predictions as a table, or write them to a file."""

import pkgutil
from collections.abc import Callable
from pathlib import Path

import geopandas as gpd

from urbanlens import months
from urbanlens.api.layers import export_layer
from urbanlens.api.outputs import list_input_paths, replace_output, validate_output
from urbanlens.config import DEFAULT_CONFIG_NAME, Config, suggest_name
from urbanlens.errors import InputError
from urbanlens.io.spreadsheets import write_csv
from urbanlens.modeling.spec import ModelSpec, list_model_specs
from urbanlens.workspace import releases
from urbanlens.workspace.predictions import read_predictions
from urbanlens.workspace.store import Workspace
from urbanlens.workspace.tables import to_geodataframe

_WRITERS: dict[str, Callable[[gpd.GeoDataFrame, Path], None]] = {
    ".parquet": lambda table, path: table.to_parquet(path),
    ".geojson": lambda table, path: table.to_file(path, driver="GeoJSON", use_arrow=True),
    ".csv": lambda table, path: write_csv(table.to_wkt(rounding_precision=9), path),
}


def predictions(
    model: str,
    config: str | Path = DEFAULT_CONFIG_NAME,
    *,
    month: str | None = None,
    candidate: str | bool = False,
) -> gpd.GeoDataFrame:
    """Read a model's predictions.

    Args:
        model: A model's name, or the name of one of its other exports, such as `energy-zones`.
        config: The config file, or its directory.
        month: The month, as YYYY-MM, whose release to read. By default, the release in service.
        candidate: True for the estimates of the latest challenger, or a model version for that
            version's. They need not have passed the gate, and have `released` false.

    Returns:
        A row for each building, zone, or zone and outcome, in longitude and latitude.

    Raises:
        InputError: If the model, its release or the candidate does not exist, or if both `month`
            and `candidate` are given.
    """
    spec = _find_exporting_model(model)
    settings = Config.load(config)
    workspace = Workspace(settings.workspace)
    if candidate:
        from urbanlens.lifecycle.candidates import predict_candidate

        if month:
            raise InputError("month selects a release, so it cannot be combined with candidate.")
        configured = settings.models.get_configured()
        if model not in configured:
            raise InputError(f"{model} has no candidate. {suggest_name(model, list(configured))}")
        version = candidate if isinstance(candidate, str) else None
        return predict_candidate(workspace, model, configured[model], version)
    release = releases.find_release(workspace, spec.name, month and months.parse_month(month))
    if model in spec.exports:
        return pkgutil.resolve_name(spec.exports[model].reader)(workspace, release)
    return to_geodataframe(read_predictions(workspace, release, model))


def export(
    model: str,
    config: str | Path = DEFAULT_CONFIG_NAME,
    *,
    output: str | Path,
    month: str | None = None,
    candidate: str | bool = False,
) -> int:
    """Write a model's predictions to a file.

    Args:
        model: A model's name, or the name of one of its other exports, such as `energy-zones`.
        config: The config file, or its directory.
        output: A .parquet, .geojson or .csv file to create or replace, or a .gpkg file in which to
            add or replace the layer named `model`.
        month: The month, as YYYY-MM, whose release to read. By default, the release in service.
        candidate: True for the estimates of the latest challenger, or a model version for that
            version's. They need not have passed the gate, and have `released` false.

    Returns:
        The number of rows that were written.

    Raises:
        InputError: In the same cases as `predictions`, or if `output` is an input, is among the
            workspace's stored data, or cannot be written.
    """
    path = Path(output)
    validate_output(path, [*_WRITERS, ".gpkg"], list_input_paths(Config.load(config)))
    table = predictions(model, config, month=month, candidate=candidate)
    if path.suffix.lower() == ".gpkg":
        spec = _find_exporting_model(model)
        column = spec.exports[model].identifying_column if model in spec.exports else None
        export_layer(table, path, model, column or spec.output_column)
    else:
        with replace_output(path) as temporary_path:
            _WRITERS[path.suffix.lower()](table, temporary_path)
    return len(table)


def _find_exporting_model(name: str) -> ModelSpec:
    specs = {key: spec for spec in list_model_specs() for key in (spec.name, *spec.exports)}
    if name not in specs:
        raise InputError(f"There is no model {name!r}. {suggest_name(name, list(specs))}")
    return specs[name]
