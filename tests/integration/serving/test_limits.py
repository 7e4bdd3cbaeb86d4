import asyncio
import socket
import time
from contextlib import ExitStack
from io import BytesIO

import geopandas as gpd
import numpy as np
import psutil
import pytest
from PIL import Image
from starlette.responses import Response

from tests.commands import serve_workspace
from tests.polygons import make_comb, make_star, make_zigzag_ring
from urbanlens import api
from urbanlens.errors import InputError, OverloadedError
from urbanlens.models.energy import dwellings
from urbanlens.models.height.schemas import Footprint
from urbanlens.serving import jobs, response_size, schemas, tiles, uploads
from urbanlens.serving.executor import BoundedExecutor
from urbanlens.serving.inference import InferenceWorker
from urbanlens.serving.middleware import bodies, request_validation
from urbanlens.serving.release_watcher import ReleaseWatcher
from urbanlens.workspace.store import Workspace

WORLD = -180, -90, 180, 90


@pytest.fixture(scope="module")
def loaded(demo):
    return ReleaseWatcher(Workspace(demo[0] / "workspace"), None).require_release()


def encode_photo(size, mode="1", image_format="PNG"):
    Image.linear_gradient("L").resize(size, 0).convert(mode, dither=0).save(
        stream := BytesIO(), image_format
    )
    return stream.getvalue()


def list_service_processes(client):
    """The command that serves `client`, and then its descendants."""
    option = f"--port={client.base_url.port}"
    (command,) = (p for p in psutil.Process().children() if option in p.cmdline())
    return [command, *command.children(recursive=True)]


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def send_request(middleware, path, chunks=(b"",), is_complete=True, interval_seconds=0):
    """Return the status of a request whose body is `chunks`, and then stalls unless complete."""
    remaining, responses = list(chunks), []

    async def receive():
        await asyncio.sleep(interval_seconds if remaining else 3600)
        body = remaining.pop(0)
        return {"type": "http.request", "body": body, "more_body": remaining or not is_complete}

    async def send(message):
        responses.append(message)

    scope = {"type": "http", "path": path, "headers": [], "client": ("127.0.0.1", 1)}
    await middleware(scope, receive, send)
    return responses[0]["status"]


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (make_star(1999), "edges lie on top of each other"),
        (make_star(47), "self-intersections"),
        (make_zigzag_ring(2, 900), "edges lie on top of each other"),
        (make_comb(20, 600, 5), "perimeter"),
        (make_comb(2, 1390, 1390), "bounding box covers"),
    ],
    ids=["dense star", "star", "zigzag", "comb", "whole town"],
)
def test_footprint_too_expensive_gets_400(service, demo, shape, message):
    centre = api.predictions("height", demo[0]).to_crs(27700).get_coordinates().median()
    offset = centre.to_numpy() - shape.envelope.centroid.coords[0]
    geometry = gpd.GeoSeries([shape], crs=27700).translate(*offset).to_crs(4326)[0]
    response = service.post("/v1/live/footprint", json={"geometry": geometry.__geo_interface__})
    assert (response.status_code, message in response.text) == (400, True), response.text[:200]


def test_footprint_with_many_invalid_positions_has_few_errors():
    with pytest.raises(ValueError, match="geometry") as raised:
        Footprint(geometry={"type": "Polygon", "coordinates": [[0] * 100] * 100})
    assert raised.value.error_count() <= 2


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("/v1/height", {"json": {"building_ids": [], "month": "2020-01"}}),
        ("/v1/wellbeing", {"json": {"month": []}}),
        ("/v1/uprn", {"json": {"uprns": [], "month": 1}}),
        ("/v1/live/energy", {"json": {"building_ids": [], "month": 1}}),
        ("/v1/live/footprint", {"json": {"month": 1}}),
        ("/v1/live/energy/photos", {"files": {"facade": b"a"}, "data": {"month": "1"}}),
        ("/v1/live/wellbeing/photos", {"files": {"photos": b"a", "month": b"a"}}),
        ("/v1/height?month=2020-01", {"json": {"building_ids": []}}),
        ("/v1/live/height?month=2020-01", {"json": {"building_ids": []}}),
        ("/v1/point?lon=0&lat=0&month=1", {}),
        ("/v1/height/features?bbox=0,0,1,1&month=1", {}),
        ("/v1/release?month=", {}),
        ("/v1/tiles/height/5/15/9?month=1", {}),
    ],
)
def test_request_with_unknown_field_gets_400_naming_it(service, path, options):
    response = service.request("POST" if options else "GET", path, **options)
    assert response.status_code == 400
    assert response.json()["error"].startswith("month: unknown")


