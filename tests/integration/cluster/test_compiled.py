import json

import pytest

from tests.cluster.spec import Spec
from tests.commands import run_command
from urbanlens.demo.files import CONFIG

CLUSTER = """
[cluster]
registry = "registry.example/city"
tag = "7"
secrets = { buckets = ["AWS_SECRET_ACCESS_KEY"] }
steps.train = { memory = "40Gi", hours = 2 }
"""


def compiled(directory, config):
    (directory / "urbanlens.toml").write_text(config)
    run_command("compile", cwd=directory)
    return Spec((directory / "pipeline.yaml").read_text())


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("compiled"), CONFIG + CLUSTER)


def has_gpu(pod):
    return "accelerator" in pod.container["resources"]


def test_pipeline_promote_task_depends_on_the_verdict(spec):
    tasks = {task.path: task for task in spec.iterate_tasks()}
    branches = [tasks[pod.path[:-1]] for pod in spec.list_pods() if pod.name == "promote"]
    assert [branch.spec["triggerPolicy"]["condition"] for branch in branches] == 3 * [
        "inputs.parameter_values['pipelinechannel--evaluate-Output'] == true"
    ]


def test_pipeline_regions_and_city_groups_run_in_parallel(spec):
    regions, groups = [task for task in spec.iterate_tasks() if "parameterIterator" in task.spec]
    assert {"ingest", groups.path[-1], "pictures"} < regions.component["dag"]["tasks"].keys()
    assert list(groups.component["dag"]["tasks"]) == ["measure-group"]


def test_pipeline_tasks_have_caching_disabled(spec):
    assert len(spec.list_pods()) > 20
    assert not [task for task in spec.iterate_tasks() if task.spec.get("cachingOptions")]


def test_pipeline_only_embedding_and_training_request_a_gpu(spec):
    assert sorted(pod.name for pod in spec.list_pods() if has_gpu(pod)) == ["embed", *3 * ["train"]]
    for pod in spec.list_pods():
        kind = "gpu" if has_gpu(pod) else "cpu"
        assert pod.container["image"] == f"registry.example/city/urbanlens-{kind}:7"
        pool = pod.kubernetes.get("nodeSelector"), pod.kubernetes.get("tolerations")
        if has_gpu(pod):
            assert pool[0]["labels"] == {"urbanlens/pool": "gpu"}
            assert pool[1][0]["key"] == pod.container["resources"]["accelerator"]["resourceType"]
        else:
            assert pool == (None, None)


def test_pipeline_with_gpus_disabled_requests_none(tmp_path):
    config = '[regions.a]\nbuildings = "s3://b/c.gpkg"\n[models.height]\n'
    for setting in 'device = "cpu"', "[cluster]\ngpu = false":
        assert not any(map(has_gpu, compiled(tmp_path, config + setting).list_pods()))


def test_pipeline_pods_have_limits_retries_and_no_install_step(spec):
    for pod in spec.list_pods():
        memory, limit = pod.container["resources"], int(pod.kubernetes["activeDeadlineSeconds"])
        assert ((memory["resourceMemoryLimit"], limit) == ("40Gi", 7200)) == (pod.name == "train")
        assert pod.spec["retryPolicy"]["maxRetryCount"] == 2
        assert [mount["mountPath"] for mount in pod.kubernetes["pvcMount"]] == ["/data"]
        assert "AWS_SECRET_ACCESS_KEY" in json.dumps(pod.kubernetes["secretAsEnv"])
        assert "pip install" not in json.dumps(pod.container)


def test_pipeline_embedded_config_has_volume_paths(spec):
    parameters = spec.pipeline["root"]["inputDefinitions"]["parameters"]
    config = json.loads(parameters["config"]["defaultValue"])
    assert config["workspace"] == "/data/workspace"
    assert config["regions"]["synthetic_town"]["buildings"]["path"] == "/data/buildings.gpkg"


def test_compile_path_outside_the_volume_is_refused(tmp_path):
    (tmp_path / "urbanlens.toml").write_text('[regions.a]\nbuildings = "../b"\n[models.height]')
    assert "pods cannot see" in run_command("compile", cwd=tmp_path, status=2).stderr
