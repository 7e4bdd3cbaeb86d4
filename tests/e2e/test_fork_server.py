"""The fork server, and its contract with the pinned version of KFP's local runner."""

import json
import os
import signal
import subprocess
import sys
from importlib.util import find_spec

import psutil
import pytest

from tests.daemons import wait_until
from urbanlens.config import Config
from urbanlens.demo.files import CONFIG
from urbanlens.pipelines.local import fork_server, runner

pytestmark = [
    pytest.mark.unforked,
    pytest.mark.skipif(sys.platform != "linux", reason="tasks are forked only on Linux"),
]

PROBE_MODULE = """
import json, os, sys, time

if __name__ == "__main__":
    state = {"directory": os.getcwd(), "value": os.getenv("VALUE"), "group": os.getpgrp()}
    print(json.dumps(state | {"pid": os.getpid()}), flush=True)
    time.sleep(float(sys.argv[1]))
    sys.exit(7)
"""

KFP_PROGRAM = """
import os, sys, time
from kfp import dsl, local
from urbanlens.pipelines.local.fork_server import redirect_task_interpreter

@dsl.component(base_image="python", install_kfp_package=False)
def describe(text: str) -> str:
    import sys
    return f"{text} {'colorsys' in sys.modules}"

directory = sys.argv[1]
redirect_task_interpreter(directory, ["colorsys"])
while not os.path.exists(f"{directory}/forks"):
    time.sleep(0.01)
local.init(local.SubprocessRunner(use_venv=False), pipeline_root=directory)
print("RESULT", describe(text="/data/python3/a b").output)
"""


@pytest.fixture
def client_command(tmp_path):
    """The command line of a client that runs `PROBE_MODULE` on a running server."""
    (tmp_path / "probe.py").write_text(PROBE_MODULE)
    socket_path = tmp_path / "s"
    program = [sys.executable, "-I", "-S", fork_server.__file__]
    server_command = [sys.executable, "-m", fork_server.__name__, "serve", socket_path.name]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    with subprocess.Popen(server_command, stdin=subprocess.PIPE, cwd=tmp_path, env=environment):
        wait_until(socket_path.exists)
        (tmp_path / "work").mkdir()
        yield [*program, "connect", "../s", "probe"]


def test_fork_takes_the_state_of_its_client_and_returns_its_exit_status(client_command, tmp_path):
    options = {"cwd": tmp_path / "work", "env": {"VALUE": "x"}, "process_group": 0}
    with subprocess.Popen([*client_command, "0"], stdout=subprocess.PIPE, **options) as client:
        state = json.load(client.stdout)
    assert state.pop("pid") != client.pid
    assert state == {"directory": str(tmp_path / "work"), "value": "x", "group": client.pid}
    assert client.returncode == 7


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_fork_exits_when_its_client_is_signalled(client_command, tmp_path, signal_number):
    command = [*client_command, "600"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=tmp_path / "work") as client:
        pid = json.loads(client.stdout.readline())["pid"]
        client.send_signal(signal_number)
    assert client.returncode != 0
    wait_until(lambda: not psutil.pid_exists(pid), timeout_seconds=10)


def test_kfp_task_runs_in_a_fork_with_unchanged_arguments(tmp_path, tmp_path_factory):
    (tmp_path / "program.py").write_text(KFP_PROGRAM)
    command = [sys.executable, tmp_path / "program.py", tmp_path_factory.mktemp("kfp")]
    stdout = subprocess.check_output(command, text=True, timeout=120)
    assert "RESULT /data/python3/a b True" in stdout


def test_preloaded_modules_all_exist(tmp_path):
    """A missing module would stop the server, and every task would silently start slowly."""
    extra_regions = '[regions.b]\nbuildings = "b"\n[regions.c]\nbuildings = "c"\n'
    (tmp_path / "urbanlens.toml").write_text(CONFIG + extra_regions)
    modules = runner._list_preloaded_modules(Config.load(tmp_path))
    assert [module for module in modules if find_spec(module) is None] == []