def test_service_with_stalled_bodies_answers_other_requests(service):
    head = (
        b"POST /v1/height HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer first\r\n"
        b"Content-Length: 1000000\r\nExpect: 100-continue\r\n\r\n"
    )
    with ExitStack() as connections:
        for _ in range(request_validation.MAX_CONCURRENT_REQUESTS):
            connection = socket.create_connection(("127.0.0.1", service.base_url.port), 60)
            connections.enter_context(connection).sendall(head)
            assert b"100 Continue" in connection.recv(100)  # so the service waits for the body
        for path in "/metrics", "/readyz", "/v1/release":
            assert service.get(path).status_code == 200


@pytest.mark.parametrize("timeout", ["IDLE_TIMEOUT_SECONDS", "TOTAL_TIMEOUT_SECONDS"])
def test_middleware_body_past_a_timeout_gets_408(monkeypatch, timeout):
    monkeypatch.setattr(bodies, timeout, 0.01)
    request = send_request(
        request_validation.RequestValidationMiddleware(Response()),
        "/v1/height",
        [b"{"] * 3,
        True,
        0.05,
    )
    assert asyncio.run(request) == 408


def test_middleware_exhausted_upload_budget_sheds_only_uploads_until_released(monkeypatch):
    monkeypatch.setattr(request_validation, "MAX_TOTAL_UPLOAD_BYTES", 10)
    middleware = request_validation.RequestValidationMiddleware(Response())

    async def send_requests():
        stalled = asyncio.create_task(send_request(middleware, "/photos", [b"x" * 8], False))
        await asyncio.sleep(0.01)
        statuses = [await send_request(middleware, path, [b"xxx"]) for path in ("/photos", "/v1")]
        stalled.cancel()
        await asyncio.wait([stalled])
        return [*statuses, await send_request(middleware, "/photos", [b"x" * 10])]

    assert asyncio.run(send_requests()) == [429, 200, 200]


@pytest.mark.parametrize(("path", "status"), [("/v1/release", 429), ("/metrics", 200)])
def test_middleware_at_capacity_shed_all_but_metrics(monkeypatch, path, status):
    monkeypatch.setattr(request_validation, "MAX_CONCURRENT_REQUESTS", 0)
    assert (
        asyncio.run(send_request(request_validation.RequestValidationMiddleware(Response()), path))
        == status
    )


def test_street_photos_are_kept_at_the_encoder_size():
    places = uploads.prepare_street_photos(
        [encode_photo((140, 5700)), encode_photo((128, 64))], 4, 32
    )
    assert [np.shape(place) for place in places] == [(1, 3, 32, 32), (4, 3, 32, 32)]


@pytest.mark.parametrize(
    ("size", "image_format"), [((8, 65_536), "PNG"), ((5001, 5000), "TIFF")], ids=["side", "TIFF"]
)
def test_photo_past_a_pixel_limit_gets_400(service, size, image_format):
    files = {"photos": encode_photo(size, "1", image_format)}
    response = service.post("/v1/live/wellbeing/photos", files=files)
    assert (response.status_code, "The limit for" in response.text) == (400, True)


