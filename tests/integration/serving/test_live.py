import asyncio
import hashlib
import time
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from threading import Event

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
import torch
from PIL import Image

from tests.changes import edit_buildings
from tests.commands import serve_workspace
from tests.live import assert_footprint_features_match, assert_service_returns_heights
from urbanlens import api
from urbanlens.errors import OverloadedError
from urbanlens.evaluation.verdict import Finding, SubsetVerdict
from urbanlens.features.imagery import views
from urbanlens.features.imagery.decoding import decode_upright
from urbanlens.serving.executor import BoundedExecutor
from urbanlens.serving.inference import InferenceWorker
from urbanlens.serving.routes.live import add_subset_metrics
from urbanlens.workspace import releases, tables
from urbanlens.workspace.store import Workspace


def test_live_height_known_ids_equal_the_stored_rows(service, demo):
    assert_service_returns_heights(service, api.predictions("height", demo[0])[::7])


def test_live_footprint_of_known_building_gets_its_features_and_height(service, demo):
    assert_footprint_features_match(service, demo[0], api.predictions("height", demo[0])[::400])


def test_live_footprint_on_empty_ground_replaces_no_building(service, demo):
    west, south, *_ = api.predictions("height", demo[0]).total_bounds
    shape = shapely.box(west - 6e-4, south - 3e-4, west - 4e-4, south - 2e-4)
    body = {"geometry": shape.__geo_interface__, "explain": True}
    (result,) = service.post("/v1/live/footprint", json=body).json()["results"]
    assert result["replaces"] == []
    assert result["height_low_m"] < result["height_m"] < result["height_high_m"]
    effects = [abs(reason["effect"]) for reason in result["explanation"]]
    assert effects == sorted(effects, reverse=True) != []


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (shapely.box(0, 0, 1e-4, 1e-4), "from every building"),
        (shapely.box(0, 0, 1, 1), "across"),
        (shapely.box(0, 0, 0, 1e-4), "an area"),
        (shapely.box(259_000, 665_000, 259_010, 665_010), "less than or equal to 180"),
        (shapely.Point(0, 0).buffer(1e-4, 600), "vertices"),
    ],
)
def test_live_footprint_invalid_geometry_gets_400(service, shape, message):
    response = service.post("/v1/live/footprint", json={"geometry": shape.__geo_interface__})
    assert (response.status_code, response.json()["error"][:8]) == (400, "geometry")
    assert message in response.json()["error"]


def test_live_energy_known_ids_equal_the_stored_rows_with_explanations(service, demo):
    stored = api.predictions("energy", demo[0])[::170][:19]
    body = {"building_ids": ["nowhere", *stored["building_id"]], "explain": True}
    unknown, *results = service.post("/v1/live/energy", json=body).json()["results"]
    live = pd.DataFrame(results)
    assert not unknown["found"]
    np.testing.assert_allclose(live["p_high"], stored["p_high"], atol=2e-4)
    assert list(live["sources_used"].fillna("")) == list(stored["sources_used"].fillna(""))
    assert {reason["feature"] for entries in live["explanation"] for reason in entries} >= {
        "aerial",
        "table",
    }


def test_live_wellbeing_photos_of_a_zone_give_its_stored_score(service, demo):
    workspace, zones = Workspace(demo[0] / "workspace"), api.predictions("wellbeing", demo[0])
    snapshot = releases.load_current(workspace).targets["energy"].snapshot
    places = tables.read_subjects(workspace, snapshot, "places")
    files = {
        hashlib.sha256(c := f.read_bytes()).hexdigest()[:32]: c for f in demo[0].glob("photos/*")
    }

    def scores(zone):
        digests = places[places["zone_id"] == zone]["digests"].explode()
        response = service.post(
            "/v1/live/wellbeing/photos", files=[("photos", files[d]) for d in digests]
        )
        return [result["score"] for result in response.json()["results"]]

    zone_ids = places["zone_id"].unique()[::60]
    with ThreadPoolExecutor() as pool:
        live = list(pool.map(scores, zone_ids))
    stored = [list(zones[zones["zone_id"] == zone]["score"]) for zone in zone_ids]
    np.testing.assert_allclose(live, stored, atol=0.05)


def test_inference_in_float32_and_bfloat16_agree_within_tolerance(demo, monkeypatch):
    workspace = Workspace(demo[0] / "workspace")
    version = releases.load_current(workspace).targets["energy"].model
    photos = [read_street_view(demo[0], f"{index:04}") for index in range(40)]
    jobs = [{"model": version, "rows": [{}], "photos": {"facade": [photo]}} for photo in photos]
    found = []
    for native in True, False:
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda has=native: {"avx512_bf16": has})
        found.append([rows[0]["p_high"] for rows in InferenceWorker(workspace).run_jobs(jobs)])
    assert found[0] != found[1]
    np.testing.assert_allclose(*found, atol=0.03)


def encode_image(size=(64, 64), colour="grey", mode="RGB"):
    Image.new(mode, size, colour).save(stream := BytesIO(), "PNG")
    return stream.getvalue()


def encode_png(pixels):
    Image.fromarray(np.moveaxis(pixels, 0, 2)).save(stream := BytesIO(), "PNG")
    return stream.getvalue()


