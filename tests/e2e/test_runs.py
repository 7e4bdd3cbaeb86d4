"""The real pipeline, through KFP's local runner, on the synthetic town."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from tests.changes import (
    edit_buildings,
    edit_config,
    forget_releases,
    get_month_offset,
    list_artifacts,
    make_model_outdated,
    shuffle_heights,
)
from tests.commands import read_status, run_command
from tests.towns import generate_houses
from urbanlens import api, months
from urbanlens.demo.town import generate_town


def test_demo_prints_one_line_per_step_and_logs_the_runner_output(demo):
    directory, stdout = demo
    model_steps = ["decide", "train", "evaluate", "predict"]
    expected = ["plan", "ingest", "features", "embed", "publish", "check"]
    expected += [*3 * model_steps, "release", "report"]
    step_lines = stdout.split("\n\n")[0].splitlines()[1:]
    assert [line.split()[0] for line in step_lines] == expected
    (log,) = directory.glob("workspace/runs/*/runner.log")
    assert "KFP Executor" in log.read_text()
    assert "KFP" not in stdout
    events = [json.loads(line) for line in re.findall(r'{"time".*', log.read_text())]
    assert {event["run"] for event in events} == {log.parent.name}
    assert [event["step"] for event in events if event["event"] == "done"] == expected


def test_demo_height_model_halves_the_error_of_a_constant(demo):
    status = read_status(demo[0])
    height = status["models"]["height"]
    assert status["release"].startswith(status["month"])
    assert height["gate"]["passed"]
    assert height["metrics"]["mae"] < 0.5 * height["metrics"]["constant_mae"]


def test_demo_predicts_exactly_the_buildings_inside_the_boundary(demo):
    buildings, _, boundary = generate_town()
    inside = buildings[buildings.centroid.within(boundary.geometry[0])].set_index("id")
    predicted = api.predictions("height", demo[0]).set_index("building_id")
    assert sorted(predicted.index) == sorted(inside.index) != sorted(buildings["id"])
    predicted = predicted.loc[inside.index]
    heights = predicted["height_m"]
    np.testing.assert_array_equal(predicted["height_measured_m"], inside["height"])
    np.testing.assert_array_equal(predicted["height_best_m"], inside["height"].fillna(heights))
    assert heights.between(predicted["height_low_m"], predicted["height_high_m"]).all()
    assert predicted.to_crs(inside.crs).hausdorff_distance(inside, align=False).max() < 0.01


def test_first_run_with_shuffled_heights_is_refused_and_releases_nothing(small_town):
    forget_releases(small_town)
    artifacts = list_artifacts(small_town, "features", "releases")
    edit_buildings(small_town, lambda buildings: shuffle_heights(buildings)[::-1])
    # Any model meets this threshold, so only the comparison with a constant can refuse it.
    edit_config(small_town, "[models.height]", "[models.height]\ngate = { max_mae = 99 }")
    run_command("run", small_town, status=3)
    status = read_status(small_town)
    assert (status["release"], status["models"]["height"]["version"]) == (None, None)
    assert "no better than a constant" in status["models"]["height"]["gate"]["reasons"][0]
    assert list_artifacts(small_town, "features", "releases") == artifacts
    with pytest.raises(api.InputError, match="no height model"):
        api.predictions("height", small_town)


def test_run_with_outdated_model_carries_its_predictions_forward_as_stale(small_town):
    expected = api.predictions("height", small_town)
    make_model_outdated(*list_artifacts(small_town, "models"))
    options = ["--month", get_month_offset(1), "--allow-future", "--retrain", "never"]
    assert "STALE" in run_command("run", small_town, *options).stdout
    assert read_status(small_town)["models"]["height"]["stale_since"] == expected["month"][0]
    pd.testing.assert_frame_equal(api.predictions("height", small_town), expected)


def test_run_with_heights_in_centimetres_fails_before_publishing(small_town):
    release = read_status(small_town)["release"]
    features = list_artifacts(small_town, "features")
    edit_buildings(small_town, lambda table: table.assign(height=table["height"] * 100))
    (message,) = run_command("run", small_town, status=2).stderr.splitlines()
    assert "buildings.gpkg" in message
    assert "centimetres" in message
    status = read_status(small_town)
    assert (status["release"], status["last_run"]["status"]) == (release, "failed")
    assert list_artifacts(small_town, "features") == features
    assert "centimetres" in (small_town / status["last_run"]["report"]).read_text()


def test_run_with_too_few_labels_is_refused(tmp_path):
    generate_houses().to_file(tmp_path / "b.gpkg")
    config = api.init(tmp_path, buildings=tmp_path / "b.gpkg")
    assert "Too few labelled rows" in run_command("run", config, status=3).stdout


def test_run_for_earlier_month_without_snapshot_is_refused(small_town):
    result = run_command("run", small_town, "--month", "2001-01", status=2)
    assert "no stored snapshot" in result.stderr


@pytest.mark.parametrize(("month", "message"), [("01/02", "not a month"), ("2972-01", "years")])
def test_parse_month_with_invalid_month_raises(month, message):
    with pytest.raises(api.InputError, match=message):
        months.parse_month(month)