def test_networks_queue_admits_one_largest_job_and_sheds_a_second():
    Image.new("1", (10_000, schemas.MAX_PIXELS // 10_000)).save(stream := BytesIO(), "PNG")
    cost = jobs.estimate_cost({"photos": {"street": [stream.getvalue()] * schemas.MAX_PHOTOS}})
    queue = BoundedExecutor(jobs.QUEUE_CAPACITY)
    with ExitStack() as queued:
        queued.enter_context(queue.reserve(cost))
        queued.enter_context(queue.reserve(jobs.estimate_cost({"photos": {}})))
        with pytest.raises(OverloadedError):
            queued.enter_context(queue.reserve(cost))


def test_networks_job_past_its_deadline_is_skipped(loaded):
    job = {"model": loaded.release.targets["energy"].model, "rows": [{}], "deadline": 0}
    (result,) = InferenceWorker(loaded.workspace).run_jobs(
        [job | {"photos": {"facade": [b"unread"]}}]
    )
    assert isinstance(result, OverloadedError)


def test_results_past_the_response_limit_are_refused(loaded, demo, monkeypatch):
    zone_id = loaded.model_overviews["wellbeing"]["examples"][0]["id"]
    uprns = np.loadtxt(demo[0] / "uprns.csv", int, delimiter=",", skiprows=1, usecols=0)
    monkeypatch.setattr(response_size, "MAX_RESPONSE_BYTES", 100_000)
    assert response_size.read_results(loaded.get_lookup("wellbeing"), [zone_id], None)
    with pytest.raises(InputError, match="zone_ids: the response"):
        response_size.read_results(loaded.get_lookup("wellbeing"), [zone_id] * 10_000, None)
    with pytest.raises(InputError, match="uprns: the response"):
        dwellings.describe_dwellings(loaded, uprns[::50].tolist() * 10)


def test_page_past_the_response_limit_ends_early_and_loses_nothing(loaded, monkeypatch):
    lookup = loaded.get_lookup("wellbeing")
    monkeypatch.setattr(response_size, "MAX_RESPONSE_BYTES", 1)
    first, cursor = response_size.read_page(lookup, WORLD, 10_000, 0)
    next_page, _ = lookup.read_page(WORLD, 10_000, cursor)
    assert sorted(first + next_page) == sorted(lookup.read_page(WORLD, 10_000, 0)[0])


def test_tile_past_the_building_limit_holds_a_sample(loaded, monkeypatch, tmp_path):
    monkeypatch.setattr(tiles, "MAX_TILE_BUILDINGS", 20)
    content = tiles.render_tile("height", loaded.get_lookup("height").directories, 12, 2034, 1266)
    (path := tmp_path / "12-2034-1266.pbf").write_bytes(content)
    assert 10 < len(gpd.read_file(path)) <= 20


def test_readyz_with_unresponsive_networks_gets_503(service):
    (networks,) = (
        p for p in list_service_processes(service) if "urbanlens-networks" in p.cmdline()
    )
    networks.suspend()
    try:
        assert (service.get("/readyz").status_code, service.get("/livez").status_code) == (503, 200)
    finally:
        networks.resume()
    assert service.get("/readyz").status_code == 200


@pytest.mark.skipif(not psutil.LINUX, reason="memory maps are listed only on Linux")
def test_main_worker_after_a_live_request_has_not_loaded_torch(service, loaded):
    body = {"building_ids": [loaded.model_overviews["energy"]["examples"][0]["id"]]}
    service.post("/v1/live/energy", json=body).raise_for_status()
    with_torch = [
        "urbanlens-networks" in process.cmdline()
        for process in list_service_processes(service)
        if any("libtorch" in mapping.path for mapping in process.memory_maps())
    ]
    assert with_torch == [True]


def test_serve_killed_with_sigkill_leaves_no_process(demo):
    with serve_workspace(demo[0], forked=False) as client:
        client.get("/v1/tiles/height/12/0/0").raise_for_status()  # which starts the tile process
        command, *descendants = list_service_processes(client)
        command.kill()
    deadline = time.monotonic() + 60
    while any(map(is_alive, descendants)) and time.monotonic() < deadline:
        time.sleep(0.05)
    survivors = list(filter(is_alive, descendants))
    for process in survivors:
        process.kill()
    assert (len(descendants), survivors) == (4, [])
