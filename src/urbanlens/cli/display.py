"""Format the results of commands as text."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from urbanlens.api.validation import ValidationResult
    from urbanlens.lifecycle.model_status import ModelStatus, RegionStatus
    from urbanlens.lifecycle.status import Status
    from urbanlens.steps.experiment import ExperimentResults
    from urbanlens.validation.summary import SourceSummary

_VALIDATION_DESCRIPTIONS = {
    "local": "scored on its own labels",
    "transfer": "scored only on other regions",
    "none": "not scored",
}


def format_status(status: Status) -> str:
    """Format the output of `urbanlens status`."""
    hold_note = ", HELD until `urbanlens resume`" if status.held else ""
    lines = [f"Release   {status.release or 'none'}{hold_note}"]
    for name, model in status.models.items():
        lines += _format_model(name, model)
    if status.data:
        ages = [source.age_days for source in status.data]
        lines.append(f"Data      {min(ages):,} to {max(ages):,} days old")
    lines += _format_warnings(status)
    if run := status.last_run:
        error_note = f": {run.error}" if run.error else ""
        lines.append(f"Last run  {run.id}, {run.status}{error_note}")
        lines.append(f"Report    {run.report}" if run.report else f"Log       {run.log}")
    return "\n".join(lines)


def _format_warnings(status: Status) -> Iterator[str]:
    for source in status.data:
        if source.stale:
            yield (
                f"STALE     {source.source} of {source.region}: {source.age_days:,} days old, "
                f"over its {source.max_age_days:,}"
            )
    for drift in status.drift:
        if drift.drifted:
            column_note = f" in {drift.column}" if drift.column else ""
            yield (
                f"DRIFT     {drift.target}: {drift.of} in {drift.region}, "
                f"by {drift.distance:.2f}{column_note}"
            )
    for path in status.damaged:
        yield f"DAMAGED   {path}: `urbanlens run` rebuilds it"
    for path in status.skipped:
        yield f"Skipped   {path}, which is damaged"


def _format_model(name: str, model: ModelStatus) -> list[str]:
    lines = []
    if model.outcomes:
        for outcome_name, outcome in model.outcomes.items():
            heading, *details = _format_target(name, outcome)
            lines.append(f"{outcome_name}: {heading}")
            lines += [f"  {line}" for line in details]
    else:
        lines += _format_target(name, model)
    if any(not region.passed and region.metrics for region in model.regions.values()):
        lines.append(f"For the refused estimates: urbanlens export {name} --candidate -o FILE")
    return [f"{name:<9} {lines[0]}", *(f"{'':<9} {line}" for line in lines[1:])]


def _format_target(model_name: str, target: ModelStatus) -> Iterator[str]:
    from urbanlens.modeling.spec import get_model_spec

    if target.version is None:
        yield "no model in service"
    else:
        stale_note = f", STALE since {target.stale_since}" if target.stale_since else ""
        yield f"model {target.version}, {target.predictions:,} predictions{stale_note}"
    for region_name, region in target.regions.items():
        yield f"{region_name}: {_format_region(model_name, region, target.version)}"
        if not region.passed:
            refusal = f"the gate REFUSED challenger {target.gate.challenger}:"
            yield f"  {click.style(refusal, fg='red')}"
        # The reasons for a pass are shown only if the model has a single verdict.
        is_only_verdict = len(target.regions) == 1 and not get_model_spec(model_name).has_outcomes
        if not region.passed or is_only_verdict:
            yield from (f"  - {reason}" for reason in region.reasons)


def _format_region(model_name: str, region: RegionStatus, newest_version: str | None) -> str:
    from urbanlens.modeling.spec import get_model_spec

    if not region.released:
        parts = ["NOT released"]
    elif region.version != newest_version:
        parts = [f"released with model {region.version}"]
    else:
        parts = ["released"]
    key, label, template = get_model_spec(model_name).score
    metrics = region.metrics
    if key in metrics:
        details = f"a constant guess: {template.format(metrics[f'constant_{key}'])}"
        if f"{key}_low" in metrics:
            low = template.format(metrics[f"{key}_low"])
            high = template.format(metrics[f"{key}_high"])
            details = f"{low} to {high}; {details}"
        parts.append(f"{label} {template.format(metrics[key])} ({details})")
    parts.append(_VALIDATION_DESCRIPTIONS[region.validation])
    return ", ".join(parts)


def format_validation(result: ValidationResult) -> str:
    """Format the output of `urbanlens validate`."""
    lines = []
    for region, summaries in result.regions.items():
        lines.append(region)
        for role, summary in summaries.items():
            lines += _format_source_summary(role, summary)
    if not result.errors:
        lines.append("All sources are fit to run.")
    return "\n".join(lines)


def _format_source_summary(role: str, summary: SourceSummary) -> list[str]:
    crs_note = f"; measured in {summary.crs}" if summary.crs else ""
    heading = (
        f"  {role:<13} {summary.rows:,} rows: {summary.kept:,} kept, "
        f"{summary.quarantined:,} quarantined{crs_note}"
    )
    counts = {f"quarantined: {reason}": count for reason, count in summary.reasons.items()}
    counts |= {"repaired": summary.repaired, "labelled": summary.labelled}
    counts |= {f"unlabelled: {reason}": count for reason, count in summary.labels_rejected.items()}
    counts |= summary.notes
    return [heading, *(f"  {count:>21,} {label}" for label, count in counts.items() if count)]


def format_experiment_results(results: ExperimentResults) -> str:
    """Format the output of `urbanlens experiment`."""
    table = results.table.to_string(index=False, float_format="{:.3f}".format, na_rep="–")
    return f"{table}\n\nTable     {results.csv}\nReport    {results.report}"


def print_new_config(path: Path) -> None:
    """Print the label column of the config that `init` wrote to `path`, and the next command."""
    from urbanlens.config import Config

    (region,) = Config.load(path).regions.values()
    label_column = region.buildings and (region.buildings.height or region.buildings.levels)
    if label_column:
        click.echo(f"Wrote {path}, which learns from the column {label_column!r}.")
    else:
        click.echo(f'Wrote {path}. Name the known heights in it, as height = "COLUMN".')
    click.echo(f"Next: urbanlens run {shlex.quote(str(path))}")


def print_next_steps(config: Path) -> None:
    """Print example commands for the demo whose config is `config`."""
    path = shlex.quote(str(config))
    click.echo(f"\nNext: urbanlens export height {path} -o heights.gpkg, or urbanlens serve {path}")
