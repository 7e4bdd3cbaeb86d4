"""Exact tests of one shape against a batch of discs whose boundaries it may cross.

Each disc has a lane in a flat `batch` array of `BATCH_SIZE` floats, whose rows of `LANE_COUNT`
values start at the `*_ROW` offsets. `X_ROW` and `Y_ROW` contain the disc centres. The loops over
lanes are branch-free and the rows cannot alias, so the compiler vectorises them.
"""

import numpy as np

from urbanlens.arrays import FloatArray
from urbanlens.features.morphology.kernels import compile_vector_kernel
from urbanlens.features.morphology.primitives import LENGTH_TOLERANCE_M

LANE_COUNT = 64
VECTOR_WIDTH = 8  # Padding the active lanes to a multiple of this avoids a scalar remainder loop.

X_ROW = 0
Y_ROW = LANE_COUNT
MASK_ROW = 2 * LANE_COUNT
AREA_ROW = 3 * LANE_COUNT
_WINDING_ROW = 4 * LANE_COUNT
BATCH_SIZE = 5 * LANE_COUNT

_TAN_PI_OVER_8 = float(np.tan(np.pi / 8))
_ARCTAN_COEFFICIENTS = tuple((-1) ** k / (2 * k + 1) for k in reversed(range(11)))


@compile_vector_kernel
def mark_intersecting(
    edges: FloatArray,
    start: int,
    stop: int,
    has_interior: bool,
    radius: float,
    batch: FloatArray,
    lane_count: int,
) -> None:
    """Set `MASK_ROW` to 1 for the discs that intersect a shape, and to 0 for the others.

    Args:
        edges: `Shapes.edges`.
        start: First edge of the shape.
        stop: Exclusive last edge of the shape.
        has_interior: Whether the shape also intersects a disc that it contains.
        radius: Disc radius in metres.
        batch: The discs, shape (BATCH_SIZE,). It is modified in place.
        lane_count: Number of active lanes.
    """
    # Until the last loop, `MASK_ROW` contains the minimum squared distance to an edge.
    for lane in range(lane_count):
        batch[MASK_ROW + lane] = np.inf
        batch[_WINDING_ROW + lane] = 0.0
    for edge in range(start, stop):
        x0, y0, y1 = edges[edge, 0], edges[edge, 1], edges[edge, 3]
        dx, dy = edges[edge, 2] - x0, y1 - y0
        inverse_length_squared = 1 / (dx * dx + dy * dy + 1e-300)
        direction = 1.0 if dy > 0 else -1.0
        for lane in range(lane_count):
            px, py = batch[X_ROW + lane] - x0, batch[Y_ROW + lane] - y0
            fraction = _clamp_fraction((px * dx + py * dy) * inverse_length_squared)
            distance_squared = (px - fraction * dx) ** 2 + (py - fraction * dy) ** 2
            batch[MASK_ROW + lane] = _select_minimum(batch[MASK_ROW + lane], distance_squared)
            spans_centre = (y0 <= batch[Y_ROW + lane]) != (y1 <= batch[Y_ROW + lane])
            crosses_ray = spans_centre & (direction * (dx * py - dy * px) > 0)
            batch[_WINDING_ROW + lane] += direction if crosses_ray else 0.0
    radius_squared = (radius + LENGTH_TOLERANCE_M) ** 2
    for lane in range(lane_count):
        contains_centre = has_interior & (batch[_WINDING_ROW + lane] != 0)
        intersects = (batch[MASK_ROW + lane] <= radius_squared) | contains_centre
        batch[MASK_ROW + lane] = 1.0 if intersects else 0.0


@compile_vector_kernel
def mark_contained(
    edges: FloatArray, start: int, stop: int, radius: float, batch: FloatArray, lane_count: int
) -> None:
    """Set `MASK_ROW` to 1 for the discs that contain an entire line, and to 0 for the others.

    Args:
        edges: `Shapes.edges`.
        start: First edge of the line.
        stop: Exclusive last edge of the line.
        radius: Disc radius in metres.
        batch: The discs, shape (BATCH_SIZE,). It is modified in place.
        lane_count: Number of active lanes.
    """
    radius_squared = (radius + LENGTH_TOLERANCE_M) ** 2
    for lane in range(lane_count):
        batch[MASK_ROW + lane] = 1.0
    for edge in range(start, stop):
        x0, y0, x1, y1 = edges[edge, 0], edges[edge, 1], edges[edge, 2], edges[edge, 3]
        for lane in range(lane_count):
            x, y = batch[X_ROW + lane], batch[Y_ROW + lane]
            contains_tail = (x - x0) ** 2 + (y - y0) ** 2 <= radius_squared
            contains_head = (x - x1) ** 2 + (y - y1) ** 2 <= radius_squared
            batch[MASK_ROW + lane] *= 1.0 if contains_tail & contains_head else 0.0


