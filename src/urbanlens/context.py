"""The context that a pipeline step runs in, and the recording of its progress and result."""

import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from urbanlens.config import ModelSettings
from urbanlens.errors import InputError, UrbanlensError
from urbanlens.redaction import install_redaction, redact_secrets
from urbanlens.workspace import releases
from urbanlens.workspace.records import Release, Snapshot, Target
from urbanlens.workspace.runs import Plan, RunRecord, StepRecord
from urbanlens.workspace.store import Workspace


@dataclass
class StepContext:
    """The workspace, the run and the record of the step that is executing."""

    workspace: Workspace
    run: RunRecord
    record: StepRecord
    _next_report_time: float = 0

    @cached_property
    def plan(self) -> Plan:
        """The plan of the run, which the plan step has stored."""
        plan = self.run.plan
        assert plan is not None, "the plan step runs first"
        return plan

    @cached_property
    def parent(self) -> Release | None:
        """The release that was in service when the run began."""
        return releases.load_release(self.workspace, self.plan.parent) if self.plan.parent else None

    def get_served_target(self, name: str) -> Target | None:
        """Return the target `name` of the parent release, or None if it has no such target."""
        return self.parent.targets.get(name) if self.parent else None

    def get_settings(self, name: str) -> ModelSettings:
        """Return the settings of the configured model `name`."""
        return self.plan.config.models.get_configured()[name]

    def select_regions(self, name: str, snapshot: Snapshot) -> Snapshot:
        """Return the regions that a model applies to: its `regions` that have rows to estimate.

        Args:
            name: The model name, such as `height`.
            snapshot: The regions, with the keys of their stored tables.

        Raises:
            InputError: None of them has such a row.
        """
        snapshot = snapshot.select(self.get_settings(name).regions or snapshot.names)
        names = {
            region.region
            for region in snapshot.regions
            if self.workspace.read_buildings(region.buildings).has_rows_for(name)
        }
        if not names:
            raise InputError(
                f"models.{name}: there is no row to estimate in {', '.join(snapshot.names)}. It "
                "needs buildings inside the boundary, or zones with photos in them."
            )
        return snapshot.select(names)

    def report_progress(self, message: str) -> None:
        """Set the step's summary to `message`. Calls are throttled to one write per second."""
        if time.monotonic() > self._next_report_time:
            self.record.summary = redact_secrets(message)
            self._next_report_time = time.monotonic() + 1
            self.run.write(self.record)

    def finish(self, summary: str, **outputs: str) -> None:
        """Set the result that is recorded when the step exits.

        Args:
            summary: One line for the user. Secrets in it are redacted.
            **outputs: The keys of the artifacts that the step created or reused, by output name.
        """
        self.record.summary = redact_secrets(summary)
        self.record.made = outputs


@contextmanager
def record_step(workspace: str, run_id: str, name: str, subject: str = "") -> Iterator[StepContext]:
    """Record the start of a step, and its result or exception.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        name: The name of the step.
        subject: The region or the model that the step processes, if any.

    Yields:
        The context of the step.
    """
    # At the default threshold, a third of a step's import time is spent on garbage collection.
    gc.set_threshold(200_000)
    install_redaction()
    store = Workspace.create(workspace)
    record = StepRecord(run=run_id, step=name, subject=subject, started=datetime.now(UTC))
    step = StepContext(store, RunRecord(store, run_id), record)
    start_time = time.monotonic()
    step.run.write(record)
    print(record.format_log_line(), flush=True)
    try:
        yield step
    except BaseException as error:
        is_expected = isinstance(error, UrbanlensError)
        message = str(error) if is_expected else f"{name}: {type(error).__name__}: {error}"
        record.error = redact_secrets(message)
        record.summary = ""
        record.bad_input = isinstance(error, InputError)
        raise
    finally:
        record.seconds = time.monotonic() - start_time
        print(record.format_log_line(), flush=True)
        step.run.write(record)
        gc.freeze()  # Skips the full collection at interpreter exit.
