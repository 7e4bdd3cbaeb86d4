"""Start a local run in a subprocess, and report the progress of its steps."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread

from urbanlens.config import Config
from urbanlens.lifecycle.outcome import finish_run
from urbanlens.pipelines.secrets import create_task_environment
from urbanlens.redaction import redact_secrets
from urbanlens.workspace.runs import RunRecord, StepRecord, generate_run_id
from urbanlens.workspace.store import Workspace

ProgressCallback = Callable[[StepRecord], None]
"""Receives a step's record when the step starts, reports progress and ends.

Records are polled, so a brief step is reported only when it has ended.
"""

_RUNNER_MODULE = "urbanlens.pipelines.local.runner"
_POLL_INTERVAL_SECONDS = 0.1
_LOG_TIMEOUT_SECONDS = 5


def run_locally(config: Config, progress: ProgressCallback, **options: str | bool) -> RunRecord:
    """Run the pipeline in a subprocess whose output goes to the run's log, and wait for it.

    No task outlives the call, and the run has an outcome however the subprocess ends.

    Args:
        config: The config, with absolute paths.
        progress: Is called in this thread whenever a step's record changes.
        **options: The pipeline's arguments: `month`, and either `retrain` and `allow_future` or
            the name of an `experiment`.

    Returns:
        The record of the finished run.
    """
    run_id = generate_run_id()
    if "experiment" in options:
        run_id = f"{options['experiment']}-{run_id}"
    run = RunRecord(Workspace.create(config.workspace), run_id)
    run.directory.mkdir(parents=True)
    arguments = {
        "workspace": str(config.workspace),
        "run_id": run.id,
        "config": config.model_dump_json(),
        **options,
    }
    with (
        run.process_lock,
        _open_redacted_log(run.log) as log,
        subprocess.Popen(
            [sys.executable, "-P", "-u", "-m", _RUNNER_MODULE],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            env=create_task_environment(config),
            process_group=0,
        ) as runner,
    ):
        try:
            assert runner.stdin is not None
            runner.stdin.write(json.dumps(arguments).encode() + b"\n")
            runner.stdin.flush()
            _poll_steps(run, runner, progress)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(runner.pid, signal.SIGKILL)
            runner.wait()
            if run.outcome is None:
                finish_run(run, config)
    return run


@contextmanager
def _open_redacted_log(path: Path) -> Iterator[int]:
    """Yield a file descriptor whose lines are redacted and then written to `path`."""
    log = path.open("wb", buffering=0)
    read_descriptor, write_descriptor = os.pipe()

    def copy_lines() -> None:
        with log, os.fdopen(read_descriptor, "rb") as lines:
            for line in lines:
                # On a full disk the pipe must still be drained, or the runner would block.
                with suppress(OSError):
                    log.write(redact_secrets(line.decode(errors="replace")).encode())

    thread = Thread(target=copy_lines, daemon=True)
    thread.start()
    try:
        yield write_descriptor
    finally:
        os.close(write_descriptor)
        thread.join(_LOG_TIMEOUT_SECONDS)


def _poll_steps(
    run: RunRecord, runner: "subprocess.Popen[bytes]", progress: ProgressCallback
) -> None:
    """Pass each new state of each step to `progress`, until the runner has exited."""
    reported_states: set[tuple[str, str, str, bool]] = set()
    while runner.returncode is None:
        with suppress(subprocess.TimeoutExpired):
            runner.wait(_POLL_INTERVAL_SECONDS)
        for step in run.list_steps():
            state = (step.step, step.subject, step.summary, step.seconds is None)
            if state not in reported_states:
                reported_states.add(state)
                progress(step)
