"""Secrets stay out of serialised configs, errors, logs and the workspace."""

import base64
import json
import logging
import os
import subprocess
import sys
import traceback
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.changes import edit_config, get_month_offset, list_artifacts
from tests.commands import run_command
from tests.regions import generate_terrace, validate_region, write_config
from tests.servers import serve_http
from urbanlens import api
from urbanlens.config import Config
from urbanlens.config.secrets import expand_references
from urbanlens.context import record_step
from urbanlens.io.files import open_local_files
from urbanlens.lifecycle.webhook import send_notification
from urbanlens.pipelines.local.launcher import _open_redacted_log
from urbanlens.pipelines.secrets import create_task_environment
from urbanlens.redaction import redact_secrets
from urbanlens.workspace.runs import Outcome, Plan

SECRET = "s3cr3tV4lue"
SECRET_URLS = [
    f"https://a.example/b.gpkg?token={SECRET}",
    f"https://a.example/b.gpkg?layer=2&t={SECRET}&f=json",
    f"https://a.example/b.gpkg?X-Amz-Expires=60&X-Amz-Credential={SECRET}%2F&X-Amz-Signature={SECRET}",
    f"https://a.example/b.gpkg?sv=2027-01-01&sig={SECRET}%3D",
    f"https://a.example/b.gpkg?{SECRET}==",
    f"https://a.example/b.gpkg?a=1;key={SECRET}",
    f"https://a.example/b.gpkg?key=1{SECRET}&key=2{SECRET}",
    f"https://a.example/b.gpkg#access_token={SECRET}",
    f"https://alice:{SECRET}@a.example:8443/b.gpkg",
    f"https://{SECRET}:@a.example/b.gpkg",
    f"https://alice:p@{SECRET}@a.example/b.gpkg",
    f"s3://id:with/{SECRET}@a.example/b.gpkg",
    f"zip://b.gpkg::https://alice:{SECRET}@a.example/b.zip",
]


@pytest.fixture(autouse=True)
def clear_registered_secrets(monkeypatch):
    monkeypatch.setattr("urbanlens.redaction._registered_secrets", set())


def create_config(**urls_by_region):
    regions = {name: {"buildings": url} for name, url in urls_by_region.items()}
    return Config.model_validate({"regions": regions})


def get_task_urls(config):
    """Return each region's URL as a task resolves it."""
    regions = Config.model_validate_json(config.model_dump_json()).regions
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", create_task_environment(config))
        return {name: expand_references(own.buildings.path) for name, own in regions.items()}


def create_failed_outcome(error="failed"):
    return Outcome(status="failed", finished=datetime.now(UTC), error=error)


@pytest.mark.parametrize("url", SECRET_URLS)
def test_config_dump_url_with_secret_omits_it_and_task_restores_it(url):
    config = create_config(town=url)
    dump = config.model_dump_json()
    assert SECRET not in dump
    assert "a.example" in dump
    assert create_config(town=url.replace(SECRET, "rotat3dV4lue")).model_dump_json() == dump
    assert Config.model_validate_json(dump).model_dump_json() == dump
    assert get_task_urls(config) == {"town": url}


@given(st.text("ab1:/@?&=#%.", max_size=40))
def test_config_dump_arbitrary_url_is_restored_exactly(rest):
    url = f"https://{rest}"
    assert get_task_urls(create_config(town=url)) == {"town": url}


@pytest.mark.parametrize(
    "url",
    [
        "https://a.example:8443/wfs@2?SERVICE=WFS&typeName=BDTOPO_V3:batiment&town=lyon&v=2027-01",
        "https://alice:${PASSWORD}@a.example/b.gpkg?token=${TOKEN}",
        "s3://bucket/tile_?_buildings_2027.gpkg",
        "/data/what?token=a.gpkg",
    ],
)
def test_config_dump_path_without_secret_is_unchanged(url):
    assert create_config(town=url).model_dump()["regions"]["town"]["buildings"]["path"] == url


def test_config_dump_similar_region_names_keeps_their_secrets_apart():
    names = "a-b", "a_b", "A_B", "東京", "大阪"
    urls = {name: f"https://a.example/b?token={index}" for index, name in enumerate(names)}
    assert get_task_urls(create_config(**urls)) == urls
    reordered = create_config(**dict(reversed(urls.items())))
    assert reordered.get_secret_references() == create_config(**urls).get_secret_references()


