"""The records of a run: its plan, the result of each step, and its outcome."""

import fcntl
import secrets
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import BaseModel
from pydantic_core import to_json

from urbanlens.config import Config
from urbanlens.modeling.spec import list_model_specs
from urbanlens.workspace.files import write_record
from urbanlens.workspace.layout import is_run_directory
from urbanlens.workspace.records import Snapshot
from urbanlens.workspace.store import Artifact, Workspace, compute_key

RetrainPolicy = Literal["auto", "always", "never"]
RunResult = Literal["succeeded", "refused", "stopped", "held", "failed"]
"""`refused`: the gate left a region with no model. `stopped`: too much changed since last month.
`held`: a rollback kept the run's release out of service."""

_INACTIVITY_TIMEOUT = timedelta(days=2)


class Plan(BaseModel):
    """The config, month and parent release that the plan step fixes for a run."""

    config: Config
    month: str
    retrain: RetrainPolicy
    parent: str | None
    """The release that was in service when the run began."""
    replay: str | None = None
    """The id of the stored release to replay, if the requested month is an earlier one."""
    allow_future: bool = False
    damaged: list[Artifact] = []
    """The artifacts of the parent release that failed verification when the run began."""


class Change(BaseModel):
    """A difference from the release in service that is too large to release without `accept`."""

    message: str
    region: str | None = None
    target: str | None = None
    """None if the change concerns all targets of the region."""


class Stop(BaseModel):
    """The changes of input that stopped a run before training."""

    changes: list[Change]
    inputs: dict[str, Snapshot]
    """The regions that the run ingested, by target."""


class Acceptance(BaseModel):
    """An operator's decision that the changes of a `Stop` are real."""

    reason: str
    time: datetime


class StepRecord(BaseModel):
    """The progress and the result of one step of a run."""

    run: str = ""
    step: str
    subject: str = ""
    """The region or the model that the step processes."""
    started: datetime
    seconds: float | None = None
    """The duration; None until the step ends."""
    summary: str = ""
    made: dict[str, str] = {}
    """The keys of the artifacts that the step created or reused, by output name."""
    unserved: dict[str, list[str]] = {}
    """By target, the regions for which the predict step had no model."""
    error: str | None = None
    bad_input: bool = False

    def format_log_line(self) -> str:
        """Format the step's state as one line of JSON, for a log collector."""
        if self.error:
            event = "failed"
        elif self.seconds is None:
            event = "running"
        else:
            event = "done"
        level = "error" if self.error else "info"
        fields = self.model_dump(exclude={"made", "unserved", "started", "bad_input"})
        line = {"time": datetime.now(UTC), "level": level, "event": event, **fields}
        return to_json(line).decode()


class Score(BaseModel):
    """A target's model in service, with its score at the gate."""

    version: str
    metric: str
    value: float


class Outcome(BaseModel):
    """The result of a run."""

    status: RunResult
    finished: datetime
    release: str | None = None
    error: str | None = None
    bad_input: bool = False
    refusals: dict[str, list[str]] = {}
    """By target, why the gate refused this run's challenger."""
    scores: dict[str, Score] = {}


