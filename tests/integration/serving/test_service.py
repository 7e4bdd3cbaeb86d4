import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import geopandas as gpd
import httpx
import pandas as pd
import pytest
import shapely

from tests.changes import forget_releases
from tests.commands import run_command, serve_workspace
from tests.forking import PYTHON
from urbanlens import api
from urbanlens.errors import UrbanlensError
from urbanlens.serving.smoke import run_smoke_test
from urbanlens.workspace import releases
from urbanlens.workspace.checksums import write_manifest
from urbanlens.workspace.store import Workspace


def test_lookup_results_equal_the_export_in_request_order(service, demo):
    sample = api.predictions("height", demo[0]).sample(500, random_state=0)
    ids = ["nowhere", *sample["building_id"], sample["building_id"].iloc[0]]
    response = service.post("/v1/height", json={"building_ids": ids}).json()
    unknown, *results, repeated = response["results"]
    assert response["release"] == api.status(demo[0]).release
    assert unknown == {"building_id": "nowhere", "found": False}
    assert repeated == results[0]
    assert [shapely.geometry.shape(result["geometry"]) for result in results] == list(
        sample.geometry
    )
    expected = json.loads(
        sample.drop(columns="geometry").assign(found=True).to_json(orient="records")
    )
    assert [{name: result[name] for name in expected[0]} for result in results] == expected


@pytest.mark.parametrize(
    ("ids", "results"), [([], []), ([7], [{"building_id": "7", "found": False}])]
)
def test_lookup_empty_list_and_numeric_ids_are_accepted(service, ids, results):
    assert service.post("/v1/height", json={"building_ids": ids}).json()["results"] == results


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({}, "building_ids"),
        ({"building_ids": "a"}, "building_ids"),
        ({"building_ids": [None]}, "building_ids"),
        ({"building_ids": ["a"] * 10_001}, "building_ids"),
        ({"building_ids": ["a"], "region": "atlantis"}, "region"),
    ],
)
def test_request_with_invalid_field_names_it(service, body, field):
    response = service.post("/v1/height", json=body)
    assert response.status_code == 400
    assert field in response.text


@pytest.mark.parametrize(
    ("content", "kind", "status"),
    [
        (b"{", "application/json", 400),
        (b"\xff\xfe", "application/json", 400),
        (b"[" * 100_000, "application/json", 400),
        (b" " * (2 << 20), "application/json", 413),
        (b"a", "text/plain", 415),
        (b"a", "multipart/form-data", 415),
        (pickle.dumps({"building_ids": []}), "application/vnd.bentoml+pickle", 415),
    ],
    ids=range(7),
)
def test_request_with_invalid_body_is_refused(service, content, kind, status):
    response = service.post("/v1/height", content=content, headers={"Content-Type": kind})
    assert response.status_code == status


@pytest.mark.parametrize("given", [None, "Bearer", "Bearer third", "Basic second", b"Bearer \xe9"])
def test_request_without_key_is_refused_except_probes(service, given):
    headers = {"Authorization": given} if given else {}
    with httpx.Client(base_url=service.base_url, headers=headers, trust_env=False) as client:
        assert client.post("/v1/height", json={"building_ids": []}).status_code == 401
        for path in "/v1/release", "/metrics", "/v1/tiles/height/14/0/0", "/assets/../metrics":
            assert client.get(path).status_code == 401
        assert client.get("/readyz").status_code == 200
        assert "synthetic" not in client.get("/docs.json").raise_for_status().text


def test_serve_public_host_without_keys_is_refused(demo):
    assert (
        "URBANLENS_API_KEYS" in run_command("serve", demo[0], "--host", "0.0.0.0", status=2).stderr
    )


def test_serve_port_in_use_is_named(service, demo):
    assert (
        "Cannot listen"
        in run_command("serve", demo[0], "--port", service.base_url.port, status=2).stderr
    )


def test_service_without_release_or_keys_returns_503_to_localhost_only(town):
    forget_releases(town)
    with serve_workspace(town) as client:
        assert client.post("/v1/height", json={"building_ids": ["a"]}).status_code == 503
        assert client.get("/v1/release", headers={"Host": "other.example"}).status_code == 403
        response = client.get("/docs.json", headers={"Origin": "https://app.example"})
        assert "access-control-allow-origin" not in response.raise_for_status().headers


def test_smoke_test_wrong_response_refuses_the_release(town):
    (path,) = town.glob("workspace/predictions/*/answers.json")
    path.write_bytes(path.read_bytes().replace(b'"floors":2', b'"floors":9'))
    write_manifest(path.parent)
    workspace = Workspace(town / "workspace")
    with pytest.raises(UrbanlensError, match="did not return the stored row"):
        run_smoke_test(workspace, releases.load_current(workspace))


@pytest.mark.parametrize(("origin", "status"), [("app", 200), ("other", 400)])
def test_cors_allows_only_listed_origins(service, origin, status):
    headers = {"Origin": f"https://{origin}.example", "Access-Control-Request-Method": "POST"}
    assert service.options("/v1/height", headers=headers).status_code == status


