"""Smoke-test a release through the real service before the release pointer moves to it."""

import secrets
import subprocess
import time
from contextlib import suppress

import httpx
import psutil

from urbanlens.errors import UrbanlensError
from urbanlens.serving.launch import find_free_port, start_service
from urbanlens.serving.live import Row
from urbanlens.serving.live_check import check_live_predictions
from urbanlens.serving.release_watcher import LoadedRelease
from urbanlens.serving.settings import API_KEYS_VARIABLE, RELEASE_VARIABLE
from urbanlens.workspace.predictions import read_predictions
from urbanlens.workspace.records import Release
from urbanlens.workspace.store import Workspace

_SAMPLE_SIZE = 200
_TIMEOUT_SECONDS = 180


def run_smoke_test(workspace: Workspace, release: Release) -> None:
    """Start the service on a release, and compare a sample of predictions with the stored values.

    Args:
        workspace: The workspace that stores the release.
        release: The release to test.

    Raises:
        UrbanlensError: If a file is damaged, the service does not start, or a prediction differs.
    """
    loaded = LoadedRelease(workspace, release.id)
    loaded.verify()
    port = find_free_port()
    api_key = secrets.token_hex()
    variables = {RELEASE_VARIABLE: release.id, API_KEYS_VARIABLE: api_key}
    with (
        start_service(workspace.root, "127.0.0.1", port, **variables) as server,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}",
            headers={"Authorization": f"Bearer {api_key}"},
            timeout=_TIMEOUT_SECONDS,
            trust_env=False,
        ) as client,
    ):
        samples = {name: _read_sample(workspace, release, name) for name in release.models}
        check_live_predictions(loaded, samples)  # This overlaps the service's start-up.
        wait_until_ready(client, server)
        for name, rows in samples.items():
            if difference := _find_lookup_difference(client, name, rows):
                raise UrbanlensError(f"Release {release.id} was not put in service: {difference}")
        # No request is in progress, and a graceful shutdown would take a second.
        _kill_process_tree(server.pid)


def _kill_process_tree(pid: int) -> None:
    parent = psutil.Process(pid)
    for process in [parent, *parent.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def _read_sample(workspace: Workspace, release: Release, name: str) -> list[Row]:
    """Return evenly spaced stored rows. The first key of each is the id."""
    table = read_predictions(workspace, release, name).drop_columns("geometry")
    indices = range(0, len(table), len(table) // _SAMPLE_SIZE + 1)
    return list(table.take(list(indices)).to_pylist())


def _find_lookup_difference(client: httpx.Client, name: str, rows: list[Row]) -> str | None:
    """Describe the first of `rows` that `POST /v1/NAME` does not return, if there is one."""
    for region in {row["region"] for row in rows}:
        region_rows = [row for row in rows if row["region"] == region]
        columns = list(region_rows[0])
        id_column = columns[0]
        ids = list({row[id_column] for row in region_rows})
        response = client.post(f"/v1/{name}", json={f"{id_column}s": ids, "region": region})
        if not response.is_success:
            return f"/v1/{name} returned {response.status_code}: {response.text[:300]}"
        results = {tuple(map(result.get, columns)) for result in response.json()["results"]}
        for row in region_rows:
            if tuple(row.values()) not in results:
                return f"/v1/{name} did not return the stored row of {row[id_column]!r}."
    return None


def wait_until_ready(client: httpx.Client, server: "subprocess.Popen[bytes]") -> None:
    """Poll `/readyz` until it succeeds.

    Args:
        client: A client whose base URL is the service's.
        server: The service's process.

    Raises:
        UrbanlensError: If the process exits, or is not ready within 180 s.
    """
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if client.get("/readyz", timeout=1).is_success:
                return
        time.sleep(0.05)
    raise UrbanlensError("The service did not start. See its output for the cause.")
