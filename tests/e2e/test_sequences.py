"""A stateful property test: random sequences of operations on one workspace, under one service.

After each operation, the service and `export` agree and come from one release that passed the gate,
or they give an error that names the cause. URBANLENS_TEST_SEQUENCES, such as `4x40`, sets the
number of sequences, and the number of random operations that follow `OPENING_OPERATIONS` in each.
"""

import os
import random
import re
import time
from contextlib import contextmanager

import pytest

from tests import damage
from tests.changes import edit_buildings, get_month_offset, list_artifacts, shuffle_heights
from tests.commands import STEP_NAMES, serve_workspace, start_run, wait_for_step
from urbanlens import api
from urbanlens.workspace import releases
from urbanlens.workspace.store import Workspace

SEQUENCE_COUNT, OPERATION_COUNT = map(int, os.getenv("URBANLENS_TEST_SEQUENCES", "1x8").split("x"))
DATA_CHANGES = {
    "demolish": lambda table: table[1:],
    "relabel": lambda table: table.assign(
        height=table["height"].where(table.index % 9 > 0, table["height"] * 1.05)
    ),
    "scale": lambda table: table.assign(height=table["height"] * 0.75),
    "shuffle": shuffle_heights,
}


@contextmanager
def suppress_expected(pattern):
    """Suppress an error of urbanlens whose message matches `pattern`."""
    try:
        yield
    except api.UrbanlensError as error:
        if not re.search(pattern, str(error)):
            raise


class WorkspaceMachine:
    """The operations on one workspace. Each returns a description of its result, for the log."""

    def __init__(self, town, client, seed):
        self.town = town
        self.client = client
        self.random = random.Random(seed)
        self.workspace = Workspace(town / "workspace")
        self.original_buildings = (town / "buildings.gpkg").read_bytes()
        self.month_index = 1
        self.is_damaged = False
        self.damaged_directories = set()
        self.exports_by_release = {}

    def run(self):
        if self.random.random() < 0.3 and self.month_index < 20:
            self.month_index += 1
        before = api.status(self.town)
        status = None
        with suppress_expected("urbanlens accept"):
            status = api.run(self.town, month=get_month_offset(self.month_index), allow_future=True)
        if status is None:
            assert api.status(self.town).release == before.release
            return "stopped"
        assert status.release == before.release or not before.held
        if not before.held:
            assert status.damaged == []
            self.is_damaged = False
        return status.last_run.status

    def kill_run(self):
        step = self.random.choice(STEP_NAMES)
        earlier_runs = list_artifacts(self.town, "runs")
        month = get_month_offset(self.month_index)
        with start_run(self.town, "--month", month, "--allow-future") as command:
            if wait_for_step(command, self.town, step, earlier_runs):
                time.sleep(self.random.random() / 5)
                command.kill()
        time.sleep(0.5)  # The runner exits when it detects that the command has.
        return step

    def change_data(self):
        name = self.random.choice([*DATA_CHANGES, "restore", "restore"])
        if name == "restore":
            (self.town / "buildings.gpkg").write_bytes(self.original_buildings)
        else:
            edit_buildings(self.town, DATA_CHANGES[name])
        return name

    def change_config(self):
        path = self.town / "urbanlens.toml"
        setting = f"max_trees = {self.random.randint(10, 25)}"
        path.write_text(re.sub(r"max_trees = \d+", setting, path.read_text()))
        return setting

    def damage_file(self):
        """No directory is damaged twice, since a record and its copy are in the same one."""
        directories = [path for path in self.workspace.root.iterdir() if path.is_dir()]
        directory = self.random.choice([self.workspace.root, *sorted(directories)])
        pattern = "*.json" if directory == self.workspace.root else "**/*"
        paths = [
            path
            for path in directory.glob(pattern)
            if path.is_file() and path.parent not in self.damaged_directories
        ]
        if not paths or (directory.name == "journal" and self.is_damaged):
            return None
        # Keys and run ids differ between test sessions, so the seeded choice is by name and age.
        paths.sort(key=lambda path: (path.name, path.stat().st_mtime_ns))
        path = self.random.choice(paths)
        apply_damage = self.random.choice([damage.truncate, damage.flip_bits, damage.delete])
        apply_damage(path)
        self.damaged_directories.add(path.parent)
        self.is_damaged = True
        return f"{apply_damage.__name__} {path.relative_to(self.workspace.root)}"

    def roll_back(self):
        other_releases = self.exports_by_release.keys() - {api.status(self.town).release}
        release_id = self.random.choice([None, *sorted(other_releases)])
        with suppress_expected("pruned|the first|workspace's"):
            release = api.rollback(self.town, to=release_id)
            assert release == api.status(self.town).release
            self.is_damaged = False
            return release
        return "refused"

    def resume(self):
        return api.resume(self.town)

    def accept(self):
        last_run = api.status(self.town).last_run
        with suppress_expected("was stopped by the checks|is held|another run|urbanlens accept"):
            return api.accept(last_run.id, self.town, reason="real")
        return "refused"

    def prune(self):
        with suppress_expected(r"current\.json"):
            return api.prune(self.town, keep=self.random.randint(1, 3)).removed
        return "refused"

    def check_invariants(self):
        release_id = api.status(self.town).release
        exported = None
        with suppress_expected("workspace's file predictions/"):
            exported = api.predictions("height", self.town).drop(columns="geometry")
        if exported is None:
            assert self.is_damaged
            response = self.client.post("/v1/height", json={"building_ids": []})
            assert "workspace's file predictions/" in response.json()["error"]
            assert (response.status_code, self.client.get("/readyz").status_code) == (503, 503)
            return
        assert exported.equals(self.exports_by_release.setdefault(release_id, exported))
        target = releases.load_release(self.workspace, release_id).targets["height"]
        assert self.workspace.get_region_verdicts(target)["town"].passed
        assert set(exported["model_version"]) == {target.model}
        assert self.client.get("/metrics").is_success
        body = {"building_ids": list(exported["building_id"][::7])}
        for route in "/v1/height", "/v1/live/height":
            response = self.client.post(route, json=body)
            if route == "/v1/live/height" and response.status_code == 503:
                assert self.damaged_directories
                assert re.search("workspace's file|online store", response.json()["error"])
                continue
            content = response.raise_for_status().json()
            assert content["release"] == release_id
            served_heights = [row["height_m"] for row in content["results"]]
            assert served_heights == list(exported["height_m"][::7])


