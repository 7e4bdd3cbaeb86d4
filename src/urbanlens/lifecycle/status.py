"""Report the release in service, the latest verdicts and the last run."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from urbanlens import months
from urbanlens.errors import DamagedFileError
from urbanlens.lifecycle.dependencies import list_release_dependencies
from urbanlens.lifecycle.model_status import ModelStatus, get_model_statuses
from urbanlens.workspace import releases
from urbanlens.workspace.checksums import find_damaged_file
from urbanlens.workspace.journal import POINTER_FILE, is_pointer_lost, read_pointer
from urbanlens.workspace.records import Drift, Release, SourceDate
from urbanlens.workspace.runs import RunRecord, RunResult, list_runs
from urbanlens.workspace.store import Workspace

_RunState = RunResult | Literal["running", "unfinished"]


class RunStatus(BaseModel):
    """The state of a run, and the paths of its report and log."""

    id: str
    month: str | None
    status: _RunState
    error: str | None
    refusals: dict[str, list[str]]
    training: dict[str, str]
    """By model, why it was trained or was not."""
    report: str | None
    log: str


class SourceStatus(SourceDate):
    """The age of a source, and whether it exceeds `max_age_days`."""

    age_days: int
    stale: bool


class Status(BaseModel):
    """The result of `urbanlens status`."""

    release: str | None
    month: str | None
    held: bool
    models: dict[str, ModelStatus]
    data: list[SourceStatus]
    drift: list[Drift]
    last_run: RunStatus | None
    damaged: list[str] = []
    """Files of the release in service that are missing or have the wrong size, and a lost pointer.
    Paths are relative to the workspace."""
    skipped: list[str] = []
    """Other damaged record files, which were skipped."""


def get_status(
    workspace: Workspace, configured_targets: list[str], last_run: RunRecord | None = None
) -> Status:
    """Read the status of a workspace. Damaged records are listed in the result, and raise no error.

    Args:
        workspace: The open workspace.
        configured_targets: The target names in the config. They are reported even if they are not
            released.
        last_run: The run to report. By default, the newest.

    Returns:
        The status.
    """
    runs = list_runs(workspace)
    last_run = last_run or next(iter(runs), None)
    status = Status(
        release=None,
        month=None,
        held=False,
        models={},
        data=[],
        drift=[],
        last_run=get_run_status(last_run) if last_run else None,
    )
    damaged_paths = {workspace.root / POINTER_FILE} if is_pointer_lost(workspace) else set()
    try:
        pointer = read_pointer(workspace)
        status.release = pointer.release
        status.held = pointer.held
        release = releases.load_current(workspace)
        if release:
            status.month = release.month
            status.data = list_source_ages(release)
            status.drift = release.drift
            for artifact in list_release_dependencies(workspace, release):
                directory = workspace.get_directory(*artifact)
                if path := find_damaged_file(directory, read_content=False):
                    damaged_paths.add(path)
        status.models = get_model_statuses(workspace, runs, configured_targets, release)
    except DamagedFileError:
        damaged_paths |= workspace.skipped_files
    status.damaged = _format_paths(workspace, damaged_paths)
    status.skipped = _format_paths(workspace, workspace.skipped_files - damaged_paths)
    return status


def _format_paths(workspace: Workspace, paths: set[Path]) -> list[str]:
    return sorted(str(path.relative_to(workspace.root)) for path in paths)


def list_source_ages(release: Release) -> list[SourceStatus]:
    """Return the age of each source of `release`, at the reference date of its month."""
    reference_date = months.get_reference_date(release.month)
    statuses = []
    for source in release.data:
        age_days = (reference_date - source.since).days
        is_stale = source.max_age_days is not None and age_days > source.max_age_days
        statuses.append(SourceStatus(**dict(source), age_days=age_days, stale=is_stale))
    return statuses


def get_run_status(run: RunRecord) -> RunStatus:
    """Summarise the records of `run`."""
    plan = run.plan
    outcome = run.outcome
    pending_state: _RunState = "running" if outcome is None and run.is_running else "unfinished"
    return RunStatus(
        id=run.id,
        month=plan.month if plan else None,
        status=outcome.status if outcome else pending_state,
        error=outcome.error if outcome else None,
        refusals=outcome.refusals if outcome else {},
        training={step.subject: step.summary for step in run.list_steps("decide")},
        report=str(run.report) if run.report.exists() else None,
        log=str(run.log),
    )
