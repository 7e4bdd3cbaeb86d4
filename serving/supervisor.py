"""Run BentoML's command so that none of its processes outlives its parent, even after SIGKILL.

BentoML starts each worker in a new session, so no signal to a process group reaches them.
"""

import os
import runpy
import shutil
import time
from collections.abc import Callable
from threading import Thread

LAUNCHER_PID_VARIABLE = "URBANLENS_LAUNCHER_PID"
_SUPERVISOR_PID_VARIABLE = "URBANLENS_SUPERVISOR_PID"
_POLL_INTERVAL_SECONDS = 0.2


def exit_with_supervisor() -> None:
    """Make this worker exit with the supervisor. Under plain `bentoml serve`, do nothing."""
    if supervisor_pid := os.getenv(_SUPERVISOR_PID_VARIABLE):
        _exit_with_parent(int(supervisor_pid))


def _exit_with_parent(parent_pid: int, clean_up: Callable[[], None] = lambda: None) -> None:
    def watch_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_POLL_INTERVAL_SECONDS)
        clean_up()
        os._exit(1)

    Thread(target=watch_parent, daemon=True).start()


def _run_supervisor() -> None:
    """Run BentoML. If the launcher is killed, delete its temporary `BENTOML_HOME` and exit."""
    os.environ[_SUPERVISOR_PID_VARIABLE] = str(os.getpid())
    bentoml_home = os.environ["BENTOML_HOME"]
    launcher_pid = int(os.environ[LAUNCHER_PID_VARIABLE])
    _exit_with_parent(launcher_pid, lambda: shutil.rmtree(bentoml_home, ignore_errors=True))
    runpy.run_module("bentoml", run_name="__main__")


if __name__ == "__main__":
    _run_supervisor()