def test_plan_stored_with_secrets_parses_and_dumps_without_them():
    url = SECRET_URLS[0]
    outcome = {"path": url, "column": "a", "better": "higher"}
    config = {
        "workspace": "/workspace",
        "regions": {"town": {"buildings": url, "census": {"areas": url, "tables": [url, url]}}},
        "models": {
            "wellbeing": {"backbone": {"name": "a", "weights": url}, "outcomes": {"a": outcome}}
        },
        "alerts": {"webhook": f"https://hooks.example/{SECRET}"},
        "cluster": {"host": f"alice:{SECRET}@kfp.example", "redis": f"redis://:{SECRET}@r:6379"},
    }
    text = json.dumps({"config": config, "month": "2027-01", "retrain": "auto", "parent": None})
    dump = Plan.model_validate_json(text).model_dump_json()
    assert SECRET not in dump
    assert Plan.model_validate_json(dump).month == "2027-01"


def test_config_load_invalid_webhook_omits_it_from_traceback(tmp_path):
    text = f'[regions.a]\nbuildings = "b"\n[alerts]\nwebhook = "hooks.example/{SECRET}"'
    (tmp_path / "urbanlens.toml").write_text(text)
    with pytest.raises(api.InputError, match=r"alerts\.webhook") as error:
        Config.load(tmp_path)
    assert SECRET not in "".join(traceback.format_exception(error.value))


@pytest.mark.parametrize("url", SECRET_URLS)
def test_redact_secrets_url_in_text_masks_secret_and_keeps_host(url):
    redacted = redact_secrets(f"403, url='{url}' was refused")
    assert SECRET not in redacted
    assert "a.example" in redacted
    assert redacted.endswith("' was refused")


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("MAPILLARY_TOKEN", SECRET),
        ("URBANLENS_API_KEYS", f"other-key, {SECRET}"),
        ("URBANLENS_REDIS_PASSWORD", SECRET),
        ("URBANLENS_REDIS", f"redis://:{SECRET}@127.0.0.1:6379"),
        ("URBANLENS_KFP_COOKIES", SECRET),
        ("AWS_SECRET_ACCESS_KEY", SECRET),
    ],
)
def test_record_step_error_with_environment_secret_records_mask(
    tmp_path, monkeypatch, capsys, variable, value
):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ValueError, match=SECRET), record_step(str(tmp_path), "run", "plan") as step:
        raise ValueError(f"rejected {SECRET}")
    assert step.run.list_steps()[0].error == "plan: ValueError: rejected ***"
    assert SECRET not in capsys.readouterr().out


def test_record_step_uncaught_error_prints_redacted_traceback_and_log(tmp_path):
    program = (
        "import logging, sys; from urbanlens.context import record_step\n"
        "logging.basicConfig(level=logging.INFO)\n"
        "with record_step(sys.argv[1], 'run', 'plan'):\n"
        "    logging.getLogger('library').info('GET %s', sys.argv[2])\n"
        "    raise RuntimeError from OSError(sys.argv[2])"
    )
    command = [sys.executable, "-c", program, str(tmp_path), SECRET_URLS[0]]
    stderr = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert "GET https://a.example/b.gpkg?token=***" in stderr
    assert "OSError: https://a.example/b.gpkg?token=***" in stderr


def test_runner_log_referenced_variable_in_output_is_masked(tmp_path, monkeypatch):
    monkeypatch.setenv("SHARE", SECRET)
    create_task_environment(create_config(town="https://a.example/${SHARE}/b.gpkg"))
    with _open_redacted_log(tmp_path / "runner.log") as descriptor:
        os.write(descriptor, f"GET /{SECRET}/b.gpkg\nno newline".encode())
    assert (tmp_path / "runner.log").read_text() == "GET /***/b.gpkg\nno newline"


def test_cli_url_as_config_omits_secret_from_error():
    stderr = run_command("status", SECRET_URLS[0], status=2).stderr
    assert "b.gpkg?token=***" in stderr


def test_local_files_refused_download_omits_secret_from_traceback():
    with serve_http(lambda request: (403, b"")) as site:
        url = f"{site}/b.gpkg?token={SECRET}"
        with pytest.raises(api.InputError, match="HTTP status 403") as error, open_local_files(url):
            pass
    assert SECRET not in "".join(traceback.format_exception(error.value))


def test_local_files_references_are_expanded_in_request_but_not_in_file_name(monkeypatch):
    def echo_credentials(request):
        return 200, [request.headers["Authorization"], request.path]

    with serve_http(echo_credentials) as site:
        url = site.replace("//", "//alice:${SHARE}@") + "/${SHARE}.json"
        with (
            pytest.raises(api.InputError, match="variable SHARE, which is not"),
            open_local_files(url),
        ):
            pass
        monkeypatch.setenv("SHARE", f"{SECRET}\n")
        with open_local_files(url) as (file,):
            received = json.loads(file.read_text())
    credentials = base64.b64encode(f"alice:{SECRET}".encode()).decode()
    assert received == [f"Basic {credentials}", f"/{SECRET}.json"]
    assert file.name == "${SHARE}.json"


