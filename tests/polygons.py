"""Polygons that are expensive to repair or measure, in metres near (0, 0)."""

import numpy as np
import shapely


def make_star(vertex_count, radius_m=50):
    """Create a ring with n (n - 3) / 2 self-intersections, for an odd `vertex_count` n."""
    angles = 2 * np.pi * np.arange(vertex_count) * (vertex_count // 2) / vertex_count
    return shapely.Polygon(radius_m * np.column_stack([np.cos(angles), np.sin(angles)]))


def make_comb(tooth_count, length_m, spacing_m):
    """Create a valid comb-shaped polygon whose teeth are 0.5 m wide and `length_m` long."""
    x = np.arange(tooth_count) * spacing_m
    teeth = shapely.box(x, 0, x + 0.5, length_m)
    return shapely.union_all([shapely.box(0, 0, x[-1] + 0.5, 0.5), *teeth]).simplify(0)


def make_zigzag_ring(cluster_count, cluster_size):
    """Create a valid ring of radius 20 m with clusters of 1 cm edges that are 0.2 mm apart."""
    steps = np.tile(np.arange(cluster_size), cluster_count)
    angles = np.repeat(np.arange(cluster_count), cluster_size) * 2 * np.pi / cluster_count
    points = (20 + 0.01 * (steps % 2)) * np.exp(1j * (angles + steps * 1e-5))
    return shapely.Polygon(np.column_stack([points.real, points.imag]))
