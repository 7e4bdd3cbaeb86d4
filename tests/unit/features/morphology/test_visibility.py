"""Ray casting, and the layout rows that are computed from it."""

import numpy as np
import pytest
import shapely
from shapely import LineString, affinity, box

from tests.towns import generate_irregular_town
from urbanlens.features.morphology.extraction import measure_city
from urbanlens.features.morphology.layout import VISIBILITY_COLUMNS, compute_layout
from urbanlens.features.morphology.new_footprints import CityContext
from urbanlens.features.morphology.ray_casting import cast_rays
from urbanlens.features.morphology.shapes import convert_polygons
from urbanlens.features.morphology.visibility import split_street_edges
from urbanlens.models.height.districts import Districts

# A house on a street, a wing behind it, and a house across the street.
FOOTPRINTS = [box(0, 0, 12, 9), box(0, 9, 6, 21), box(0, -24, 12, -15)]
STREETS = [LineString([(-99, -6), (99, -6)])]


def make_layout(footprints, streets=None):
    streets = None if streets is None else np.array(streets)
    indices = np.arange(len(footprints))
    features, buildings = measure_city(np.array(footprints), streets, None)
    return compute_layout(buildings, split_street_edges(streets), features, indices, indices)


def make_outward_rays(edges):
    """Return the end points of the expected 50 m rays of each edge, shape (ray_count, 2, 2)."""
    rays = []
    for tail, head in edges.view(complex):
        length = abs(head - tail)
        ray_count = max(round(length / 3), 1)
        normal = -1j * (head - tail) / length
        origins = tail + (head - tail) * (np.arange(ray_count) + 0.5) / ray_count
        rays.extend(np.column_stack([origins + 1e-6 * normal, origins + 50 * normal]))
    return np.array(rays).view(float).reshape(-1, 2, 2)


@pytest.fixture(scope="module", params=[0, 37])
def rotated_layout(request):
    footprints = [affinity.rotate(footprint, request.param, (0, 0)) for footprint in FOOTPRINTS]
    streets = [affinity.rotate(street, request.param, (0, 0)) for street in STREETS]
    return make_layout(footprints, streets)


def test_layout_of_house_on_street_has_known_front(rotated_layout):
    names = ["front", "front_setback", "front_gap", "front_depth", "open_2", "open_45"]
    assert rotated_layout[0][names].tolist() == pytest.approx([12, 6, 15, 9, 36 / 42, 24 / 42])


def test_layout_of_rear_wing_has_no_front(rotated_layout):
    wing = rotated_layout[1]
    assert wing["front"] == 0
    assert np.isnan(wing["front_gap"])


def test_wall_squareness_of_rectangle_is_one(rotated_layout):
    assert rotated_layout[1]["wall_squareness"] == pytest.approx(1)


def test_faced_buildings_of_house_list_wing_before_opposite_house(rotated_layout):
    house = rotated_layout[0]
    assert house["faced"][:3].tolist() == [1, 2, -1]
    np.testing.assert_allclose(house["faced_wall"][:3], [6, 12, 0], atol=1e-3)
    np.testing.assert_allclose(house["faced_gap"][:3], [0, 15, 0], atol=1e-3)


def test_front_without_streets_is_nan():
    assert np.isnan(make_layout(FOOTPRINTS)["front"]).all()


def test_faced_buildings_with_courtyard_exclude_the_building_itself():
    (row,) = make_layout([box(0, 0, 30, 30) - box(12, 12, 18, 18)])
    assert row["open_10"] == pytest.approx(120 / 144)
    assert (row["faced"] == -1).all()


def test_cast_rays_with_many_walls_subsamples_and_preserves_length():
    disc = convert_polygons(np.array([shapely.Point(0, 0).buffer(40, quad_segs=2000)]))
    rays = cast_rays(disc, split_street_edges(None), np.array([0]))
    assert len(rays.wall_length) <= 256
    assert rays.wall_length.sum() == pytest.approx(80 * np.pi, rel=0.01)
    assert rays.depth.mean() == pytest.approx(80, rel=0.01)


def test_cast_rays_in_irregular_town_matches_shapely():
    footprints, streets = generate_irregular_town(count=120, extent=400)
    shapes = convert_polygons(footprints)
    indices = np.arange(0, len(footprints), 3)
    rays = cast_rays(shapes, split_street_edges(streets), indices)

    ray_xy = make_outward_rays(shapes.edges[shapes.get_edge_indices(indices)])
    lines = shapely.linestrings(ray_xy)
    origins = shapely.points(ray_xy[:, 0])
    building_union = shapely.union_all(footprints)
    street_union = shapely.union_all(streets)
    building_distances = shapely.distance(origins, shapely.intersection(lines, building_union))
    building_distances = np.nan_to_num(building_distances, nan=50)
    street_distances = shapely.distance(origins, shapely.intersection(lines, street_union))
    street_distances = np.where(street_distances < building_distances, street_distances, np.nan)

    # Rays that start within the overlap tolerance of another geometry are defined differently.
    origin_indices, _ = shapely.STRtree(footprints).query(origins, "dwithin", 0.3)
    is_isolated = (np.bincount(origin_indices) == 1) & ~shapely.dwithin(origins, street_union, 0.2)
    assert is_isolated.mean() > 0.3
    np.testing.assert_allclose(
        rays.building_distance[is_isolated], building_distances[is_isolated], atol=1e-4
    )
    np.testing.assert_allclose(
        rays.street_distance[is_isolated], street_distances[is_isolated], atol=1e-4
    )


def test_visibility_of_new_footprint_equals_batch_result():
    context = CityContext(np.array(FOOTPRINTS[1:]), np.array([1, 2]), np.array(STREETS), None, True)
    names = [*VISIBILITY_COLUMNS, "faced", "faced_wall"]
    actual = context.measure_footprint(FOOTPRINTS[0]).layout[0]
    expected = make_layout(FOOTPRINTS, STREETS)[0]
    np.testing.assert_equal(actual[names].tolist(), expected[names].tolist())


def test_district_area_with_nearby_shed_averages_only_larger_buildings():
    layout = make_layout(
        [box(0, 0, 10, 10), box(50, 0, 90, 10), box(0, 50, 2, 52), box(3000, 0, 3030, 30)]
    )
    areas = np.exp(Districts(layout).get_values_at(layout["xy"])["district_area"])
    np.testing.assert_allclose(areas, [200, 200, 200, 900], rtol=1e-5)