def read_street_view(directory, name="0500"):
    with Image.open(directory / f"photos/{name}.jpg") as image:
        return encode_png(views.render_place_views(decode_upright(image, True), True)[0])


def test_facade_is_answered_with_the_score_of_the_inputs_used(service, demo):
    def estimate(**data):
        files = {"facade": read_street_view(demo[0])}
        return service.post("/v1/live/energy/photos", files=files, data=data).json()["results"][0]

    home = api.predictions("energy", demo[0]).query("sources_used == 'aerial,thermal,form,census'")
    alone, joined = estimate(), estimate(building_id=home["building_id"].iloc[0])
    assert alone["sources_used"] == alone["inputs"] == "facade"
    assert joined["sources_used"] == joined["inputs"] == "facade,aerial,thermal,form,census"
    assert 0.5 < alone["metrics"]["macro_f1_high"] < joined["metrics"]["macro_f1_low"]


def test_panorama_is_cut_to_the_building_as_in_training(service, demo):
    homes = api.predictions("energy", demo[0]).query("sources_used.str.count(',') == 4")
    photos = pd.read_csv(demo[0] / "photos.csv")
    cameras = gpd.GeoSeries.from_xy(photos["lon"], photos["lat"], crs=4326).to_crs(27700)
    live = []
    for home in homes[::200].to_crs(27700).itertuples():
        photo = photos.loc[cameras.distance(home.geometry).idxmin()]
        files = {"facade": (demo[0] / photo["file"]).read_bytes()}
        data = photo[["lon", "lat", "heading"]].to_dict() | {"building_id": home.building_id}
        response = service.post("/v1/live/energy/photos", files=files, data=data)
        live.append(response.json()["results"][0]["p_high"])
    assert np.median(np.abs(live - homes["p_high"][::200])) < 0.01
    without_pose = service.post("/v1/live/energy/photos", files=files)
    assert (without_pose.status_code, "a panorama needs" in without_pose.text) == (400, True)


def test_street_photos_are_answered_with_the_score_of_their_view_count(service, demo):
    def estimate(*contents):
        files = [("photos", content) for content in contents]
        return service.post("/v1/live/wellbeing/photos", files=files).json()["results"][0]

    panoramas = [path.read_bytes() for path in sorted(demo[0].glob("photos/05*"))[:4]]
    one, sixteen = estimate(read_street_view(demo[0])), estimate(*panoramas)
    assert (one["inputs"], sixteen["inputs"]) == ("1 view", "16 views")
    assert one["metrics"]["mae"] > sixteen["metrics"]["mae"]
    noise = encode_png(np.random.default_rng(0).integers(256, size=(3, 64, 64), dtype=np.uint8))
    assert (sixteen["out_of_range"], estimate(noise)["out_of_range"]) == (False, True)


def test_subset_that_does_not_beat_chance_is_refused():
    failed = SubsetVerdict(findings=[Finding(passed=False, reason="It is no better than chance.")])
    assert "no better than chance" in add_subset_metrics({"inputs": "facade"}, {"facade": failed})
    assert "not been tested" in add_subset_metrics({"inputs": None}, {"facade": failed})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"/etc/hosts", "complete"),
        (encode_image()[:60], "complete"),
        (encode_image((9000, 9000), 0, "1"), "pixels"),
        (encode_image(colour="black"), "blank"),
        (encode_image(colour="white"), "blank"),
    ],
    ids=range(5),
)
def test_photo_route_invalid_file_names_its_field(service, content, message):
    response = service.post("/v1/live/energy/photos", files={"aerial": content})
    assert (response.status_code, response.json()["error"][:7]) == (400, "aerial:")
    assert message in response.text


def test_executor_at_capacity_rejects_and_batches_queued_requests():
    executor, calls = BoundedExecutor(3), []

    async def burst():
        requests = (executor.run_batched("a", [number], calls.append) for number in range(5))
        return await asyncio.gather(*requests, return_exceptions=True)

    assert [type(end) for end in asyncio.run(burst())][2:] == [type(None), *2 * [OverloadedError]]
    assert calls == [[0, 1, 2]]


def test_service_release_and_rollback_under_load_fail_no_request(town):
    first, old = api.status(town).release, api.predictions("height", town)
    edit_buildings(town, lambda table: table.assign(height=table["height"] * 1.02))
    second, new = api.run(town).release, api.predictions("height", town)
    body, over = {"building_ids": list(old["building_id"][:20])}, Event()
    heights = {first: list(old["height_m"][:20]), second: list(new["height_m"][:20])}
    assert heights[first] != heights[second]
    seen = {route: [] for route in ("/v1/height", "/v1/live/height")}

    def load(route):
        while not over.is_set():
            response = client.post(route, json=body).raise_for_status().json()
            assert [r["height_m"] for r in response["results"]] == heights[response["release"]]
            seen[route].append(response["release"])

    with serve_workspace(town) as client, ThreadPoolExecutor(6) as pool:
        callers = [pool.submit(load, route) for route in 3 * list(seen)]
        for release in second, first, second:
            api.rollback(town, to=release)
            while not all(entries[-5:] == 5 * [release] for entries in seen.values()):
                if any(caller.done() for caller in callers):
                    break
                time.sleep(0.05)
        over.set()
        assert [caller.result() for caller in callers] == 6 * [None]
