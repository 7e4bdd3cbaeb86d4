"""The commands that inspect and manage a workspace, on this machine or on a cluster."""

from typing import Any

import click

from urbanlens import api
from urbanlens.cli import display, progress
from urbanlens.cli.console import add_cluster_option
from urbanlens.cli.options import config_argument, json_option, urbanlens

_reason_option = click.option(
    "--reason", metavar="TEXT", default="", help="The reason, for the journal."
)


@urbanlens.command("status")
@config_argument
@json_option
@add_cluster_option
def show_status(config: str, as_json: bool) -> str:
    """Show the current release, the gate's verdicts, drift, and the last run."""
    status = api.status(config)
    return status.model_dump_json(indent=2) if as_json else display.format_status(status)


@urbanlens.command("rollback")
@config_argument
@click.option("--to", metavar="RELEASE", help="[default: the previous one]")
@_reason_option
@add_cluster_option
def roll_back(config: str, **options: Any) -> str:
    """Go back to an earlier release, and hold it until `resume`."""
    return f"{api.rollback(config, **options)} is in service, and held until `urbanlens resume`."


@urbanlens.command("resume")
@config_argument
@_reason_option
@add_cluster_option
def resume_releases(config: str, reason: str) -> str:
    """Lift the hold of a rollback."""
    return f"The next run may release, and builds on {api.resume(config, reason=reason)}."


@urbanlens.command("accept")
@click.argument("run")
@config_argument
@click.option("--reason", metavar="TEXT", required=True, help="Why the change is real.")
@add_cluster_option
def accept_changes(run: str, config: str, reason: str) -> str:
    """Accept the changes that stopped a RUN, and release its month."""
    if release := api.accept(run, config, reason=reason, progress=progress.ProgressPrinter()):
        return f"{release} is in service."
    return f"The changes of run {run} are accepted. `urbanlens submit` trains and releases them."


@urbanlens.command("prune")
@config_argument
@click.option(
    "--keep", type=click.IntRange(1), default=12, show_default=True, help="Releases to keep."
)
@click.option("--dry-run", is_flag=True, help="Only report what would be removed.")
@add_cluster_option
def prune_workspace(config: str, keep: int, dry_run: bool) -> str:
    """Remove the data that no kept release needs."""
    result = api.prune(config, keep=keep, dry_run=dry_run)
    if result.waiting_for:
        return f"Nothing was removed, since run {result.waiting_for} is under way."
    counts = ", ".join(f"{count:,} {kind}" for kind, count in result.removed.items()) or "nothing"
    verb = "Would remove" if dry_run else "Removed"
    summary = f"{verb} {counts}: {result.size / 1e6:,.1f} MB"
    if error := result.online_store_error:
        summary += f"\nThe online store was not compacted, and the next prune tries again: {error}"
    return summary


@urbanlens.command("card")
@click.argument("model")
@config_argument
@add_cluster_option
def show_model_card(model: str, config: str) -> str:
    """Print as JSON the inputs, settings, code and scores of a MODEL or a version."""
    return api.card(model, config).model_dump_json(indent=2)


@urbanlens.command("history")
@config_argument
@click.option("-o", "--output", metavar="FILE", default="history.html", show_default=True)
@add_cluster_option
def render_history(config: str) -> str:
    """Write a page of runs, scores, verdicts and drift over the months."""
    return api.history(config)


@urbanlens.command("report")
@config_argument
@click.option("--run", metavar="RUN", help="[default: the last]")
@click.option("-o", "--output", metavar="FILE", default="report.html", show_default=True)
@add_cluster_option
def read_report(config: str, run: str | None) -> str:
    """Copy a run's report."""
    return api.report(config, run=run)


@urbanlens.command("metrics")
@config_argument
@add_cluster_option
def show_metrics(config: str) -> str:
    """Print the pipeline's Prometheus metrics, as the service does at /metrics."""
    return api.metrics(config)