# Every sequence starts with these, so that even a short one rolls back, runs and repairs damage.
OPENING_OPERATIONS = [
    WorkspaceMachine.roll_back,
    WorkspaceMachine.run,
    WorkspaceMachine.resume,
    WorkspaceMachine.change_config,
    WorkspaceMachine.run,
    WorkspaceMachine.damage_file,
    WorkspaceMachine.damage_file,
    WorkspaceMachine.damage_file,
    WorkspaceMachine.run,
]
OPERATION_WEIGHTS = {
    WorkspaceMachine.run: 5,
    WorkspaceMachine.kill_run: 1,
    WorkspaceMachine.change_data: 3,
    WorkspaceMachine.change_config: 1,
    WorkspaceMachine.damage_file: 6,
    WorkspaceMachine.roll_back: 1,
    WorkspaceMachine.resume: 3,
    WorkspaceMachine.accept: 3,
    WorkspaceMachine.prune: 2,
}


def apply_operations(machine, operations):
    for operation in operations:
        print(operation.__name__, end=": ")
        print(operation(machine))
        machine.check_invariants()


@pytest.mark.parametrize("seed", range(SEQUENCE_COUNT))
def test_service_and_export_agree_after_any_sequence_of_operations(two_releases, seed):
    random_operations = random.Random(seed).choices(
        list(OPERATION_WEIGHTS), list(OPERATION_WEIGHTS.values()), k=OPERATION_COUNT
    )
    with serve_workspace(two_releases) as client:
        machine = WorkspaceMachine(two_releases, client, seed)
        machine.check_invariants()
        apply_operations(machine, OPENING_OPERATIONS)
        assert len(machine.exports_by_release) >= 2
        assert machine.damaged_directories
        apply_operations(machine, random_operations)
