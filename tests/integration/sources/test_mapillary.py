"""`fetch-photos`, against a local server that behaves as Mapillary is said to."""

import json
from io import BytesIO

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image

from tests.commands import run_command
from tests.regions import write_config
from tests.servers import serve_http
from urbanlens import api
from urbanlens.sources.mapillary import Photo

# A crowd that fills a search by itself, in which photo 7 is a panorama, and a row of lone photos.
PLACES = [(14.4202 + n * 1e-7, 50.0872) for n in range(2100)]
PLACES += [(14.412 + n * 0.002, 50.0895) for n in range(10)]


class Service:
    def __init__(self):
        self.url, self.searches, self.downloads, self.faults = "", [], [], {}

    def photo(self, n, signature):
        return {
            "id": str(n),
            "geometry": {"type": "Point", "coordinates": PLACES[n]},
            "compass_angle": 90,
            "captured_at": 1_700_000_000_000 + n,
            "is_pano": n == 7,
            "creator": {"username": "=creator"},
            "thumb_1024_url": f"{self.url}/thumb/{n}?signature={signature}",
        }

    def __call__(self, request):
        name = request.path.rpartition("/")[2]
        if request.path.startswith("/thumb"):
            assert "Authorization" not in request.headers
            if request.query["signature"] == "expired":
                return 403, b"URL signature expired"
            self.downloads.append(n := int(name))
            noise = np.random.default_rng(n).integers(0, 255, (64, 96, 3), np.uint8)
            Image.fromarray(noise).save(image := BytesIO(), "JPEG")
            return 200, image.getvalue()
        if request.headers["Authorization"] != "OAuth secret":
            self.searches.append(None)
            return 500, {"error": {"message": "Invalid OAuth 2.0 Access Token", "code": 190}}
        assert "thumb_1024_url" in request.query["fields"]
        if name != "images":
            return 200, self.photo(int(name), "fresh")
        if fault := self.faults.pop(len(self.searches), None):
            return fault
        west, south, east, north = box = tuple(map(float, request.query["bbox"].split(",")))
        assert max(east - west, north - south) < 0.01
        self.searches.append(box)
        inside = [n for n, (x, y) in enumerate(PLACES) if west <= x < east and south <= y < north]
        return 200, {
            "data": [self.photo(n, "fresh" if n % 2 else "expired") for n in inside[-2000:]]
        }


@pytest.fixture
def service(tmp_path, monkeypatch):
    shape = shapely.box(14.411, 50.086, 14.431, 50.090)
    gpd.GeoDataFrame({"code": ["a"]}, geometry=[shape], crs=4326).to_file(tmp_path / "z.gpkg")
    write_config(tmp_path, prague={"zones": "z.gpkg", "photos": "photos.csv"})
    with serve_http(service := Service()) as service.url:
        monkeypatch.setenv("URBANLENS_MAPILLARY_URL", service.url)
        monkeypatch.setenv("MAPILLARY_TOKEN", "secret")
        yield service


def test_fetch_photos_output_is_subsampled_credited_and_valid(service, tmp_path):
    service.faults[1] = 403, {"error": {"message": "Application request limit reached", "code": 4}}
    assert "11 photos" in run_command("fetch-photos", tmp_path, "--spacing", 100).stdout
    table = pd.read_csv(tmp_path / "photos.csv").set_index("file")
    assert sorted(service.downloads) == [7, *range(2100, 2110)]
    assert list(table.loc["photos/7.jpg", ["panorama", "creator", "licence"]]) == [
        True,
        "'=creator",
        "CC BY-SA 4.0",
    ]
    assert api.validate(tmp_path).regions["prague"]["photos"].kept == 11


def test_fetch_photos_after_interruption_repeats_no_download(service, tmp_path):
    service.faults[1] = 400, {"error": {"message": "Something else", "code": 1}}
    with pytest.raises(api.UrbanlensError, match="Something else"):
        api.fetch_photos(tmp_path, spacing=100)
    assert len(api.fetch_photos(tmp_path, spacing=100)) == len(service.downloads) == 11
    assert len(service.searches) == len(set(service.searches))


def test_fetch_photos_invalid_token_is_not_retried_or_printed(service, tmp_path, monkeypatch):
    monkeypatch.setenv("MAPILLARY_TOKEN", "wrong-one")
    with pytest.raises(api.InputError, match="refused the token") as error:
        api.fetch_photos(tmp_path)
    assert (service.searches, "wrong-one" in str(error.value)) == ([None], False)


@pytest.mark.usefixtures("service")
def test_fetch_photos_foreign_table_is_unchanged(tmp_path):
    (tmp_path / "photos.csv").write_text("file,lat,lon\n")
    with pytest.raises(api.InputError, match="would be overwritten"):
        api.fetch_photos(tmp_path)
    assert (tmp_path / "photos.csv").read_text() == "file,lat,lon\n"


def test_mapillary_recorded_response_is_parsed(real_data):
    reply = json.loads((real_data / "imagery/mapillary_api/mapillary_images_bbox.json").read_text())
    photo = Photo.model_validate(reply["data"][2])
    assert (photo.is_pano, photo.captured_at.year, photo.url) == (True, 2020, "mapillary_url_1024")
    assert photo.lonlat == reply["data"][2]["computed_geometry"]["coordinates"]
