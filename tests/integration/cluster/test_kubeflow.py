import json
from contextlib import contextmanager

import pytest

from tests.cluster.kubeflow import Kubeflow, assert_matches_swagger
from tests.commands import run_command
from tests.servers import serve_http
from urbanlens import api
from urbanlens.pipelines.cluster.cron import convert_cron


@contextmanager
def kubeflow(directory, **options):
    with serve_http(server := Kubeflow(**options)) as url:
        (directory / "urbanlens.toml").write_text(
            f'[regions.a]\nbuildings = "b.gpkg"\n[models.height]\n[cluster]\nhost = "{url}"'
        )
        yield server


@pytest.mark.parametrize("multi_user", [False, True])
def test_submit_and_schedule_requests_match_the_swagger(real_data, tmp_path, multi_user):
    swagger = json.loads((real_data / "kubeflow/kfp_api_single_file.swagger.json").read_text())
    with kubeflow(tmp_path, multi_user=multi_user) as server:
        run_command("submit", tmp_path, "--month", "2026/3", "--retrain", "never")
        run_command("schedule", tmp_path)
        run_command("schedule", tmp_path)
    for request in server.requests:
        assert_matches_swagger(request, swagger)
    (run,), (experiment,) = server.stored["runs"], server.stored["experiments"]
    assert run["runtime_config"]["parameters"] == {"month": "2026-03", "retrain": "never"}
    assert run["service_account"] == "urbanlens-pipeline"
    assert "pvcMount" in json.dumps(run["pipeline_spec"]["platform_spec"])
    assert experiment.get("namespace") == ("kubeflow" if multi_user else None)


def test_schedule_twice_replaces_only_its_recurring_run(tmp_path):
    with kubeflow(tmp_path) as server:
        schedules = server.stored["recurringruns"]
        for number, name in enumerate(["urbanlens", "another", "urbanlens"]):
            schedules.append({"display_name": name, "recurring_run_id": str(number)})
        printed = run_command("schedule", tmp_path, "--cron", "30 4 2 * *").stdout
    other, ours = schedules
    assert (other["display_name"], ours["display_name"]) == ("another", "urbanlens")
    assert ours["trigger"]["cron_schedule"]["cron"] == "0 30 4 2 * *"
    assert (int(ours["max_concurrency"]), ours["no_catchup"]) == (1, True)
    assert printed.count("-02 04:30 UTC") == 3


def test_submit_without_token_names_the_variable(tmp_path, monkeypatch):
    with kubeflow(tmp_path, token="secret") as server:
        with pytest.raises(api.UrbanlensError, match="URBANLENS_KFP_TOKEN"):
            api.submit(tmp_path)
        monkeypatch.setenv("URBANLENS_KFP_TOKEN", "secret")
        printed = run_command("submit", tmp_path).stdout
        assert server.stored["runs"][0]["run_id"] in printed


@pytest.mark.parametrize("given", ["0 0 1 * *", "0 0 0 1 * *", " @Monthly", "0 0 1 * ?"])
def test_convert_cron_monthly_expression_stays_monthly(given):
    expression, times = convert_cron(given)
    assert expression == "0 0 0 1 * *"
    assert len({time.month for time in times}) == 3


@pytest.mark.parametrize("given", ["0 3 1 * * *", "0 3 L * *", "0 3 1 *", "0 3 31 2 *", "monthly"])
def test_convert_cron_invalid_expression_is_refused(given):
    with pytest.raises(api.InputError, match=given.split()[0]):
        convert_cron(given)