class RunRecord:
    """The directory of a run.

    Each step writes a separate file, so steps on different machines never write to the same one.

    Args:
        workspace: The open workspace.
        run_id: The id of the run.
    """

    def __init__(self, workspace: Workspace, run_id: str) -> None:
        self.workspace = workspace
        self.id = run_id
        self.directory = workspace.root / "runs" / run_id
        self.log = self.directory / "runner.log"
        self.report = self.directory / "report.html"
        self.process_lock = FileLock(self.directory / "attended.lock")
        """The lock that the launching process holds during a local run."""
        # Progress is polled many times a second, and a step that has ended does not change.
        self._finished_steps: dict[Path, StepRecord] = {}

    @property
    def plan(self) -> Plan | None:
        """The plan, or None if it is missing or damaged."""
        return self.workspace.read_optional_record(self.directory / "plan.json", Plan)

    @property
    def outcome(self) -> Outcome | None:
        """The outcome, or None if it is missing or damaged."""
        return self.workspace.read_optional_record(self.directory / "outcome.json", Outcome)

    @property
    def stop(self) -> Stop | None:
        """The input changes that stopped the run, or None."""
        return self.workspace.read_optional_record(self.directory / "stop.json", Stop)

    @property
    def acceptance(self) -> Acceptance | None:
        """The operator's acceptance of `stop`, or None."""
        return self.workspace.read_optional_record(self.directory / "acceptance.json", Acceptance)

    @property
    def has_ended(self) -> bool:
        """Whether the run wrote an outcome, even one that has since been damaged."""
        return (self.directory / "outcome.json").exists()

    @property
    def is_experiment(self) -> bool:
        """Whether the run's id starts with the name of an experiment."""
        return any(
            self.id.startswith(name) for spec in list_model_specs() for name in spec.experiments
        )

    @property
    def is_running(self) -> bool:
        """Whether the run is in progress.

        On a cluster no process holds the lock, so a run without an outcome counts as running until
        it has written nothing for two days.
        """
        if self.has_ended:
            return False
        if Path(self.process_lock.lock_file).exists():
            return _is_locked(Path(self.process_lock.lock_file))
        last_modified = max(
            path.stat().st_mtime for path in [self.directory, *self.directory.glob("steps")]
        )
        return datetime.now(UTC) - datetime.fromtimestamp(last_modified, UTC) < _INACTIVITY_TIMEOUT

    @property
    def started(self) -> datetime:
        """The start of the first step, or else the modification time of the directory."""
        if steps := self.list_steps("plan") or self.list_steps():
            return steps[0].started
        return datetime.fromtimestamp(self.directory.stat().st_mtime, UTC)

    def list_steps(self, name: str | None = None) -> list[StepRecord]:
        """Return the undamaged records of the step `name`, or of all steps, by start time."""
        steps = []
        for path in self.directory.glob(f"steps/{name or '*'}-*.json"):
            step = self._finished_steps.get(path) or self.workspace.read_optional_record(
                path, StepRecord
            )
            if step:
                steps.append(step)
                if step.seconds is not None:
                    self._finished_steps[path] = step
        return sorted(steps, key=lambda step: step.started)

    def get_outputs(self, step: str, output_name: str) -> dict[str, str]:
        """Return one output of a step, by subject, for the subjects that have it.

        Args:
            step: The name of the step, such as `train`.
            output_name: A key of `StepRecord.made`, such as `model`.
        """
        records = self.list_steps(step)
        return {
            record.subject: record.made[output_name]
            for record in records
            if output_name in record.made
        }

    def write(self, record: Plan | StepRecord | Outcome | Stop | Acceptance) -> None:
        """Atomically write `record` to the file for its type, or for its step and subject."""
        if isinstance(record, StepRecord):
            name = f"steps/{record.step}-{compute_key(record.subject)[:8]}"
        else:
            name = type(record).__name__.lower()
        write_record(self.directory / f"{name}.json", record)


def _is_locked(path: Path) -> bool:
    """Test a `FileLock` without writing, since the workspace may be mounted read-only."""
    with path.open("rb") as stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def generate_run_id() -> str:
    """Generate a unique run id. Ids sort by creation time."""
    now = datetime.now(UTC)
    return f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03}{secrets.token_hex(2)}"


def list_runs(workspace: Workspace, experiments: bool = False) -> list[RunRecord]:
    """Return the runs of a workspace, newest first.

    Args:
        workspace: The open workspace.
        experiments: Whether to include the runs of experiments.
    """
    directories = filter(is_run_directory, workspace.root.glob("runs/*/"))
    runs = [RunRecord(workspace, directory.name) for directory in directories]
    if not experiments:
        runs = [run for run in runs if not run.is_experiment]
    return sorted(runs, key=lambda run: run.started, reverse=True)
