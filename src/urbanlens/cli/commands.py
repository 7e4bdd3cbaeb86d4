"""The commands that run the pipeline on this machine, and export or serve its results."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from urbanlens import api
from urbanlens.cli import display, progress
from urbanlens.cli.options import (
    allow_future_option,
    config_argument,
    json_option,
    month_option,
    retrain_option,
    urbanlens,
)

_REFUSED_EXIT_STATUS = 3
_LATEST = "latest"

_streets_option = click.option(
    "--streets", metavar="FILE", help="Centre lines of the drivable streets."
)
_boundary_option = click.option("--boundary", metavar="FILE", help="The town's outline.")
_id_option = click.option("--id", metavar="COLUMN", help="The buildings' ids.")
_crs_option = click.option(
    "--crs", metavar="CRS", help="The buildings' CRS, if theirs is missing or wrong."
)
_layer_option = click.option(
    "--layer", metavar="NAME", help="The buildings' layer, if there are several."
)


@urbanlens.command("demo")
@click.argument("directory", metavar="[DIR]", default="demo")
def run_demo(directory: str) -> None:
    """Generate a synthetic town, and run the pipeline on it."""
    config = api.demo(directory)
    click.echo(f"{config} describes a synthetic town: its scores say nothing about real ones.")
    _run_and_print_status(str(config))
    display.print_next_steps(config)


@urbanlens.command("init")
@click.argument("directory", metavar="[DIR]", default=".")
@click.option("--buildings", metavar="FILE", help="Building footprints.")
@click.option("--osm", metavar="FILE", help="An OpenStreetMap extract, for buildings and streets.")
@_streets_option
@_boundary_option
@click.option("--height", metavar="COLUMN", help="Known heights. Common names are detected.")
@click.option("--levels", metavar="COLUMN", help="Known numbers of storeys.")
@_id_option
@_crs_option
@_layer_option
def create_config(directory: str, **options: Any) -> None:
    """Write a commented config for your files."""
    display.print_new_config(api.init(directory, **options))


@urbanlens.command("validate")
@config_argument
@json_option
def validate_sources(config: str, as_json: bool) -> None:
    """Read and check all sources, and publish nothing."""
    validation = api.validate(config)
    if as_json:
        click.echo(validation.model_dump_json(indent=2))
    else:
        click.echo(display.format_validation(validation))
    if validation.errors:
        raise api.InputError("\n".join(validation.errors))


@urbanlens.command("run")
@config_argument
@month_option
@allow_future_option
@retrain_option
@click.option("--json-logs", is_flag=True, help="Print a line of JSON for each event.")
def run_pipeline(config: str, **options: Any) -> None:
    """Run the pipeline on this machine."""
    _run_and_print_status(config, **options)


@urbanlens.command("export")
@click.argument("model")
@config_argument
@click.option(
    "-o", "--output", metavar="FILE", required=True, help=".parquet, .gpkg, .geojson or .csv"
)
@click.option("--month", metavar="YYYY-MM", help="Export an earlier month's release.")
@click.option(
    "--candidate",
    metavar="[VERSION]",
    is_flag=False,
    flag_value=_LATEST,
    help="Export a challenger's estimates, released or not.  [default: the latest]",
)
def export_predictions(
    model: str, config: str, output: str, month: str | None, candidate: str | None
) -> None:
    """Write the current predictions of MODEL to a file.

    MODEL is a model of the config, or one of its other exports, such as energy-zones.
    """
    if candidate and candidate != _LATEST and Path(candidate).exists():
        # In `--candidate CONFIG`, click parses the config as the option's value.
        config = candidate
        candidate = _LATEST
    version: str | bool = True if candidate == _LATEST else candidate or False
    row_count = api.export(model, config, output=output, month=month, candidate=version)
    note = ", NOT released" if candidate else ""
    click.echo(f"{output}: {row_count:,} rows{note}")


@urbanlens.command("experiment")
@click.argument("name")
@config_argument
@month_option
def run_experiment(name: str, config: str, month: str | None) -> None:
    """Run one of the papers' experiments.

    NAME starts with its model's, as in height-models. An unknown name lists them all.
    """
    results = api.experiment(name, config, month=month, progress=progress.ProgressPrinter())
    click.echo(f"\n{display.format_experiment_results(results)}")


@urbanlens.command("features")
@click.argument("buildings")
@_streets_option
@_boundary_option
@_id_option
@_crs_option
@_layer_option
@click.option("-o", "--output", metavar="FILE", required=True, help="A .parquet file.")
def compute_features(
    buildings: str, streets: str | None, boundary: str | None, output: str, **options: Any
) -> None:
    """Compute the urban-form features alone: a row per building, in input order."""
    from urbanlens.config import BuildingSource

    if not buildings:
        raise click.BadParameter("name a file.", param_hint="BUILDINGS")
    with progress.show_spinner("measuring"):
        source = BuildingSource(path=buildings, **options)
        table = api.write_features(source, streets or None, boundary or None, output=output)
    unusable_count = table["area"].isna().sum()
    summary = f"{output}: {len(table):,} rows"
    if unusable_count:
        summary += f"; {unusable_count:,} have no usable footprint, and so no features"
    click.echo(summary)


@urbanlens.command("fetch-photos")
@config_argument
@click.option("--region", metavar="NAME", help="Needed if there are several.")
@click.option(
    "--spacing",
    type=click.FloatRange(1, 1000),
    default=50,
    show_default=True,
    help="Metres between photos.",
)
def fetch_photos(config: str, **options: Any) -> None:
    """Fill a region's table of photos from Mapillary. It needs MAPILLARY_TOKEN."""
    with progress.show_spinner("searching"):
        table = api.fetch_photos(config, progress=progress.show_transient_line, **options)
    click.echo(f"{len(table):,} photos, by Mapillary's contributors under CC BY-SA 4.0.")


@urbanlens.command("serve")
@config_argument
@click.option("--host", default="127.0.0.1", show_default=True, help="Others need API keys.")
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True)
def serve_release(config: str, host: str, port: int) -> None:
    """Serve the current release over HTTP."""
    if api.status(config).release is None:
        click.echo("Nothing has been released yet. Until a run does, requests get 503.", err=True)
    with suppress(KeyboardInterrupt):
        api.serve(config, host=host, port=port)


def _run_and_print_status(config: str, json_logs: bool = False, **options: Any) -> None:
    callback = progress.print_json_line if json_logs else progress.ProgressPrinter()
    status = api.run(config, progress=callback, **options)
    click.echo(status.model_dump_json() if json_logs else f"\n{display.format_status(status)}")
    if status.last_run and status.last_run.status == "refused":
        raise click.exceptions.Exit(_REFUSED_EXIT_STATUS)
