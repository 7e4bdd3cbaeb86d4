"""Urban-form features of small geometries whose values are known."""

import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import assume, given
from hypothesis import strategies as st
from shapely import LineString, affinity, box

from urbanlens.features.morphology.extraction import compute_form_features
from urbanlens.features.morphology.names import FEATURE_GROUPS, FEATURE_NAMES

COORDINATES = st.integers(-900, 900).map(lambda tenths: tenths / 10 + 0.013)


def compute_feature_table(footprints, streets=None):
    streets = None if streets is None else np.array(streets)
    return pd.DataFrame(compute_form_features(np.array(footprints), streets), columns=FEATURE_NAMES)


def rotate_about_origin(geometry, angle):
    return affinity.rotate(geometry, angle, (0, 0))


def arrange_on_grid(groups):
    """Translate each group of footprints to a separate 40 m grid cell, and flatten the groups."""
    return [
        affinity.translate(footprint, 40 * (index % 40), 40 * (index // 40))
        for index, group in enumerate(groups)
        for footprint in group
    ]


def test_building_features_of_rotated_rectangle_equal_known_values():
    row = compute_feature_table([affinity.rotate(box(0, 0, 20, 10), 60)]).iloc[0]
    expected = {
        "area": 200,
        "perimeter": 60,
        "elongation": 0.5,
        "orientation": 30,
        "corners": 4,
        "phi": 200 / (np.pi * 125),
    }
    assert dict(row[list(expected)]) == pytest.approx(expected)


def test_disc_features_of_single_building_have_zero_counts_and_nan_statistics():
    row = compute_feature_table([box(0, 0, 20, 10)]).iloc[0]
    assert list(row[["buildings_500", "built_area_500", "blocks_50"]]) == [0, 0, 0]
    assert row[["area_mean_500", "area_sd_500", "block_member_area_sd"]].isna().all()


def test_street_features_without_streets_are_nan():
    features = compute_feature_table([box(0, 0, 9, 9), box(20, 0, 29, 9)])
    names = [
        *FEATURE_GROUPS["nearest street"],
        *FEATURE_GROUPS["streets around"],
        *FEATURE_GROUPS["street blocks"],
        "city_junctions",
        "city_faces",
    ]
    assert features[names].isna().all(axis=None)


def test_street_features_of_single_street_have_no_faces():
    row = compute_feature_table([box(0, 5, 9, 14)], [LineString([(-30, 0), (40, 0)])]).iloc[0]
    assert list(row[["faces_500", "street_distance", "street_betweenness"]]) == [0, 5, 1]
    assert np.isnan(row["face_area"])


@pytest.mark.parametrize(
    ("gap_m", "expected"),
    [(0, [1, 10, 120, 44, 4]), (0.09, [1, 10, 120, 44, 4]), (0.11, [0, 0, 60, 32, 4])],
)
def test_block_with_gap_is_joined_only_within_touch_tolerance(gap_m, expected):
    row = compute_feature_table([box(0, 0, 6, 10), box(6 + gap_m, 0, 12, 10)]).iloc[0]
    names = ["touches", "shared_wall", "block_area", "block_perimeter", "block_corners"]
    assert list(row[names]) == pytest.approx(expected)


def test_block_with_courtyard_counts_it_in_perimeter_but_not_in_corners():
    footprints = [
        box(x, y, x + 10, y + 10) for x in (0, 10, 20) for y in (0, 10, 20) if (x, y) != (10, 10)
    ]
    row = compute_feature_table(footprints).iloc[0]
    assert list(row[["block_area", "block_perimeter", "block_corners"]]) == [800, 160, 4]


def test_shared_wall_of_overlapping_footprints_includes_contained_outline():
    features = compute_feature_table([box(0, 0, 30, 30), box(10, 10, 14, 14), box(28, 20, 40, 25)])
    assert list(features["touches"]) == [2, 1, 1]
    assert list(features["shared_wall"]) == pytest.approx([5, 16, 9])


@given(st.floats(0, 360), st.floats(0, 7e6))
def test_shared_wall_after_rotation_and_translation_is_unchanged(angle, offset_m):
    footprints = [
        affinity.translate(rotate_about_origin(footprint, angle), offset_m, offset_m)
        for footprint in (box(0, 0, 20, 10), box(4, 10, 13, 16))
    ]
    assert list(compute_feature_table(footprints)["shared_wall"]) == pytest.approx([9, 9], abs=1e-4)


def test_block_area_with_gap_between_corners_includes_both_members():
    rng = np.random.default_rng(0)
    pairs = []
    for _ in range(1500):
        relative_angle = rng.uniform(5, 85)
        angle = rng.uniform(0, 90)
        first = rotate_about_origin(box(0.03, 0.03, *rng.uniform(4, 9, 2)), angle)
        second = rotate_about_origin(box(-6, -5, 0, 0), angle + relative_angle)
        pairs.append((first, second))
    features = compute_feature_table(arrange_on_grid(pairs))
    expected = features["block_buildings"] * features["block_member_area_mean"]
    np.testing.assert_allclose(features["block_area"], expected, rtol=0.02)


def test_block_area_with_one_shared_vertex_includes_both_members():
    rng = np.random.default_rng(0)
    pairs = []
    for _ in range(1500):
        angle = rng.uniform(0, 360)
        relative_angle = rng.uniform(100, 260)
        first = rotate_about_origin(box(0, 0, *rng.uniform(4, 9, 2)), angle)
        second = rotate_about_origin(box(0, 0, *rng.uniform(4, 9, 2)), angle + relative_angle)
        pairs.append((first, second))
    features = compute_feature_table(arrange_on_grid(pairs))
    expected = 2 * features["block_member_area_mean"]
    np.testing.assert_allclose(features["block_area"], expected, rtol=0.02)


def test_block_count_includes_parent_block_only_if_another_member_intersects_disc():
    features = compute_feature_table([box(0, 0, 300, 20), box(300, 0, 310, 20)])
    assert features[["blocks_50", "blocks_200"]].to_numpy().tolist() == [[0, 1], [1, 1]]


def test_area_deviation_of_equal_neighbours_near_large_building_is_zero():
    sheds = [box(x, y, x + 3.3, y + 3.3) for x in range(0, 90, 9) for y in range(0, 90, 9)]
    shed_features = compute_feature_table([*sheds, box(160, 0, 1200, 1000)])[:-1]
    assert shed_features["area_sd_50"].max() < 1e-5


@given(st.lists(st.tuples(COORDINATES, COORDINATES), min_size=3, max_size=12, unique=True))
def test_measurements_of_arbitrary_polygon_match_shapely(points):
    polygon = shapely.make_valid(shapely.Polygon(points), method="structure", keep_collapsed=False)
    assume(polygon.area > 1)
    features = compute_feature_table([polygon, box(-1, -1, 1, 1)])
    polygon_row, origin_row = features.iloc[0], features.iloc[1]
    origin = shapely.Point(0, 0)
    clipped_area = polygon.intersection(origin.buffer(50, quad_segs=2048)).area
    assert origin_row["built_area_50"] == pytest.approx(clipped_area, rel=1e-5, abs=2e-3)
    assert origin_row["buildings_50"] == int(polygon.distance(origin) <= 50)
    diameter = 2 * shapely.minimum_bounding_radius(polygon)
    assert polygon_row["longest_axis"] == pytest.approx(diameter, rel=1e-5)
    convexity = polygon.area / polygon.convex_hull.area
    assert polygon_row["convexity"] == pytest.approx(convexity, rel=1e-5)
