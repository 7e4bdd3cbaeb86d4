"""Build the status of each model from its released targets and its latest verdicts."""

from contextlib import suppress
from statistics import fmean, mode
from typing import get_args

from pydantic import BaseModel

from urbanlens.config import get_model_name
from urbanlens.errors import DamagedFileError
from urbanlens.evaluation.verdict import RegionVerdict, Validation, combine_metrics
from urbanlens.workspace.records import EvaluationRecord, Release, Target
from urbanlens.workspace.runs import RunRecord
from urbanlens.workspace.store import Workspace


class GateStatus(BaseModel):
    """The latest verdict, which may be on a challenger that never went into service."""

    passed: bool | None = None
    reasons: list[str] = []
    challenger: str | None = None
    metrics: dict[str, float] = {}


class RegionStatus(BaseModel):
    """The status of a model in one region.

    `passed`, `reasons` and `threshold` describe the latest verdict. `validation` and `metrics`
    describe the version in service, or the refused challenger if there is none.
    """

    passed: bool
    released: bool
    version: str | None
    validation: Validation
    reasons: list[str]
    threshold: float | None
    metrics: dict[str, float]


class ModelStatus(BaseModel):
    """The status of a model, or of one of its outcomes."""

    version: str | None
    gate: GateStatus
    metrics: dict[str, float]
    """The metrics of the version in service, or of the refused challenger if there is none."""
    predictions: int
    stale_since: str | None
    regions: dict[str, RegionStatus] = {}
    outcomes: dict[str, "ModelStatus"] = {}
    """The status of each outcome, if the model has outcomes. The other fields then aggregate
    them."""


def get_model_statuses(
    workspace: Workspace,
    runs: list[RunRecord],
    configured_targets: list[str],
    release: Release | None,
) -> dict[str, ModelStatus]:
    """Build the status of every configured or released model.

    Args:
        workspace: The open workspace.
        runs: The runs, newest first, in which to search for the latest verdicts.
        configured_targets: The target names in the config.
        release: The release in service, or None.

    Returns:
        The statuses by model name. The targets of a model with outcomes are aggregated.
    """
    targets = release.targets if release else {}
    names = dict.fromkeys([*configured_targets, *targets])
    target_statuses = {
        name: _get_target_status(workspace, runs, name, targets.get(name)) for name in names
    }
    models = {}
    for model in dict.fromkeys(map(get_model_name, names)):
        outcomes = {
            name.removeprefix(f"{model}."): status
            for name, status in target_statuses.items()
            if name.startswith(f"{model}.")
        }
        models[model] = _aggregate_outcomes(outcomes) if outcomes else target_statuses[model]
    return models


def get_served_metrics(workspace: Workspace, target: Target) -> dict[str, float]:
    """Return the metrics of a target over the regions in which it is released.

    Args:
        workspace: The open workspace.
        target: The release's entry for the target.
    """
    verdict = workspace.read_evaluation(target.evaluation).verdict
    regions = workspace.get_region_verdicts(target)
    return verdict.metrics if regions == verdict.regions else combine_metrics(regions.values())


def _get_region_statuses(
    workspace: Workspace, latest: dict[str, RegionVerdict], target: Target | None
) -> dict[str, RegionStatus]:
    served = workspace.get_region_verdicts(target) if target else {}
    statuses = {}
    for name, verdict in (served | latest).items():
        described = served.get(name, verdict)
        statuses[name] = RegionStatus(
            passed=verdict.passed,
            released=name in served,
            version=target.regions[name].model if target and name in served else None,
            validation=described.validation,
            reasons=verdict.reasons,
            threshold=verdict.threshold,
            metrics=described.metrics,
        )
    if target:
        # A target from before per-region verdicts also lists regions that have no rows for it.
        for region in target.snapshot.regions:
            if not workspace.read_buildings(region.buildings).has_rows_for(target.name):
                del statuses[region.region]
    return dict(sorted(statuses.items()))


def _find_latest_evaluation(
    workspace: Workspace, runs: list[RunRecord], name: str, target: Target | None
) -> EvaluationRecord | None:
    for run in runs:
        key = run.get_outputs("evaluate", name).get(get_model_name(name))
        if key and workspace.exists("evaluations", key):
            with suppress(DamagedFileError):
                return workspace.read_evaluation(key)
    return workspace.read_evaluation(target.evaluation) if target else None


def _get_target_status(
    workspace: Workspace, runs: list[RunRecord], name: str, target: Target | None
) -> ModelStatus:
    gate = GateStatus()
    latest_regions = {}
    if latest := _find_latest_evaluation(workspace, runs, name, target):
        verdict = latest.verdict
        latest_regions = verdict.regions
        gate = GateStatus(
            passed=verdict.passed,
            reasons=verdict.reasons,
            challenger=latest.model,
            metrics=verdict.metrics,
        )
    return ModelStatus(
        version=target.model if target else None,
        gate=gate,
        metrics=get_served_metrics(workspace, target) if target else gate.metrics,
        predictions=target.rows if target else 0,
        stale_since=target.stale_since if target else None,
        regions=_get_region_statuses(workspace, latest_regions, target),
    )


def _aggregate_outcomes(outcomes: dict[str, ModelStatus]) -> ModelStatus:
    """Take the modal version and the mean metrics in service. The gate passes only if all pass."""
    served = [status for status in outcomes.values() if status.version]
    gates = {
        name: status.gate for name, status in outcomes.items() if status.gate.passed is not None
    }
    passed = all(gate.passed for gate in gates.values()) if gates else None
    return ModelStatus(
        version=mode(status.version for status in served) if served else None,
        gate=GateStatus(
            passed=passed,
            reasons=[
                f"{name}: {reason}"
                for name, gate in gates.items()
                if gate.passed == passed
                for reason in gate.reasons
            ],
            challenger=next((gate.challenger for gate in gates.values()), None),
            metrics=_average_metrics([gate.metrics for gate in gates.values()]),
        ),
        metrics=_average_metrics([status.metrics for status in served or outcomes.values()]),
        predictions=sum(status.predictions for status in served),
        stale_since=min(filter(None, (status.stale_since for status in served)), default=None),
        regions={
            region: _aggregate_region(region, outcomes)
            for status in outcomes.values()
            for region in status.regions
        },
        outcomes=outcomes,
    )


def _aggregate_region(region: str, outcomes: dict[str, ModelStatus]) -> RegionStatus:
    """Aggregate a region, which has passed or is released only if that holds for every outcome."""
    statuses = {
        name: outcome.regions[region]
        for name, outcome in outcomes.items()
        if region in outcome.regions
    }
    released = [status for status in statuses.values() if status.released]
    described = released or list(statuses.values())
    passed = all(status.passed for status in statuses.values())
    thresholds = {status.threshold for status in statuses.values()}
    return RegionStatus(
        passed=passed,
        released=len(released) == len(statuses),
        version=mode(status.version for status in described),
        validation=max((status.validation for status in described), key=get_args(Validation).index),
        reasons=[
            f"{name}: {reason}"
            for name, status in statuses.items()
            if status.passed == passed
            for reason in status.reasons
        ],
        threshold=thresholds.pop() if len(thresholds) == 1 else None,
        metrics=_average_metrics([status.metrics for status in described]),
    )


def _average_metrics(scores: list[dict[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for metrics in scores for name in metrics)
    return {name: fmean(metrics[name] for metrics in scores if name in metrics) for name in names}
