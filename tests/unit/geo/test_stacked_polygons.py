"""The detection of stacks of overlapping polygons."""

import numpy as np
import shapely

from urbanlens.geo import complexity


def test_find_stacked_random_boxes_equals_all_pairs():
    x, y = np.random.default_rng(0).normal(0, 40, (2, 1500))
    boxes = np.append(shapely.box(x, y, x + 10, y + 10), shapely.box(60, -200, 200, 200))
    overlaps = shapely.intersects(boxes[:, None], boxes) & ~np.eye(len(boxes), dtype=bool)
    is_crowded = overlaps.sum(axis=1) > 30
    expected = is_crowded & (overlaps[:, is_crowded].sum(axis=1) > 30)
    assert 0 < expected.sum() < is_crowded.sum()
    assert (is_crowded[-1], expected[-1]) == (True, False)
    np.testing.assert_array_equal(complexity.find_stacked(boxes, 30), expected)
