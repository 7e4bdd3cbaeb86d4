"""The manifests and the deploy step, against a real API server."""

import json

import pytest

from tests.changes import edit_config, get_month_offset
from tests.cluster.kubeflow import Kubeflow
from tests.cluster.namespace import K8S, Namespace
from tests.commands import run_command
from tests.daemons import ApiServer
from tests.servers import serve_http
from urbanlens import api
from urbanlens.config import Cluster
from urbanlens.lifecycle.deployment import commit_release, sync_deployment
from urbanlens.lifecycle.rollout import Pin, Rollout
from urbanlens.workspace import releases
from urbanlens.workspace.journal import JournalEntry
from urbanlens.workspace.store import Workspace


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("kubernetes")).start() as server:
        yield server


@pytest.mark.parametrize("overlay", sorted(path.name for path in K8S.glob("overlays/*")))
def test_overlay_applied_twice_keeps_the_release(server, overlay, monkeypatch):
    space = Namespace(server, overlay, overlay)
    assert space.get_pin() == (None, "registry.example/urbanlens-serving:1")
    secret = space.get_resource("secret/urbanlens")["data"]
    space.use_service_account("urbanlens-pipeline", monkeypatch)
    Rollout(f"{overlay}/urbanlens", 1).set_pin(Pin("2027-01-abc", space.get_pin()[1]))
    space.deploy()
    assert (space.get_pin()[0], space.get_resource("secret/urbanlens")["data"]) == (
        "2027-01-abc",
        secret,
    )
    space.run_kubectl("apply", "--filename", K8S / "components/ingress/ingress.yaml")
    for verb, thing in ("get", "secret/urbanlens"), ("patch", "deployment/urbanlens-console"):
        account = f"--as=system:serviceaccount:{overlay}:urbanlens-pipeline"
        assert space.run_kubectl("auth", "can-i", verb, thing, account, check=False).strip() == "no"


def test_deployment_after_run_and_rollback_has_their_releases(server, town, monkeypatch):
    space, first = Namespace(server, "success"), api.status(town).release
    space.use_service_account("urbanlens-pipeline", monkeypatch)
    edit_config(town, "[models.height]", '[cluster]\ntag = "2"\n[models.height]')
    with space.simulate_ready_pods():
        second = api.run(town, month=get_month_offset(1), allow_future=True).release
        assert space.get_pin() == (second, "urbanlens-serving:2")
        assert api.rollback(town) == space.get_pin()[0] == first != second
    Rollout("success/urbanlens", 1).set_pin(Pin("left by a run that died", "x"))
    sync_deployment(Workspace(town / "workspace"), Cluster())
    assert space.get_pin()[0] == first


@pytest.mark.parametrize(
    ("account", "message"), [("pipeline", "were not ready"), ("service", "needs the Role")]
)
def test_rollout_failure_leaves_the_pointer_unchanged(server, town, monkeypatch, account, message):
    space, workspace = Namespace(server, account), Workspace(town / "workspace")
    before, served = space.get_pin(), releases.load_current(workspace)
    space.use_service_account(f"urbanlens-{account}", monkeypatch)
    staged = served.model_copy(update={"id": "next", "parent": served.id})
    entry = JournalEntry(action="release", release="next")
    with pytest.raises(api.UrbanlensError, match=message):
        commit_release(workspace, Cluster(rollout_seconds=1), staged, entry)
    assert (space.get_pin(), releases.get_current_id(workspace)) == (before, served.id)


def test_doctor_missing_resources_are_reported(server, tmp_path, monkeypatch):
    space = Namespace(server, "doctor")
    monkeypatch.setenv("KUBECONFIG", server.admin_kubeconfig)
    with serve_http(Kubeflow()) as url:
        (tmp_path / "urbanlens.toml").write_text(
            f'[regions.a]\nbuildings = "b"\n[cluster]\nhost = "{url}"\nnamespace = "doctor"'
        )
        printed = run_command("doctor", tmp_path, status=1).stdout
        failed = [line[7:].split(":")[0] for line in printed.splitlines() if "FAILED" in line]
        assert failed == ["volume", "Deployment", "GPU nodes"]
        node = {"metadata": {"name": "a", "labels": {"urbanlens/pool": "gpu"}}}
        node |= {"apiVersion": "v1", "kind": "Node"}
        space.run_kubectl("create", "--filename=-", input=json.dumps(node))
        space.set_status("node/a", allocatable={"nvidia.com/gpu": "1"})
        space.set_status("pvc/urbanlens", phase="Bound")
        space.set_status("deployment/urbanlens", replicas=1, readyReplicas=1, availableReplicas=1)
        assert [one for one in api.doctor(tmp_path) if not one.passed] == []


def test_doctor_url_with_token_names_missing_key_until_it_exists(server, tmp_path, monkeypatch):
    space = Namespace(server, "secrets")
    monkeypatch.setenv("KUBECONFIG", server.admin_kubeconfig)
    key = "URBANLENS_SECRET_A_BUILDINGS_TOKEN"
    with serve_http(Kubeflow()) as url:
        (tmp_path / "urbanlens.toml").write_text(
            f'[regions.a]\nbuildings = "{url}/b.gpkg?token=hush"\n'
            f'[cluster]\nhost = "{url}"\nnamespace = "secrets"'
        )
        (before,) = (one for one in api.doctor(tmp_path) if one.check == "secret")
        patch = json.dumps({"stringData": {key: "hush"}})
        space.run_kubectl("patch", "secret", "urbanlens", f"--patch={patch}")
        (after,) = (one for one in api.doctor(tmp_path) if one.check == "secret")
    assert before.detail == f"urbanlens/{key} (token in the URL of regions.a.buildings) is missing"
    assert (before.passed, after.passed) == (False, True)
