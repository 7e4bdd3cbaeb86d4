import json

import geopandas as gpd
import numpy as np
import pytest
import shapely

from urbanlens.workspace.prediction_index import PredictionIndex, create_prediction_index, hash_ids

ROW_COUNT = 1000
CORNERS = np.random.default_rng(0).uniform(0, 10, (ROW_COUNT, 1, 2))
TRIANGLE = np.array([[0, 0], [0.5, 0], [0, 0.5]])
TABLE = gpd.GeoDataFrame(
    {"building_id": [f"b{index}" for index in range(ROW_COUNT)], "height": np.arange(ROW_COUNT)},
    geometry=shapely.polygons(CORNERS + TRIANGLE),
)
BOXES = [(2, 2, 3, 3), (0, 0, 9, 9), (20, 20, 21, 21)]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    directory = tmp_path_factory.mktemp("index")
    with create_prediction_index(directory) as write_table:
        write_table(TABLE[:600], 0)
        write_table(TABLE[:0], 1)
        write_table(TABLE[600:], 2)
    return PredictionIndex(directory)


def find_expected_keys(box):
    return np.sort(hash_ids(TABLE["building_id"][TABLE.intersects(shapely.box(*box))]))


def test_find_known_and_unknown_ids_returns_rows_of_known_ids(index):
    key_indices, rows = index.find(hash_ids(["b700", "unknown", "b3"]))
    assert list(key_indices) == [0, 2]
    assert list(index.regions[rows]) == [2, 0]
    assert [json.loads(row.properties)["height"] for row in index.read(rows)] == [700, 3]


def test_extent_several_pages_equals_total_bounds(index):
    assert index.extent == list(TABLE.total_bounds)


@pytest.mark.parametrize("box", BOXES)
def test_query_box_any_size_matches_shapely(index, box):
    keys = index.keys[index.query_box(box)]
    np.testing.assert_array_equal(np.sort(keys), find_expected_keys(box))


@pytest.mark.parametrize("box", BOXES)
def test_query_box_from_key_any_size_includes_next_keys(index, box):
    first_key = 2**62
    expected = find_expected_keys(box)
    keys = index.keys[index.query_box_from_key(box, first_key, 5)]
    np.testing.assert_array_equal(np.sort(keys)[:5], expected[expected >= first_key][:5])
