"""Expose the pipeline's state, as recorded in the workspace, as Prometheus metrics."""

from collections import defaultdict
from collections.abc import Iterator
from typing import get_args

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from urbanlens.lifecycle.model_status import ModelStatus, RegionStatus
from urbanlens.lifecycle.status import get_status
from urbanlens.workspace.journal import read_journal
from urbanlens.workspace.runs import RunRecord, RunResult, list_runs
from urbanlens.workspace.store import Workspace

_Sample = tuple[str, dict[str, str], float]
"""A metric's name without the prefix, its labels, and its value."""
_LabelPairs = tuple[tuple[str, str], ...]

_SECONDS_PER_DAY = 86_400
METRIC_DESCRIPTIONS = {
    "release_info": "The release in service.",
    "release_held": "Whether a rollback holds the release.",
    "release_damaged_files": "Missing or truncated files of the release, and a lost pointer.",
    "predictions": "Rows in service.",
    "predictions_stale": "Whether the rows are carried forward from an earlier month.",
    "model_score": "The gate score of the model in service.",
    "region_released": "Whether a model serves the region; `validation` is how it was scored.",
    "region_gate_passed": "Whether the latest challenger passed in the region.",
    "region_threshold": "The gate's threshold for the region.",
    "region_score": "The gate score of the model that serves the region.",
    "source_age_seconds": "The time since the source last changed.",
    "source_stale": "Whether the source is older than its max_age.",
    "drift_distance": "The Kolmogorov-Smirnov distance.",
    "drifted": "Whether the distance exceeds max_drift.",
    "last_run_start_timestamp_seconds": "The last run's start, or the workspace's creation.",
    "last_run_unfinished": "Whether the last run has no outcome yet.",
    "last_run_status": "The result of the last run that ended.",
    "last_run_refused": "A target whose challenger was refused in the last run that ended.",
    "last_run_step_seconds": "The duration of each step of the last run that ended.",
}


class _WorkspaceCollector(Collector):
    """Builds the metrics at each scrape. BentoML would persist a `Gauge` between scrapes."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Yield each metric. Samples with equal labels, such as a step's tasks, are summed."""
        samples = [*_list_release_samples(self._workspace), *_list_run_samples(self._workspace)]
        totals: dict[str, dict[_LabelPairs, float]] = defaultdict(lambda: defaultdict(float))
        for name, labels, value in samples:
            totals[name][tuple(labels.items())] += value
        for name, series in totals.items():
            family = GaugeMetricFamily(f"urbanlens_{name}", METRIC_DESCRIPTIONS[name])
            for label_pairs, value in series.items():
                family.add_sample(family.name, dict(label_pairs), value)
            yield family


def render_metrics(workspace: Workspace) -> bytes:
    """Render the metrics of `workspace` in Prometheus's text format."""
    return generate_latest(_WorkspaceCollector(workspace))


def _list_release_samples(workspace: Workspace) -> Iterator[_Sample]:
    plans = (run.plan for run in list_runs(workspace))
    latest_plan = next(filter(None, plans), None)
    status = get_status(workspace, latest_plan.config.models.list_targets() if latest_plan else [])
    yield "release_held", {}, float(status.held)
    yield "release_damaged_files", {}, len(status.damaged)
    if status.release and status.month:
        yield "release_info", {"release": status.release, "month": status.month}, 1
    for model_name, model in status.models.items():
        if not model.outcomes:
            yield from _list_target_samples(model_name, model)
        for outcome_name, outcome in model.outcomes.items():
            yield from _list_target_samples(f"{model_name}.{outcome_name}", outcome)
    for source in status.data:
        labels = {"region": source.region, "source": source.source}
        yield "source_age_seconds", labels, source.age_days * _SECONDS_PER_DAY
        yield "source_stale", labels, float(source.stale)
    for drift in status.drift:
        labels = {"target": drift.target, "region": drift.region, "of": drift.of}
        yield "drift_distance", labels, drift.distance
        yield "drifted", labels, float(drift.drifted)


def _list_target_samples(name: str, target: ModelStatus) -> Iterator[_Sample]:
    labels = {"target": name}
    yield "predictions", labels, target.predictions
    yield "predictions_stale", labels, 1 if target.stale_since else 0
    if target.version:
        for metric, score in target.metrics.items():
            yield "model_score", labels | {"metric": metric}, score
    for region_name, region in target.regions.items():
        yield from _list_region_samples(labels | {"region": region_name}, region)


def _list_region_samples(labels: dict[str, str], region: RegionStatus) -> Iterator[_Sample]:
    yield "region_released", labels | {"validation": region.validation}, float(region.released)
    yield "region_gate_passed", labels, float(region.passed)
    if region.threshold is not None:
        yield "region_threshold", labels, region.threshold
    if region.released:
        for metric, score in region.metrics.items():
            yield "region_score", labels | {"metric": metric}, score


def _list_run_samples(workspace: Workspace) -> Iterator[_Sample]:
    # Replays of earlier months are excluded, since they do not show that the schedule works.
    runs = [run for run in list_runs(workspace) if not (run.plan and run.plan.replay)]
    yield "last_run_unfinished", {}, 1 if runs and not runs[0].has_ended else 0
    if runs or workspace.root.exists():
        start_time = runs[0].started.timestamp() if runs else workspace.root.stat().st_mtime
        yield "last_run_start_timestamp_seconds", {}, start_time
    last_ended_run = next((run for run in runs if run.outcome), None)
    last_result = _get_run_result(workspace, last_ended_run) if last_ended_run else None
    for result in get_args(RunResult):
        yield "last_run_status", {"status": result}, float(result == last_result)
    if last_ended_run and (outcome := last_ended_run.outcome):
        for target in outcome.refusals:
            yield "last_run_refused", {"target": target}, 1
        for step in last_ended_run.list_steps():
            yield "last_run_step_seconds", {"step": step.step}, step.seconds or 0


def _get_run_result(workspace: Workspace, run: RunRecord) -> RunResult | None:
    """Return a run's result. A stopped run that was accepted counts as succeeded."""
    outcome = run.outcome
    if outcome is None:
        return None
    accepted_ids = {entry.run for entry in read_journal(workspace) if entry.action == "accept"}
    return "succeeded" if run.id in accepted_ids else outcome.status
