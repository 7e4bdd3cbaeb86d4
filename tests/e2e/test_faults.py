"""Runs that are killed, run out of disk space, or overlap with another run."""

import os
import shutil
import signal
from contextlib import suppress

import pandas as pd
import psutil

from tests.changes import edit_buildings, get_month_offset, list_artifacts
from tests.commands import STEP_NAMES, run_command, serve_workspace, start_run, wait_for_step
from urbanlens import api
from urbanlens.workspace.runs import list_runs
from urbanlens.workspace.store import Workspace


def list_descendants():
    """Return this process's descendants, which include those of the session's fork server."""
    return set(psutil.Process().children(recursive=True))


def find_runner_group(processes):
    """Return the id of the only process group that one of a run's processes leads."""
    leaders = []
    for process in processes:
        with suppress(ProcessLookupError):  # A task may have ended.
            if os.getpgid(process.pid) == process.pid:
                leaders.append(process.pid)
    (group_id,) = leaders
    return group_id


def kill_run_in_step(directory, step):
    """Kill the command when `step` starts, and assert that none of the run's processes survives."""
    earlier_runs = list_artifacts(directory, "runs")
    unrelated_processes = list_descendants()
    with start_run(directory, "--retrain", "always") as command:
        assert wait_for_step(command, directory, step, earlier_runs)
        run_processes = list_descendants() - unrelated_processes
        command.kill()
    assert len(run_processes) > 2
    _, survivors = psutil.wait_procs(run_processes, timeout=0.5)
    assert [process for process in survivors if process.status() != psutil.STATUS_ZOMBIE] == []


def test_run_killed_in_any_step_keeps_the_release_served_and_repeats_no_work(small_town):
    old_release = api.status(small_town).release
    edit_buildings(small_town, lambda buildings: buildings[1:])
    body = {"building_ids": ["synthetic-00100"]}
    mtime_by_artifact = {}
    with serve_workspace(small_town) as client:
        for step in STEP_NAMES:
            kill_run_in_step(small_town, step)
            response = client.post("/v1/height", json=body).json()
            assert response["results"][0]["found"]
            assert (response["release"] == old_release) == (step != "report")
            for path in list_artifacts(small_town, "sources", "features", "models", "predictions"):
                mtime = path.stat().st_mtime
                assert mtime_by_artifact.setdefault(path, mtime) == mtime
    assert api.run(small_town, retrain="always").last_run.status == "succeeded"
    runs = list_runs(Workspace(small_town / "workspace"))[:-1]
    reuse_markers = {"features": "unchanged", "train": "earlier", "predict": "unchanged"}
    for step, marker in reuse_markers.items():
        finished = [record for run in runs for record in run.list_steps(step) if record.seconds]
        assert sum(marker not in record.summary for record in finished) <= 1
    assert api.prune(small_town).waiting_for is None


def test_run_on_full_disk_keeps_the_release_served_and_next_run_finishes(height_town, small_disk):
    directory = shutil.copytree(height_town, small_disk / "town")
    old_release = api.status(directory).release
    heights = api.predictions("height", directory)
    edit_buildings(directory, lambda table: table[table["id"] != heights["building_id"][0]])
    filler = small_disk / "filler"
    with serve_workspace(directory) as client:
        # The second size is enough for the features, but not for Feast's copy of them.
        for free_bytes in 0, 4_500_000:
            filler.unlink(missing_ok=True)
            filler.write_bytes(bytes(shutil.disk_usage(small_disk).free - free_bytes))
            message = run_command("run", directory, status=1).stderr
            assert "space" in message or "disk" in message
            response = client.post("/v1/height", json={"building_ids": []})
            assert response.json()["release"] == old_release
            pd.testing.assert_frame_equal(api.predictions("height", directory), heights)
    filler.unlink()
    assert "buildings, unchanged" in run_command("run", directory).stdout
    assert len(api.predictions("height", directory)) == len(heights) - 1


def test_run_overtaken_by_later_month_fails_and_blocks_pruning(small_town):
    earlier_runs = list_artifacts(small_town, "runs")
    unrelated_processes = list_descendants()
    with start_run(small_town, "--month", get_month_offset(1), "--allow-future") as slow_command:
        assert wait_for_step(slow_command, small_town, "ingest", earlier_runs)
        runner_group = find_runner_group(list_descendants() - unrelated_processes)
        os.killpg(runner_group, signal.SIGSTOP)
        try:
            status = api.run(small_town, month=get_month_offset(2), allow_future=True)
            assert api.prune(small_town).waiting_for not in (None, status.last_run.id)
        finally:
            os.killpg(runner_group, signal.SIGCONT)
    assert slow_command.returncode == 1
    assert api.status(small_town).release == status.release
