"""Render the report of a run or an experiment as a self-contained HTML page."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from jinja2 import ChoiceLoader, Environment, PackageLoader, PrefixLoader, StrictUndefined, Template

from urbanlens.lifecycle.status import list_source_ages
from urbanlens.modeling.spec import list_model_specs
from urbanlens.workspace import releases
from urbanlens.workspace.records import Release
from urbanlens.workspace.runs import RunRecord

if TYPE_CHECKING:
    import pandas as pd

    from urbanlens.reports.sections import ReportSection


@dataclass(frozen=True)
class ExperimentReport:
    """The results of an experiment."""

    title: str
    summary: str
    """The main result in one line, for the step's record."""
    method: str
    """A paragraph that describes the experiment."""
    table: pd.DataFrame
    """The main table of results."""
    figures: dict[str, str]
    """PNG data URLs, by caption."""
    extra_tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """Further tables, by title."""


def render_run_report(run: RunRecord) -> str:
    """Render the HTML report of `run`. That of a failed run shows the steps that finished."""
    workspace = run.workspace
    outcome = run.outcome
    release = None
    if outcome and outcome.release:
        release = releases.load_release(workspace, outcome.release)
    sources = [
        (step.subject, role, key, workspace.read_source(key).summary)
        for step in sorted(run.list_steps("ingest"), key=lambda step: step.subject)
        for role, key in step.made.items()
    ]
    return _render_page(
        "report",
        run,
        outcome=outcome,
        release=release,
        ages=list_source_ages(release) if release else [],
        sections=_build_sections(run, release),
        sources=sources,
        steps=[step for step in run.list_steps() if step.seconds is not None],
    )


def render_experiment_report(run: RunRecord, report: ExperimentReport) -> str:
    """Render the report of an experiment.

    Args:
        run: The run that executed the experiment.
        report: The experiment's results.

    Returns:
        The HTML page.
    """
    return _render_page("experiment", run, report=report, extra_tables=report.extra_tables)


def load_template(name: str) -> Template:
    """Load the template `NAME.html.jinja`, which can include a model's as `MODEL/FILE`."""
    model_loaders = {
        spec.name: PackageLoader(spec.report_context.rpartition(".")[0], ".")
        for spec in list_model_specs()
        if spec.report_context
    }
    core_loader = PackageLoader("urbanlens.reports", "templates")
    environment = Environment(
        loader=ChoiceLoader([core_loader, PrefixLoader(model_loaders)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["count"] = "{:,.0f}".format
    return environment.get_template(f"{name}.html.jinja")


def is_synthetic(run: RunRecord) -> bool:
    """Return whether any region of `run` has synthetic data."""
    plan = run.plan
    return plan is not None and any(region.synthetic for region in plan.config.regions.values())


def _build_sections(run: RunRecord, release: Release | None) -> list[ReportSection]:
    """Build a section for each target that is in the release, or that the run evaluated."""
    released_targets = release.targets if release else {}
    evaluation_keys = {name: target.evaluation for name, target in released_targets.items()}
    for step in run.list_steps("evaluate"):
        evaluation_keys |= step.made
    if not evaluation_keys:
        return []
    # Imported here, so that a run that fails early does not load matplotlib and geopandas.
    from urbanlens.reports.sections import ReportSection

    return [
        ReportSection(
            workspace=run.workspace,
            name=name,
            evaluation=run.workspace.read_evaluation(key),
            release=release if name in released_targets else None,
        )
        for name, key in evaluation_keys.items()
    ]


def _render_page(template_name: str, run: RunRecord, **context: object) -> str:
    template = load_template(template_name)
    return template.render(run=run.id, plan=run.plan, synthetic=is_synthetic(run), **context)