def test_source_key_query_parameters_depends_on_content_and_not_on_token(tmp_path, monkeypatch):
    def serve_terrace(request):
        generate_terrace(int(request.query["count"])).to_parquet(tmp_path / "served.parquet")
        return 200, (tmp_path / "served.parquet").read_bytes()

    monkeypatch.setenv("TOKEN", "rotated")
    with serve_http(serve_terrace) as site:
        first, rotated, other = (
            validate_region(tmp_path, buildings=f"{site}/b.parquet?{query}")["buildings"].key
            for query in ("count=5&token=a", "count=5&token=${TOKEN}", "count=6&token=a")
        )
    assert first == rotated != other


def test_notify_info_logging_omits_url_from_log_and_secret_from_body(monkeypatch, caplog):
    requests = []
    config = create_config(town="b.gpkg")
    with serve_http(lambda request: requests.append(request) or (200, b"")) as site:
        monkeypatch.setenv("URBANLENS_WEBHOOK_URL", f"{site}/hooks/{SECRET}")
        with caplog.at_level(logging.INFO):
            send_notification(config, "run", create_failed_outcome(SECRET_URLS[0]))
    (request,) = requests
    assert request.path == f"/hooks/{SECRET}"
    assert json.loads(request.body)["error"] == "https://a.example/b.gpkg?token=***"
    assert "HTTP Request: POST ***" in caplog.text


def test_notify_unset_webhook_variable_reports_failure(monkeypatch):
    monkeypatch.delenv("URBANLENS_WEBHOOK_URL", raising=False)
    alerts = {"webhook": "${URBANLENS_WEBHOOK_URL}"}
    config = Config.model_validate({"regions": {"a": {"buildings": "b"}}, "alerts": alerts})
    result = send_notification(config, "run", create_failed_outcome())
    assert "FAILED" in result
    assert "URBANLENS_WEBHOOK_URL" in result


def test_init_url_with_password_keeps_it_out_of_region_name_and_file_private(tmp_path):
    generate_terrace().to_parquet(tmp_path / "b.parquet")
    with serve_http(lambda request: (200, (tmp_path / "b.parquet").read_bytes())) as site:
        path = api.init(tmp_path, buildings=site.replace("//", f"//a:{SECRET}@") + "/b.parquet")
    (region,) = Config.load(path).regions
    assert region.startswith("127_0_0_1")
    assert path.stat().st_mode & 0o077 == 0


def test_fetch_photos_url_as_table_is_refused_without_creating_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_config(
        tmp_path, town={"zones": "z.gpkg", "photos": f"https://a:{SECRET}@a.example/p.csv"}
    )
    with pytest.raises(api.InputError, match="one local table"):
        api.fetch_photos(tmp_path)


def test_run_secrets_in_config_are_never_stored_and_rotation_recomputes_nothing(town):
    valid_token, webhook_paths = SECRET, []

    def respond(request):
        if request.method == "POST":
            webhook_paths.append(request.path)
            return 200, b""
        is_authorised = request.query["token"] == valid_token
        return (200, (town / "buildings.gpkg").read_bytes()) if is_authorised else (403, b"")

    kinds = "sources", "buildings", "features", "models", "predictions"
    stored_before = list_artifacts(town, *kinds)
    with serve_http(respond) as site:
        edit_config(town, '"buildings.gpkg"', f'"{site}/buildings.gpkg?token=old{SECRET}"')
        edit_config(
            town, "[models.height]", f'[alerts]\nwebhook = "{site}/{SECRET}"\n[models.height]'
        )
        refused = run_command("run", town, status=2)
        edit_config(town, f"old{SECRET}", valid_token)
        succeeded = run_command("run", town, "--month", get_month_offset(1), "--allow-future")

    assert "HTTP status 403" in refused.stderr
    assert webhook_paths == [f"/{SECRET}"]
    assert list_artifacts(town, *kinds) == stored_before
    assert SECRET not in refused.stdout + refused.stderr + succeeded.stdout + succeeded.stderr
    files = [file for file in (town / "workspace").rglob("*") if file.is_file()]
    assert [file for file in files if SECRET.encode() in file.read_bytes()] == []
    assert "Traceback" in "".join(file.read_text() for file in files if file.name == "runner.log")