def test_metrics_count_requests_by_route_template(service):
    service.get("/v1/height/features?bbox=0,0,1,1")
    service.get("/made-up")
    text = service.get("/metrics").text
    assert 'route="/v1/{model}/features",status="200"' in text
    assert "made-up" not in text


def test_point_inside_a_building_returns_it_and_its_zone(service, demo):
    building = api.predictions("energy", demo[0]).iloc[1234]
    point, zones = building.geometry.point_on_surface(), api.predictions("wellbeing", demo[0])
    response = service.get("/v1/point", params={"lon": point.x, "lat": point.y}).json()
    assert (
        response["height"]["building_id"]
        == response["energy"]["building_id"]
        == building["building_id"]
    )
    assert [r["zone_id"] for r in response["wellbeing"]] == list(
        zones[zones.contains(point)]["zone_id"]
    )
    assert response["model_versions"]["energy"] == building["model_version"]
    nowhere = service.get("/v1/point?lon=0&lat=0").json()
    assert (nowhere["height"], nowhere["wellbeing"]) == (None, [])


@pytest.mark.parametrize("size", [0.35, 0.5, 1])
@pytest.mark.parametrize("model", ["height", "wellbeing"])
def test_features_pages_contain_each_intersecting_shape_once(service, demo, model, size):
    table, features = api.predictions(model, demo[0]), []
    box = shapely.affinity.scale(shapely.box(*table.total_bounds), size, 0.8 * size)
    query = {"bbox": ",".join(map(str, box.bounds)), "limit": 37, "cursor": "0"}
    while query["cursor"]:
        page = service.get(f"/v1/{model}/features", params=query).json()
        features, query["cursor"] = features + page["features"], page["next"]
    found, name = gpd.GeoDataFrame.from_features(features), table.columns[0]
    assert len(found) > 37
    assert sorted(found[name]) == sorted(table[table.intersects(box)][name])


def test_uprn_lookup_returns_its_certificate_and_building_estimate(service, demo):
    uprns = pd.read_csv(demo[0] / "uprns.csv")[::7]
    points = gpd.points_from_xy(uprns["LONGITUDE"], uprns["LATITUDE"], crs=4326)
    expected = gpd.GeoDataFrame(uprns, geometry=points).sjoin(api.predictions("energy", demo[0]))
    certificates = pd.read_csv(demo[0] / "certificates.csv", skiprows=[1])
    latest = certificates.sort_values("LODGEMENT_DATE").groupby("BUILDING_REFERENCE_NUMBER").last()
    latest = latest.set_index("OSG_REFERENCE_NUMBER")
    requested = [1, *map(str, expected["UPRN"])]
    unknown, *results = service.post("/v1/uprn", json={"uprns": requested}).json()["results"]
    assert unknown == {"uprn": 1, "found": False}
    assert [r["energy"]["building_id"] for r in results] == list(expected["building_id"])
    for result in results:
        certificate = result["certificate"]
        if result["uprn"] in latest.index:
            row = latest.loc[result["uprn"]]
            assert (certificate["band"], certificate["date"]) == (
                row["CURRENT_ENERGY_RATING"],
                row["LODGEMENT_DATE"],
            )
        valid, estimate = certificate and not certificate["expired"], result["energy"]["efficiency"]
        assert (result["go_by"] == "estimate") == bool(estimate and not valid)
    assert {result["go_by"] for result in results} >= {"certificate", "estimate"}


def test_schemathesis_finds_no_server_error(service, tmp_path):
    options = "--checks=not_a_server_error,response_schema_conformance", "--max-examples=12"
    options += "--seed=0", "--generation-database=none", "--header=Authorization: Bearer first"
    command = [Path(PYTHON).with_name("st"), "run", f"{service.base_url}/docs.json"]
    completed = subprocess.run(
        [*command, *options, "--phases=examples,coverage,fuzzing"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert completed.returncode == 0, completed.stdout[-6000:]


def test_bentoml_build_succeeds(tmp_path):
    command = [sys.executable, "-m", "bentoml", "build", Path(__file__).parents[3]]
    subprocess.run(command, env=os.environ | {"BENTOML_HOME": str(tmp_path)}, check=True)
    (built,) = tmp_path.glob("bentos/urbanlens/*/bento.yaml")
    assert "urbanlens-networks" in built.read_text()
    assert (built.parent / "src/serving/pages/map.js").exists()


def test_tile_contains_its_buildings_with_their_heights(service, demo, tmp_path):
    table, size = api.predictions("height", demo[0]).to_crs(3857), 40_075_016.686 / 2**15
    x, y = (2**14 + table.centroid.get_coordinates().mean() * [1, -1] // size).astype(int)
    (file := tmp_path / f"15-{x}-{y}.pbf").write_bytes(
        service.get(f"/v1/tiles/height/15/{x}/{y}").content
    )
    drawn = gpd.read_file(file)
    left, top = (x - 2**14) * size, (2**14 - y) * size
    inside = table[table.within(shapely.box(left, top - size, left + size, top))]
    joined = inside.set_geometry(inside.centroid).sjoin(drawn)
    assert len(joined) == len(inside) > 100
    assert list(joined["value"]) == pytest.approx(list(joined["height_best_m"]))
    assert service.get("/v1/tiles/height/5/15/9").status_code == 204