@compile_vector_kernel
def compute_clipped_area(
    edges: FloatArray, start: int, stop: int, radius: float, batch: FloatArray, lane_count: int
) -> None:
    """Set `AREA_ROW` to the area of the intersection of a polygon with each disc.

    The area is a sum of signed areas around the disc centre. The part of an edge inside the disc
    contributes a triangle, and the parts outside it, at the tail and the head, contribute sectors.

    Args:
        edges: `Shapes.edges`.
        start: First edge of the polygon.
        stop: Exclusive last edge of the polygon.
        radius: Disc radius in metres.
        batch: The discs, shape (BATCH_SIZE,). It is modified in place.
        lane_count: Number of active lanes.
    """
    radius_squared = radius * radius
    for lane in range(lane_count):
        batch[AREA_ROW + lane] = 0.0
    for edge in range(start, stop):
        x0, y0 = edges[edge, 0], edges[edge, 1]
        dx, dy = edges[edge, 2] - x0, edges[edge, 3] - y0
        length_squared = dx * dx + dy * dy
        inverse_length_squared = 1 / length_squared
        for lane in range(lane_count):
            ax, ay = x0 - batch[X_ROW + lane], y0 - batch[Y_ROW + lane]
            cross = ax * dy - ay * dx
            dot = ax * dx + ay * dy
            tail_squared = ax * ax + ay * ay
            root = np.sqrt(-_select_minimum(cross * cross - length_squared * radius_squared, 0.0))
            # The fractions of the edge that are outside the disc, at each end.
            tail_fraction = _clamp_fraction((-dot - root) * inverse_length_squared)
            head_fraction = _clamp_fraction(1 + (dot - root) * inverse_length_squared)
            # Each sector is a complex number, so that one multiplication adds the two angles.
            tail_sine = tail_fraction * cross
            tail_cosine = tail_squared + tail_fraction * dot if tail_fraction > 0 else 1.0
            head_squared = tail_squared + 2 * dot + length_squared
            head_sine = head_fraction * cross
            head_cosine = (
                head_squared - head_fraction * (dot + length_squared) if head_fraction > 0 else 1.0
            )
            sector_angle = _approximate_arctan2(
                tail_sine * head_cosine + tail_cosine * head_sine,
                tail_cosine * head_cosine - tail_sine * head_sine,
            )
            inside_fraction = 1 - tail_fraction - head_fraction
            batch[AREA_ROW + lane] += (inside_fraction * cross + radius_squared * sector_angle) / 2


@compile_vector_kernel
def _approximate_arctan2(sine: float, cosine: float) -> float:
    """Compute `arctan2` to ten digits by a Taylor series, because libm's does not vectorise.

    The argument is first reduced to an angle of at most π/8.
    """
    abs_sine, abs_cosine = abs(sine), abs(cosine)
    is_steep = abs_sine > abs_cosine
    low, high = (abs_cosine, abs_sine) if is_steep else (abs_sine, abs_cosine)
    is_rotated = low > _TAN_PI_OVER_8 * high
    tangent = (low - high if is_rotated else low) / (low + high if is_rotated else high)
    series = 0.0
    for coefficient in _ARCTAN_COEFFICIENTS:
        series = series * (tangent * tangent) + coefficient
    angle = tangent * series + (np.pi / 4 if is_rotated else 0.0)
    angle = np.pi / 2 - angle if is_steep else angle
    angle = np.pi - angle if cosine < 0 else angle
    return -angle if sine < 0 else angle


@compile_vector_kernel
def _select_minimum(a: float, b: float) -> float:
    """Return the smaller value. The NaN handling of `min` costs three more instructions."""
    return a if a < b else b


@compile_vector_kernel
def _clamp_fraction(value: float) -> float:
    return _select_minimum(value if value > 0 else 0.0, 1.0)
