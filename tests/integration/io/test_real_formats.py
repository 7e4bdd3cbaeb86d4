"""Published building files, read with the config that `init` generates."""

import pytest

from urbanlens import api
from urbanlens.config import Config
from urbanlens.sources.regions import read_geometry

BUILDING_COUNTS = {
    "LoD1_468_5752_1_NW.gml": 31,
    "LoD2_32_280_5657_1_NW.gml": 83,
    "sachsen.gml": 17,
    "207_MAIRIE_ECULLY.gml": 1,
    "3dbag_v210908_fd2cee53_482.json": 101,
    "3dbag_b2.city.json": 2,
    "3dbag_b2.city.jsonl": 2,
    "monaco.osm.pbf": 1214,
    "Helsinki.osm.pbf": 446,
    "saint_jean.osm": 650,
    "overture_buildings.parquet": 100,
    "udine.shp.zip": 725,
    "udine_wkt.csv": 99,
}


@pytest.mark.parametrize(("file_name", "expected_count"), BUILDING_COUNTS.items())
def test_read_geometry_published_file_returns_buildings_with_heights(
    real_data, tmp_path, file_name, expected_count
):
    path = real_data / "formats" / file_name
    crs = "EPSG:7794" if "wkt" in file_name else None
    (region,) = Config.load(api.init(tmp_path, buildings=path, crs=crs)).regions.values()
    buildings = read_geometry("buildings", region.buildings, [path], None)
    assert buildings.is_distinct.sum() == expected_count
    assert 3 < buildings.rows["height_m"].fillna(3 * buildings.rows["levels"]).median() < 25
    assert not buildings.rows["height_unreadable"].any()
