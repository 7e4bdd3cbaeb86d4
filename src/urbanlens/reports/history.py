"""Render the history page: runs, scores, verdicts and drift by month."""

from collections import defaultdict

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from urbanlens.lifecycle.model_cards import build_model_card
from urbanlens.lifecycle.status import get_run_status
from urbanlens.reports.figures import encode_figure
from urbanlens.reports.page import is_synthetic, load_template
from urbanlens.workspace import releases
from urbanlens.workspace.journal import read_journal, read_pointer
from urbanlens.workspace.runs import RunRecord, list_runs
from urbanlens.workspace.store import Workspace

_MAX_RUNS = 240

_MonthlySeries = dict[str, dict[str, float]]
"""Values by the name of the series, and then by month."""


def render_history(workspace: Workspace) -> str:
    """Render the history of `workspace` as a self-contained HTML page."""
    runs = list_runs(workspace)[:_MAX_RUNS]
    scores = _collect_scores(runs)
    release = releases.load_current(workspace)
    targets = release.targets.values() if release else ()
    versions = dict.fromkeys(version for target in targets for version in target.group_by_model())
    return load_template("history").render(
        run=None,
        synthetic=bool(runs) and is_synthetic(runs[0]),
        pointer=read_pointer(workspace),
        chart=_plot_history(scores, _collect_max_drift(workspace)) if scores else None,
        runs=[(run, get_run_status(run), run.outcome) for run in runs],
        journal=read_journal(workspace)[::-1],
        cards=[build_model_card(workspace, version) for version in versions],
    )


def _collect_scores(runs: list[RunRecord]) -> _MonthlySeries:
    """Return each target's score in the latest run of each month. `runs` is newest first."""
    scores: _MonthlySeries = defaultdict(dict)
    for run in reversed(runs):
        plan = run.plan
        outcome = run.outcome
        if plan and outcome:
            for target, score in outcome.scores.items():
                scores[f"{target} ({score.metric})"][plan.month] = score.value
    return scores


def _collect_max_drift(workspace: Workspace) -> _MonthlySeries:
    """Return the largest distance of each kind of drift in each month."""
    distances: _MonthlySeries = defaultdict(dict)
    for release in releases.iterate_lineage(workspace):
        for drift in release.drift:
            by_month = distances[drift.of]
            by_month[release.month] = max(drift.distance, by_month.get(release.month, 0))
    return distances


def _plot_history(scores: _MonthlySeries, drift: _MonthlySeries) -> str:
    months = sorted({month for series in (*scores.values(), *drift.values()) for month in series})
    figure = Figure((11, 3.8), layout="constrained")
    score_axes, drift_axes = figure.subplots(1, 2)
    _draw_series(score_axes, "Score at the gate, of the model in service", scores, months)
    _draw_series(drift_axes, "Greatest drift", drift, months)
    return encode_figure(figure)


def _draw_series(axes: Axes, title: str, series: _MonthlySeries, months: list[str]) -> None:
    for name, by_month in series.items():
        positions = sorted(months.index(month) for month in by_month)
        values = [by_month[months[position]] for position in positions]
        label = name.replace("$", r"\$")  # Otherwise matplotlib parses it as mathtext.
        axes.plot(positions, values, marker="o", label=label, clip_on=False)
    tick_step = len(months) // 7 + 1
    axes.set_xticks(range(0, len(months), tick_step), months[::tick_step])
    axes.set_title(title, loc="left")
    axes.set_ylim(0, max(1.3 * axes.get_ylim()[1], 0.3))
    axes.spines[["top", "right"]].set_visible(False)
    if series:
        axes.legend(frameon=False, fontsize=8, ncols=2, loc="upper left")
