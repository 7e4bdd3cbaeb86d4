"""Repair the online store in the background, when live requests find that it has lost rows."""

import subprocess
import sys
import time

from urbanlens.workspace.store import Workspace

_RETRY_INTERVAL_SECONDS = 30


class OnlineStoreRepairer:
    """Republishes feature views in a child process.

    A separate process is used because materialising a large region takes minutes and gigabytes.

    Args:
        workspace: The workspace that stores the features.
        view_keys: The keys of the views that live predictions read.
    """

    def __init__(self, workspace: Workspace, view_keys: list[str]) -> None:
        module = "urbanlens.feature_repo.publishing"
        self._command = [sys.executable, "-P", "-m", module, str(workspace.root), *view_keys]
        self._process: subprocess.Popen[bytes] | None = None
        self._next_start_time = 0.0

    def start(self) -> None:
        """Start a repair, unless one is running or was started recently."""
        is_running = self._process is not None and self._process.poll() is None
        if not is_running and time.monotonic() >= self._next_start_time:
            self._next_start_time = time.monotonic() + _RETRY_INTERVAL_SECONDS
            self._process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL)
