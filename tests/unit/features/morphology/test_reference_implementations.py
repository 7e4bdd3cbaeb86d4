"""Row-by-row comparison of every feature with momepy, igraph and shapely."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from benchmarks import peer
from tests.towns import generate_irregular_town
from urbanlens.features.morphology.extraction import compute_form_features
from urbanlens.features.morphology.names import FEATURE_GROUPS, FEATURE_NAMES, RADII

pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered in arccos")

FOOTPRINTS, STREETS = generate_irregular_town()
BOUNDARY = shapely.Polygon([(50, 20), (900, 90), (1010, 800), (420, 1050), (90, 700)])
# The reference does not clip, counts only exact contact, and breaks rectangle ties by rounding.
DIFFERENTLY_DEFINED = ("built_area", "shared_wall", "elongation", "orientation")


def compute_feature_table(footprints=FOOTPRINTS, streets=STREETS, boundary=BOUNDARY):
    return pd.DataFrame(compute_form_features(footprints, streets, boundary), columns=FEATURE_NAMES)


def compute_reference_table():
    return peer.compute_features(gpd.GeoSeries(FOOTPRINTS), gpd.GeoSeries(STREETS), BOUNDARY)


def assert_features_close(actual, expected, names):
    for name in names:
        atol = 1e-9 if "closeness" in name or "betweenness" in name else 2e-3
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-4, atol=atol, err_msg=name)


def measure_minimum_rectangle(polygon):
    """Compute elongation and orientation by brute force, preferring the squarest rectangle."""
    hull = shapely.get_coordinates(polygon.convex_hull) @ [1, 1j]
    directions = np.diff(hull) / np.abs(np.diff(hull))
    rotated = (hull - hull[0]) * directions.conj()[:, None]
    extents = [np.ptp(rotated.real, axis=1), np.ptp(rotated.imag, axis=1)]
    short_sides, long_sides = np.sort(extents, axis=0)
    areas = short_sides * long_sides
    is_minimal = areas < areas.min() * (1 + 1e-7)
    elongations = (short_sides / long_sides).round(7)[is_minimal]
    orientations = np.abs((np.degrees(np.angle(directions)) + 45) % 90 - 45)[is_minimal]
    best = np.lexsort((orientations, -elongations))[0]
    return elongations[best], orientations[best]


@pytest.fixture(scope="module")
def features():
    return compute_feature_table()


@pytest.fixture(scope="module")
def reference():
    return compute_reference_table()


def test_feature_names_are_152_unique_names_of_the_reference(reference):
    assert len(set(FEATURE_NAMES)) == len(FEATURE_NAMES) == 152
    assert set(reference) == set(FEATURE_NAMES)


@pytest.mark.parametrize("group", FEATURE_GROUPS)
def test_feature_group_with_equal_definitions_matches_reference(features, reference, group):
    names = [
        name
        for name in FEATURE_GROUPS[group]
        if not any(part in name for part in DIFFERENTLY_DEFINED)
    ]
    assert_features_close(features, reference, names)


def test_rectangle_features_without_tie_breaking_match_momepy_in_most_rows(features, reference):
    names = ["elongation", "orientation", "block_elongation", "block_orientation"]
    assert np.isclose(features[names], reference[names], atol=1e-3).mean(axis=0).min() > 0.9


def test_rectangle_features_with_equal_tie_breaking_match_reference(features, monkeypatch):
    monkeypatch.setattr(
        peer.momepy, "elongation", lambda shapes: shapes.map(measure_minimum_rectangle).str[0]
    )
    monkeypatch.setattr(
        peer.momepy, "orientation", lambda shapes: shapes.map(measure_minimum_rectangle).str[1]
    )
    names = [name for name in FEATURE_NAMES if "elongation" in name or "orientation" in name]
    assert_features_close(features, compute_reference_table(), names)


@pytest.mark.parametrize("radius", RADII)
def test_built_area_at_each_radius_matches_shapely_clipping(features, radius):
    for row in [*range(0, len(FOOTPRINTS), 19), -3, -2, -1]:
        disc = FOOTPRINTS[row].centroid.buffer(radius, quad_segs=1024)
        others = np.delete(FOOTPRINTS, row)
        others = others[shapely.intersects(disc, others)]
        expected = shapely.area(shapely.intersection(disc, others)).sum()
        actual = features[f"built_area_{radius}"].iloc[row]
        assert actual == pytest.approx(expected, rel=1e-5, abs=0.01)


def test_shared_wall_without_gaps_or_overlaps_matches_momepy():
    rng = np.random.default_rng(1)
    wall_xs = np.cumsum(rng.integers(4, 12, 41))
    front_ys = rng.integers(0, 4, 40)
    terrace = shapely.box(wall_xs[:-1], front_ys, wall_xs[1:], 12)
    extensions = shapely.box(wall_xs[:-2:3] + 1, 12, wall_xs[2::3] - 1, 19)
    footprints = np.concatenate([terrace, extensions])
    actual = compute_feature_table(footprints, streets=None, boundary=None)["shared_wall"]
    expected = peer.momepy.shared_walls(gpd.GeoSeries(footprints))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_city_features_without_boundary_use_convex_hull_of_buildings():
    features = compute_feature_table(boundary=None)
    assert features["city_area"][0] == pytest.approx(shapely.union_all(FOOTPRINTS).convex_hull.area)
    assert (features["city_buildings"] == len(FOOTPRINTS)).all()


def test_features_of_translated_town_are_unchanged(features):
    def translate(geometries):
        return shapely.transform(geometries, lambda xy: xy + np.array([712_345.678, 6_543_210.987]))

    actual = compute_feature_table(translate(FOOTPRINTS), translate(STREETS), translate(BOUNDARY))
    assert_features_close(actual, features, FEATURE_NAMES)


def test_features_of_shuffled_and_reversed_geometries_are_unchanged(features):
    rng = np.random.default_rng(0)
    order = rng.permutation(len(FOOTPRINTS))
    footprints = shapely.reverse(FOOTPRINTS[order])
    streets = shapely.reverse(rng.permutation(STREETS))
    actual = compute_feature_table(footprints, streets)
    assert_features_close(actual, features.iloc[order], FEATURE_NAMES)
