"""A fork server for the whole test session, so that each library is imported once.

While it is enabled, `sys.executable` is a script that sends every `python -m MODULE` to the server.
That covers the command, KFP's runner, the run's fork server with its tasks, and BentoML's
processes. All of them run their real code, each in a separate process.

The script starts a new interpreter for any other command line, and if a variable that is read at
start-up has changed. A test that inspects imports, memory or the process tree uses `PYTHON`.
"""

import os
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from urbanlens.pipelines.local import fork_server

PYTHON = sys.executable
"""The real interpreter."""

CLIENT_PID_VARIABLE = "URBANLENS_TEST_CLIENT_PID"

_STARTUP_VARIABLES = [
    "LANG",
    "LC_ALL",
    "NUMBA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "PYTHONHASHSEED",
    "PYTHONIOENCODING",
    "PYTHONPATH",
    "TZ",
]

_INTERPRETER_SCRIPT = """#!/bin/sh
connect() {{
    while [ "$1" = -P ] || [ "$1" = -u ]; do shift; done
    if [ "$1" = -m ] && [ "{variables}" = {values} ]; then
        shift
        export {client_pid_variable}=$$
        exec {python} -I -S {client} connect {socket_path} "$@"
    fi
}}
connect "$@"
exec {python} "$@"
"""


@contextmanager
def start_fork_server():
    """Start the server, and yield the path of the script that stands in for the interpreter."""
    with TemporaryDirectory() as directory:
        script_path = Path(directory, "python")
        socket_path = Path(directory, "forks")
        script = _INTERPRETER_SCRIPT.format(
            variables=":".join(f"${name}" for name in _STARTUP_VARIABLES),
            values=shlex.quote(":".join(os.getenv(name, "") for name in _STARTUP_VARIABLES)),
            client_pid_variable=CLIENT_PID_VARIABLE,
            python=shlex.quote(PYTHON),
            client=shlex.quote(fork_server.__file__),
            socket_path=shlex.quote(str(socket_path)),
        )
        script_path.write_text(script)
        script_path.chmod(0o700)
        with subprocess.Popen(
            [PYTHON, "-u", "-m", "tests.preloading", script_path, socket_path],
            cwd=Path(__file__).parents[1],
            env=os.environ | {"BENTOML_HOME": directory},
            stdin=subprocess.PIPE,
        ) as server:
            while not socket_path.exists():
                assert server.poll() is None, "The fork server exited; see its stderr."
                time.sleep(0.05)
            yield str(script_path)
