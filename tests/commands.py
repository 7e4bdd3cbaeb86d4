"""Run the `urbanlens` command in a subprocess."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx

from tests.changes import list_artifacts
from tests.forking import PYTHON
from urbanlens.serving.launch import find_free_port
from urbanlens.serving.smoke import wait_until_ready

COMMAND = [PYTHON, "-m", "urbanlens"]
"""The command in a real interpreter."""

STEP_NAMES = [
    "plan",
    "ingest",
    "features",
    "publish",
    "check",
    "decide",
    "train",
    "evaluate",
    "predict",
    "release",
    "report",
]
"""The steps of a run that trains one model without images, in order."""


def build_command(*arguments, forked=True):
    """Return a command line. If `forked`, it uses the session's fork server where that is on."""
    python = sys.executable if forked else PYTHON
    return [python, "-m", "urbanlens", *map(str, arguments)]


def run_command(*arguments, status=0, forked=True, **options):
    """Run the command, and assert its exit status and that it printed no traceback.

    Args:
        *arguments: The command's arguments.
        status: The expected exit status.
        forked: False to start real interpreters.
        **options: Keyword arguments of `subprocess.run`.

    Returns:
        The completed process, with its stdout and stderr as text.
    """
    command = build_command(*arguments, forked=forked)
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert result.returncode == status, result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    return result


def start_run(directory, *options):
    """Start `urbanlens run` in the background, and return its process."""
    return subprocess.Popen(build_command("run", directory, *options), stdout=subprocess.DEVNULL)


def wait_for_step(process, directory, step, earlier_runs):
    """Wait until a run starts a step.

    Args:
        process: The run's command.
        directory: The directory of the config.
        step: The name of the step.
        earlier_runs: The directories of the runs that existed before the command started.

    Returns:
        False if the command exited without starting the step.
    """
    while process.poll() is None:
        for run in list_artifacts(directory, "runs") - earlier_runs:
            if any(run.glob(f"steps/{step}-*")):
                return True
        time.sleep(0.005)
    return False


def read_status(directory):
    """Return the parsed output of `urbanlens status --json`."""
    return json.loads(run_command("status", directory, "--json").stdout)


@contextmanager
def start_client(command, **options):
    """Start a service on a free port, and yield an HTTP client once it is ready.

    Args:
        command: The service's command line, to which `--port` is appended.
        **options: Keyword arguments of `subprocess.Popen`.
    """
    port = find_free_port()
    with (
        subprocess.Popen([*command, f"--port={port}"], **options) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client,
    ):
        try:
            wait_until_ready(client, server)
            yield client
        finally:
            server.terminate()


def serve_workspace(directory, *, forked=True, **variables):
    """Return a context manager that runs `urbanlens serve` and yields an HTTP client.

    Args:
        directory: The directory of the config.
        forked: False for a test that inspects the service's processes, imports or memory.
        **variables: Additional environment variables.
    """
    command = build_command("serve", directory, forked=forked)
    return start_client(command, env=os.environ | variables)
