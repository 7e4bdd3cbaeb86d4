"""What the commands and the service do with a damaged workspace, before any run repairs it."""

import json
import shutil
import subprocess

import pandas as pd
import pytest

from tests import damage
from tests.changes import list_artifacts
from tests.commands import run_command, serve_workspace
from urbanlens import api
from urbanlens.errors import DamagedFileError
from urbanlens.workspace import releases
from urbanlens.workspace.store import Workspace


def find_file(town, pattern):
    return sorted(town.glob(f"workspace/{pattern}"))[0]


def get_first_release(town):
    workspace = Workspace(town / "workspace")
    return releases.load_release(workspace, releases.load_current(workspace).parent)


@pytest.mark.parametrize(
    ("kind", "name", "apply_damage"),
    [
        ("predictions", "answers.json", damage.truncate),
        ("predictions", "answers.json", damage.flip_bits),
        ("predictions", "keys.npy", damage.delete),
        ("models", "trees.ubj", damage.truncate),
    ],
)
def test_rollback_to_damaged_release_is_refused_and_names_the_file(
    two_releases, kind, name, apply_damage
):
    served, target = (
        api.status(two_releases).release,
        get_first_release(two_releases).targets["height"],
    )
    path = f"{kind}/{target.predictions if kind == 'predictions' else target.model}/{name}"
    apply_damage(two_releases / "workspace" / path)
    with pytest.raises(DamagedFileError, match=path):
        api.rollback(two_releases)
    assert api.status(two_releases).release == served


def test_export_of_damaged_predictions_names_the_file(small_town):
    damage.truncate(path := find_file(small_town, "predictions/*/predictions.parquet"))
    relative_path = str(path.relative_to(small_town / "workspace"))
    with pytest.raises(DamagedFileError, match=relative_path):
        api.predictions("height", small_town)
    assert f"DAMAGED   {relative_path}" in run_command("status", small_town).stdout
    assert "urbanlens_release_damaged_files 1.0" in api.metrics(small_town)


@pytest.mark.parametrize(
    "pattern",
    [
        "runs/*/steps/plan-*.json",
        "runs/*/plan.json",
        "runs/*/outcome.json",
        "journal/*.json",
        "releases/*/record.json",
        "evaluations/*/record.json",
        "models/*/manifest.json",
        "workspace.json",
    ],
)
def test_commands_with_one_truncated_record_give_the_same_results(two_releases, pattern):
    before, first = api.status(two_releases), get_first_release(two_releases)
    damage.truncate(find_file(two_releases, pattern))
    after = api.status(two_releases)
    assert (after.release, after.models) == (before.release, before.models)
    assert before.release in api.metrics(two_releases)
    assert api.prune(two_releases).model_dump(include={"removed", "waiting_for"}) == {
        "removed": {},
        "waiting_for": None,
    }
    assert api.rollback(two_releases) == first.id


def test_rollback_from_release_with_no_readable_record_works(two_releases):
    first, served = get_first_release(two_releases), api.status(two_releases).release
    for name in "record.json", "manifest.json":
        damage.truncate(two_releases / "workspace/releases" / served / name)
    assert api.status(two_releases).damaged == [f"releases/{served}/record.json"]
    with pytest.raises(DamagedFileError, match=served):
        api.prune(two_releases)
    assert api.rollback(two_releases) == first.id


@pytest.mark.parametrize("apply_damage", [damage.delete, damage.truncate])
def test_lost_pointer_is_recovered_and_prune_deletes_nothing(two_releases, apply_damage):
    served, heights = api.status(two_releases).release, api.predictions("height", two_releases)
    first, artifacts = (
        get_first_release(two_releases),
        list_artifacts(two_releases, "predictions", "models"),
    )
    apply_damage(two_releases / "workspace/current.json")
    status = api.status(two_releases)
    assert (status.release, status.damaged) == (served, ["current.json"])
    pd.testing.assert_frame_equal(api.predictions("height", two_releases), heights)
    with pytest.raises(api.InputError, match=r"Nothing was removed.*current\.json"):
        api.prune(two_releases, keep=1)
    assert list_artifacts(two_releases, "predictions", "models") == artifacts
    api.rollback(two_releases, to=first.id)
    assert json.loads((two_releases / "workspace/current.json").read_text())["release"] == first.id


def test_export_of_rolled_back_month_says_so(two_releases):
    served = api.status(two_releases)
    api.rollback(two_releases)
    with pytest.raises(api.InputError, match=f"was rolled back.*--to {served.release}"):
        api.predictions("height", two_releases, month=served.month)


def test_service_with_damaged_files_is_not_ready_and_names_them(small_town):
    body = {"building_ids": list(api.predictions("height", small_town)["building_id"])}
    with serve_workspace(small_town) as client:
        damage.truncate(small_town / "workspace/current.json")
        expected = client.post("/v1/height", json=body).raise_for_status().json()
        for pattern, route in [
            ("predictions/*/answers.json", "/v1/height"),
            ("models/*/trees.ubj", "/v1/live/height"),
        ]:
            content = (path := find_file(small_town, pattern)).read_bytes()
            damage.truncate(path)
            response = client.post(route, json=body)
            assert (response.status_code, client.get("/readyz").status_code) == (503, 503)
            assert path.name in response.json()["error"]
            assert client.get("/metrics").is_success
            path.write_bytes(content)
            assert client.get("/readyz").is_success
        assert client.post("/v1/height", json=body).json() == expected


def test_prune_on_full_disk_frees_space(two_releases, small_disk):
    town = shutil.copytree(two_releases, small_disk / "town")
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free))
    assert "urbanlens prune" in run_command("rollback", town, status=1).stderr
    pruned = api.prune(town, keep=1)
    assert pruned.removed["features"] == 1
    assert shutil.disk_usage(small_disk).free >= pruned.size > 0


def test_status_on_read_only_workspace_with_unfinished_run_works(small_town, small_disk):
    town = shutil.copytree(small_town, small_disk / "town")
    find_file(town, "runs/*/outcome.json").unlink()
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    assert api.status(town).last_run.status == "unfinished"
