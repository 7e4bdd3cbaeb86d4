"""Eight consecutive months of the demo town, observed through the command and the service."""

import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.changes import (
    FAST_TREES,
    edit_buildings,
    forget_releases,
    get_month_offset,
    list_artifacts,
    shuffle_heights,
)
from tests.commands import run_command, serve_workspace
from tests.live import read_online_form_features
from tests.servers import record_webhook_calls
from urbanlens import api
from urbanlens.demo.files import CONFIG

DATA_KINDS = ["sources", "buildings", "features", "models", "evaluations", "predictions"]
MODEL_TABLES = f"""
[models.height]
{FAST_TREES}
[models.energy]
sources = ["form", "census"]
estimator = "trees"
gate = {{ min_f1 = 0.55, margin = 0.05 }}
"""


class Scenario:
    """A workspace with a running service and a webhook, after the run of month 0.

    Attributes:
        directory: The directory of the config.
        client: An HTTP client of the service.
        webhook_calls: The bodies that the webhook has received since the last run started.
        first_status: The status after month 0.
        first_heights: The height predictions of month 0.
        demolished_id: A building that month 2 removes.
        retained_id: A building that exists in every month.
    """

    def __init__(self, directory, client, webhook_calls):
        self.directory = directory
        self.client = client
        self.webhook_calls = webhook_calls
        self.first_status = self.run_month(0)
        self.first_heights = api.predictions("height", directory)
        self.demolished_id, self.retained_id = self.first_heights["building_id"][:2]

    def run_month(self, month_offset, exit_status=0):
        """Run a month through the command, and return the status afterwards."""
        self.webhook_calls.clear()
        options = ["--month", get_month_offset(month_offset), "--allow-future"]
        run_command("run", self.directory, *options, status=exit_status)
        return api.status(self.directory)

    def request_heights(self, *building_ids):
        return self.client.post("/v1/height", json={"building_ids": building_ids}).json()

    def list_active_series(self, metric):
        """Return the labels of each series of `metric` whose value is 1."""
        families = text_string_to_metric_families(self.client.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return [sample.labels for sample in samples if (sample.name, sample.value) == (metric, 1)]

    def assert_online_store_matches_release(self):
        served = api.predictions("height", self.directory).to_crs(27700)[::20]
        building_ids = [*served["building_id"], self.demolished_id]
        areas = read_online_form_features(self.directory, building_ids)[:, 0]
        np.testing.assert_allclose(areas, [*served.area, np.nan], rtol=1e-3)


@pytest.fixture
def scenario(whole_town, monkeypatch):
    """The demo without imagery, in which a third of the certificates are lodged in month 3.

    The demo's embedding views stay in the online store, so that pruning has much to remove.
    """
    directory = whole_town
    forget_releases(directory)
    shutil.rmtree(directory / "workspace/runs")
    expiring_streets = '{ path = "streets.parquet", max_age = "2 months" }'
    region_table = CONFIG.partition("aerial =")[0].replace('"streets.parquet"', expiring_streets)
    (directory / "urbanlens.toml").write_text(region_table + MODEL_TABLES)
    certificates = pd.read_csv(directory / "certificates.csv", dtype=str)
    certificates.loc[600:1400, "LODGEMENT_DATE"] = f"{get_month_offset(3)}-15"
    certificates.to_csv(directory / "certificates.csv", index=False)
    with serve_workspace(directory) as client, record_webhook_calls(monkeypatch) as calls:
        assert "urbanlens_last_run_start_timestamp_seconds" in client.get("/metrics").text
        yield Scenario(directory, client, calls)


def test_consecutive_months_release_stop_refuse_and_prune_as_documented(scenario, tmp_path):
    check_unchanged_month(scenario)
    check_small_change_keeps_the_model(scenario)
    good_release = check_new_certificates_retrain_energy(scenario, tmp_path)
    check_replay_replaces_nothing(scenario, good_release)
    check_truncated_file_is_stopped_accepted_and_rolled_back(scenario, good_release)
    check_shuffled_labels_are_stopped_and_then_refused(scenario)
    check_history_and_model_card(scenario)
    check_pruning_keeps_what_is_needed(scenario, good_release)


def check_unchanged_month(scenario):
    artifacts = list_artifacts(scenario.directory, *DATA_KINDS)
    status = scenario.run_month(1)
    assert list_artifacts(scenario.directory, *DATA_KINDS) == artifacts
    assert scenario.webhook_calls == []
    assert status.release == scenario.run_month(1).release != scenario.first_status.release


def check_small_change_keeps_the_model(scenario):
    def replace_building(buildings):
        is_demolished = buildings["id"] == scenario.demolished_id
        new = buildings[is_demolished].assign(id="new", height=np.nan)
        return pd.concat([buildings[~is_demolished], new.set_geometry(new.scale(0.8, 0.8))])

    edit_buildings(scenario.directory, replace_building)
    status = scenario.run_month(2)
    results = scenario.request_heights(scenario.demolished_id, "new")["results"]
    assert [result["found"] for result in results] == [False, True]
    assert status.models["height"].version == scenario.first_status.models["height"].version
    assert [drift for drift in status.drift if drift.drifted] == []


def check_new_certificates_retrain_energy(scenario, tmp_path):
    """Return the id of the new release."""
    status = scenario.run_month(3)
    assert status.last_run.training["height"].startswith("keep")
    assert "train: " in status.last_run.training["energy"]
    assert status.models["energy"].version != scenario.first_status.models["energy"].version
    assert scenario.request_heights(scenario.retained_id)["stale_sources"] == ["streets"]
    assert scenario.list_active_series("urbanlens_source_stale")[0]["source"] == "streets"

    # The incremental result equals that of a run in an empty workspace.
    ignored = shutil.ignore_patterns("workspace")
    fresh_directory = shutil.copytree(scenario.directory, tmp_path / "fresh", ignore=ignored)
    api.run(fresh_directory, month=get_month_offset(3), allow_future=True)
    expected = api.predictions("energy", fresh_directory)
    pd.testing.assert_frame_equal(api.predictions("energy", scenario.directory), expected)
    return status.release


def check_replay_replaces_nothing(scenario, good_release):
    assert scenario.run_month(0).release == good_release
    replayed = api.predictions("height", scenario.directory, month=get_month_offset(0))
    pd.testing.assert_frame_equal(replayed, scenario.first_heights)


def check_truncated_file_is_stopped_accepted_and_rolled_back(scenario, good_release):
    directory = scenario.directory
    original_content = (directory / "buildings.gpkg").read_bytes()
    edit_buildings(directory, lambda buildings: buildings[:2200])
    stopped = scenario.run_month(4, exit_status=2)
    assert (stopped.release, stopped.last_run.status) == (good_release, "stopped")
    message = scenario.webhook_calls[0]["text"]
    assert "buildings of synthetic_town fell from 3,649 to 2,200" in message
    assert scenario.list_active_series("urbanlens_last_run_status") == [{"status": "stopped"}]
    scenario.assert_online_store_matches_release()

    run_command("accept", stopped.last_run.id, directory, "--reason", "<b>the boundary moved")
    assert len(api.predictions("height", directory)) <= 2200
    run_command("rollback", directory, "--reason", "it had not")
    assert scenario.request_heights(scenario.retained_id)["release"] == good_release
    scenario.assert_online_store_matches_release()

    (directory / "buildings.gpkg").write_bytes(original_content)
    held = scenario.run_month(5)
    assert (held.release, held.held, held.last_run.status) == (good_release, True, "held")
    run_command("resume", directory)


def check_shuffled_labels_are_stopped_and_then_refused(scenario):
    """A quarter of the streets are removed too, so that the form features drift."""
    directory = scenario.directory
    edit_buildings(directory, shuffle_heights)
    streets = gpd.read_parquet(directory / "streets.parquet")
    streets[streets.index % 4 > 0].to_parquet(directory / "streets.parquet")
    models = list_artifacts(directory, "models")
    stopped = scenario.run_month(6, exit_status=2)
    assert stopped.last_run.status == "stopped"
    assert list_artifacts(directory, "models") == models

    scenario.webhook_calls.clear()
    api.accept(stopped.last_run.id, directory, reason="a new survey")
    height = api.status(directory).models["height"]
    assert height.version == scenario.first_status.models["height"].version
    assert not height.gate.passed
    (result,) = scenario.request_heights(scenario.retained_id)["results"]
    assert result["month"] == get_month_offset(6)
    assert "The gate refused height" in scenario.webhook_calls[0]["text"]
    assert {"target": "height"} in scenario.list_active_series("urbanlens_last_run_refused")
    assert "form" in [labels["of"] for labels in scenario.list_active_series("urbanlens_drifted")]
    assert "DRIFT     height: form" in run_command("status", directory).stdout


def check_history_and_model_card(scenario):
    page = (scenario.directory / "workspace/history.html").read_text()
    for text in "&lt;b&gt;the boundary moved", "it had not", "The gate refused height", "stopped":
        assert text in page
    card = api.card("height", scenario.directory)
    assert card.month == get_month_offset(0)
    assert card.inputs["synthetic_town"]["buildings"].rows == 3649
    assert (
        card.verdicts["height"].metrics == api.status(scenario.directory).models["height"].metrics
    )


def check_pruning_keeps_what_is_needed(scenario, good_release):
    """The served release, the rollback target and the next run's inputs must all survive."""
    directory = scenario.directory
    online_store = directory / "workspace/feast/online.db"
    size_before = online_store.stat().st_size
    assert api.prune(directory, keep=2).removed["features"] > 0
    assert online_store.stat().st_size < size_before / 2
    artifacts = list_artifacts(directory, *DATA_KINDS)
    scenario.run_month(7)
    assert list_artifacts(directory, *DATA_KINDS) == artifacts
    with pytest.raises(api.InputError, match="pruned"):
        api.rollback(directory, to=scenario.first_status.release)
    api.rollback(directory, to=good_release)
    scenario.assert_online_store_matches_release()
