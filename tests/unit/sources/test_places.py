"""The grouping of photos into places, and the views of a place."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from urbanlens.features.imagery.views import render_place_views
from urbanlens.sources.places import group_photos_by_place

ZONES = gpd.GeoDataFrame(
    {"code": ["west", "east"]}, geometry=shapely.box([0, 500], 0, [500, 999], 99)
)


def generate_photos(*xs, panorama=False):
    digests = [f"p{n}" for n in range(len(xs))]
    return pd.DataFrame(
        {"digest": digests, "x": np.array(xs, float), "y": 50.0, "panorama": panorama}
    )


def test_group_photos_by_place_groups_up_to_four_photos_or_one_panorama():
    table = generate_photos(*[10] * 7, 600, 2000, panorama=[True, True] + [False] * 7)
    places = group_photos_by_place(table, ZONES, None)
    assert list(map(len, places["digests"])) == [1, 1, 4, 1, 1]
    assert list(places["zone_id"]) == ["west"] * 4 + ["east"]


def test_group_photos_by_place_postcode_uses_nearest_place_in_its_zone():
    postcodes = pd.DataFrame({"x": [5.0, 20, 300, 495, 505, 900], "y": 50.0})
    places = group_photos_by_place(generate_photos(10, 60, 502), ZONES, postcodes)
    assert places.set_index("place_id")["locations"].to_dict() == {"p0": 2, "p2": 1}


def test_render_place_views_panorama_returns_four_directions():
    quarters = np.roll(np.arange(4, dtype=np.uint8).repeat(128), 192)
    views = render_place_views(np.tile(quarters, (3, 256, 1)), panorama=True)
    assert [set(view[..., 1:-1].flat) for view in views] == [{0}, {1}, {2}, {3}]
