"""Plotting helpers for the models' figures, which pages embed as PNG data URLs."""

import base64
from collections.abc import Sequence
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd
import shapely
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, Colormap
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from urbanlens.arrays import GeometryArray, IntArray
from urbanlens.geo.rings import extract_rings

PRIMARY_COLOUR = "#1f5f8b"
SECONDARY_COLOUR = "#b4bcc4"
MISSING_COLOUR = "#dfe2e5"

_MAX_POLYGONS_PER_PATH = 20_000  # The Agg renderer rejects paths that are much larger.


def create_figure(width: float = 5.4, height: float = 3.8) -> Axes:
    """Create a figure in the reports' style.

    Args:
        width: The figure's width in inches.
        height: The figure's height in inches.

    Returns:
        The figure's only axes.
    """
    axes = Figure((width, height), layout="constrained").subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def encode_figure(figure: Any) -> str:
    """Render a matplotlib figure as a PNG data URL."""
    image = BytesIO()
    figure.savefig(image, format="png", dpi=140, pil_kwargs={"compress_level": 3})
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def plot_importance(shares: dict[str, float], max_features: int = 14) -> str:
    """Plot the most important features as a bar chart.

    Args:
        shares: Each feature's share of the total gain, in [0, 1].
        max_features: The maximum number of bars.

    Returns:
        The chart as a PNG data URL.
    """
    percentages = pd.Series(shares).nlargest(max_features)[::-1] * 100
    positions = range(len(percentages))
    axes = create_figure()
    axes.barh(positions, percentages, color=PRIMARY_COLOUR)
    axes.set_yticks(positions, [name[:36] for name in percentages.index], parse_math=False)
    axes.set_xlabel("Share of total gain (%)")
    axes.margins(y=0.01)
    return encode_figure(axes.figure)


def draw_choropleth(
    axes: Axes, shapes: GeometryArray, values: pd.Series, edges: Sequence[float], colormap: Colormap
) -> None:
    """Draw polygons coloured by binned values, with a colour bar.

    Args:
        axes: The axes to draw on.
        shapes: The polygons in metres, shape (row_count,).
        values: The value of each polygon, which may be missing.
        edges: The ascending bin edges. The values below and above them form two further bins.
        colormap: The colours of the bins.
    """
    mappable = ScalarMappable(BoundaryNorm(edges, colormap.N, extend="both"), colormap)
    classes = np.where(values.isna(), -1, np.digitize(values, edges))
    colours = list(mappable.to_rgba(np.array([edges[0] - 1, *edges])))
    draw_class_map(axes, shapes, classes, colours)
    axes.figure.colorbar(mappable, ax=axes, location="bottom", shrink=0.8, aspect=35, pad=0.02)


def draw_class_map(
    axes: Axes, shapes: GeometryArray, classes: IntArray, colours: Sequence[Any]
) -> None:
    """Draw polygons coloured by class, with a scale bar.

    Args:
        axes: The axes to draw on.
        shapes: The polygons in metres, shape (row_count,).
        classes: Each polygon's index in `colours`, or -1 if it is missing, shape (row_count,).
        colours: The matplotlib colour of each class.
    """
    shapes = shapely.orient_polygons(shapes)
    # One compound path for each class is much faster than one artist for each polygon.
    for class_index in np.unique(classes):
        colour = MISSING_COLOUR if class_index == -1 else colours[class_index]
        polygons = shapes[classes == class_index]
        for start in range(0, len(polygons), _MAX_POLYGONS_PER_PATH):
            path = _create_compound_path(polygons[start : start + _MAX_POLYGONS_PER_PATH])
            axes.add_artist(PathPatch(path, color=colour, linewidth=0.25, in_layout=False))
    _draw_map_frame(axes, shapes)


def _draw_map_frame(axes: Axes, shapes: GeometryArray) -> None:
    """Set a square extent around `shapes`, and draw a scale bar."""
    # Quantiles keep a few distant outliers from determining the extent.
    bounds = shapely.bounds(shapes)
    lower = np.quantile(bounds[:, :2], 0.001, axis=0)
    upper = np.quantile(bounds[:, 2:], 0.999, axis=0)
    x, y = (lower + upper) / 2
    half_side = 0.53 * (upper - lower).max()
    axes.set(xlim=(x - half_side, x + half_side), ylim=(y - half_side, y + half_side))
    axes.set(aspect=1, xticks=[], yticks=[])
    axes.spines[:].set_color(MISSING_COLOUR)

    bar_length = 10 ** np.floor(np.log10(half_side / 1.5))
    bar_x, bar_y = np.array([x, y]) - 0.94 * half_side
    axes.plot([bar_x, bar_x + bar_length], [bar_y, bar_y], color="black", linewidth=2)
    axes.annotate(f"{bar_length:,.0f} m", (bar_x, bar_y), (0, 4), textcoords="offset points")


def _create_compound_path(polygons: GeometryArray) -> Path:
    rings = extract_rings(polygons)
    codes = np.full(len(rings.xy), Path.LINETO)
    codes[rings.offsets[:-1]] = Path.MOVETO
    return Path(rings.xy, codes)
