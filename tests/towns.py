"""Generators of small towns for tests."""

import geopandas as gpd
import numpy as np
import shapely
from shapely import affinity

CRS = "EPSG:2154"
ORIGIN = np.array([770_000.0, 6_280_000.0])


def generate_irregular_town(seed=0, count=330, extent=1100):
    """Generate a town near (0, 0) that has the edge cases of real data.

    It contains terraces, courtyards, multipart and overlapping buildings, digitising gaps, a
    building larger than the smallest disc, dead ends, loops, parallel streets and a disconnected
    street.

    Args:
        seed: Seed of the random number generator.
        count: Number of randomly located groups of buildings.
        extent: Side length of the town in metres.

    Returns:
        An array of footprints and an array of street lines.
    """
    rng = np.random.default_rng(seed)
    footprints = []
    for x, y in rng.uniform(0, extent, (count, 2)):
        group = _generate_building_group(rng)
        angle = rng.uniform(0, 360)
        for footprint in group:
            footprints.append(affinity.translate(affinity.rotate(footprint, angle, (0, 0)), x, y))
    large_courtyard = shapely.box(300, 300, 480, 450) - shapely.box(310, 310, 470, 440)
    annex = shapely.box(480, 350, 490, 362)
    warehouse = shapely.box(700, 100, 860, 250)
    footprints += [large_courtyard, annex, warehouse]
    return np.array(footprints), np.array(_generate_irregular_streets(rng, extent))


def _generate_building_group(rng):
    width, depth = rng.uniform(6, 22, 2)
    group_type = rng.integers(7)
    if group_type == 0:  # A terrace.
        house_count = rng.integers(2, 7)
        return [shapely.box(i * width, 0, (i + 1) * width, depth) for i in range(house_count)]
    if group_type == 1:  # A building with a courtyard.
        courtyard = shapely.box(width, depth, 2 * width, 2 * depth)
        return [shapely.box(0, 0, 3 * width, 3 * depth) - courtyard]
    if group_type == 2:  # A multipolygon.
        return [shapely.box(0, 0, width, depth) | shapely.box(width + 5, 1, 2 * width, depth + 4)]
    if group_type == 3:  # Two buildings with a 6 cm gap.
        return [shapely.box(0, 0, width, depth), shapely.box(width + 0.06, 2, 2 * width, depth + 3)]
    angles = np.linspace(0, 2 * np.pi, rng.integers(5, 14), endpoint=False)
    vertices = np.exp(1j * angles) * rng.uniform(0.5, 1, len(angles)) * width
    return [shapely.Polygon(np.column_stack([vertices.real, vertices.imag]))]


def _generate_irregular_streets(rng, extent):
    positions = np.linspace(20, extent - 20, 8)
    nodes = np.stack(np.meshgrid(positions, positions), axis=-1)
    nodes += rng.normal(0, 22, nodes.shape)
    streets = [shapely.LineString(line) for line in (*nodes, *nodes.transpose(1, 0, 2))]
    for start in rng.uniform(0, extent, (14, 2)):
        streets.append(shapely.LineString(start + np.cumsum(rng.normal(0, 45, (4, 2)), axis=0)))
    loop = shapely.LineString(nodes[0, 0] + np.array([(0, 0), (-40, -7), (-33, -41), (0, 0)]))
    disconnected = shapely.LineString([(-300, 103), (-180, 171), (-160, 420)])
    return [*streets, loop, disconnected]


def georeference(geometries, **columns):
    """Translate geometries to `ORIGIN`, in the south of France.

    Args:
        geometries: Geometries in metres near (0, 0).
        **columns: Attribute columns.

    Returns:
        A GeoDataFrame in `CRS`.
    """
    translated = shapely.transform(np.array(geometries, object), lambda xy: xy + ORIGIN)
    return gpd.GeoDataFrame(columns, geometry=translated, crs=CRS)


def generate_houses(count=30, **columns):
    """Generate detached 10 m × 8 m houses in rows of ten.

    Args:
        count: Number of houses.
        **columns: Attribute columns. `height` is 6.5 m by default.

    Returns:
        A GeoDataFrame in `CRS`.
    """
    x = np.arange(count) % 10 * 20.0
    y = np.arange(count) // 10 * 30.0
    columns = {"height": np.full(count, 6.5)} | columns
    return georeference(shapely.box(x, y, x + 10, y + 8), **columns)


def generate_streets():
    """Generate one street in front of each of the first three rows of `generate_houses`."""
    return georeference([shapely.LineString([(-10, y), (200, y)]) for y in (-10, 20, 50)])
