"""The commands that deploy the pipeline to a Kubeflow cluster."""

from typing import Any

import click

from urbanlens import api
from urbanlens.cli.options import (
    allow_future_option,
    config_argument,
    month_option,
    retrain_option,
    urbanlens,
)
from urbanlens.cli.outputs import PIPELINE_MARKER, validate_default_output


def _print_secret_keys(config: str) -> None:
    secret_keys = api.list_secret_keys(config)
    if not secret_keys:
        return
    lines = ["The pipeline contains no secret. Create these keys; `urbanlens doctor` checks them:"]
    for entry in secret_keys:
        lines.append(f"  Secret {entry.secret}, key {entry.key}: {entry.description}")
    click.echo("\n".join(lines), err=True)


@urbanlens.command("compile")
@config_argument
@click.option("-o", "--output", metavar="FILE", default="pipeline.yaml", show_default=True)
def compile_pipeline(config: str, output: str) -> None:
    """Write the pipeline for a cluster, with the config in it."""
    validate_default_output(output, PIPELINE_MARKER)
    api.compile(config, output=output)
    click.echo(output)
    _print_secret_keys(config)


@urbanlens.command("submit")
@config_argument
@month_option
@allow_future_option
@retrain_option
def submit_run(config: str, **options: Any) -> None:
    """Start a run on the cluster."""
    click.echo(f"Run {api.submit(config, **options)} has been submitted.")
    _print_secret_keys(config)


@urbanlens.command("schedule")
@config_argument
@click.option("--cron", metavar="EXPR", help='In UTC.  [default: "0 3 1 * *"]')
def schedule_runs(config: str, cron: str | None) -> None:
    """Create or replace the recurring run on the cluster."""
    next_times = api.schedule(config, cron=cron)
    click.echo("Scheduled. The next runs are:")
    click.echo("\n".join(f"  {time:%a %Y-%m-%d %H:%M} UTC" for time in next_times))
    _print_secret_keys(config)


@urbanlens.command("doctor")
@config_argument
def diagnose_cluster(config: str) -> None:
    """Check that the cluster has what the pipeline needs."""
    diagnoses = api.doctor(config)
    for diagnosis in diagnoses:
        if diagnosis.passed:
            mark = click.style("ok    ", fg="green")
        else:
            mark = click.style("FAILED", fg="red")
        click.echo(f"{mark} {diagnosis.check}: {diagnosis.detail}")
    if not all(diagnosis.passed for diagnosis in diagnoses):
        raise click.exceptions.Exit(1)


@urbanlens.command("upload")
@config_argument
def upload_files(config: str) -> None:
    """Copy the config's local files and its backbones' weights to the cluster's volume."""
    click.echo(f"{api.upload(config):,} files are on the volume.")
