"""The figures of the height report and experiments. Each is returned as a data URI."""

import geopandas as gpd
import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from urbanlens.evaluation.verdict import SliceScore
from urbanlens.models.height.labels import ONE_STOREY_M
from urbanlens.reports.figures import (
    PRIMARY_COLOUR,
    SECONDARY_COLOUR,
    create_figure,
    draw_choropleth,
    encode_figure,
)

_HEIGHT_BREAKS_M = [4.0, 6, 8, 10, 13, 17, 22, 30]
_ERROR_BREAKS_M = [-7.5, -5, -2.5, -1, 1, 2.5, 5, 7.5]
_UNDERESTIMATE_COLOURS = ["#0b2a63", "#1c5aa6", "#4a90cf", "#8fc1e3"]
_OVERESTIMATE_COLOURS = ["#f7bd80", "#ee8434", "#cf3e20", "#7f1010"]
# The centre is dark, because a pale one would be confused with the grey of missing values.
_ERROR_COLORMAP = ListedColormap([*_UNDERESTIMATE_COLOURS, "#8c8c72", *_OVERESTIMATE_COLOURS])


def plot_height_maps(
    footprints: gpd.GeoSeries, heights: pd.Series, errors: pd.Series, title: str
) -> str:
    """Plot a map of heights beside a map of errors. Buildings without a value are grey.

    Args:
        footprints: The geometries, indexed by building id.
        heights: The heights in metres, indexed by building id.
        errors: The out-of-fold estimates minus the labels in metres, indexed by building id.
        title: The title of the map of heights, without its unit.

    Returns:
        The image as a data URI.
    """
    figure = Figure((11, 5.8), layout="constrained")
    height_axes, error_axes = figure.subplots(1, 2)
    geometries = footprints.to_numpy()
    heights = heights.reindex(footprints.index)
    errors = errors.reindex(footprints.index)
    draw_choropleth(height_axes, geometries, heights, _HEIGHT_BREAKS_M, mpl.colormaps["viridis_r"])
    draw_choropleth(error_axes, geometries, errors, _ERROR_BREAKS_M, _ERROR_COLORMAP)
    height_axes.set_title(f"{title} (m)", loc="left")
    error_axes.set_title("Estimate minus truth, out of fold (m)", loc="left")
    return encode_figure(figure)


def plot_band_errors(bands: list[SliceScore]) -> str:
    """Plot the MAE of the model and of the constant baseline in each of the height `bands`."""
    axes = create_figure()
    ticks = np.arange(len(bands))
    bar_series = [
        (-0.2, PRIMARY_COLOUR, "Model", [band.score for band in bands]),
        (0.2, SECONDARY_COLOUR, "Constant guess", [band.constant for band in bands]),
    ]
    for offset, colour, label, scores in bar_series:
        bars = axes.bar(ticks + offset, scores, 0.4, color=colour, label=label)
        axes.bar_label(bars, fmt="%.1f")
    axes.set_xticks(ticks, [f"{band.value}\nn = {band.rows:,}" for band in bands])
    axes.set_ylabel("MAE on unseen blocks (m)")
    axes.legend(frameon=False)
    return encode_figure(axes.figure)


def plot_error_bars(table: pd.DataFrame, group_column: str, series_column: str) -> str:
    """Plot a grouped bar chart of mean absolute errors.

    Args:
        table: A row for each bar, with its `mae` in metres.
        group_column: The column whose values are on the horizontal axis.
        series_column: The column whose values are in the legend.

    Returns:
        The image as a data URI.
    """
    axes = create_figure(9, 3.8)
    groups = list(table[group_column].unique())
    series_names = list(table[series_column].unique())
    bar_width = 0.8 / len(series_names)
    for series_index, name in enumerate(series_names):
        rows = table[table[series_column] == name]
        ticks = np.array([groups.index(group) for group in rows[group_column]])
        axes.bar(ticks - 0.4 + bar_width * (series_index + 0.5), rows["mae"], bar_width, label=name)
    axes.set_xticks(range(len(groups)), [group[:24] for group in groups], parse_math=False)
    axes.set(xlabel=group_column.capitalize(), ylabel="Mean absolute error (m)")
    legend_title = series_column.capitalize()
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1), title=legend_title)
    return encode_figure(axes.figure)


def plot_joint_distribution(y_true: pd.Series, estimates: pd.DataFrame) -> str:
    """Plot each model's estimates against the known heights, as a hexagonal histogram.

    Args:
        y_true: The known heights in metres.
        estimates: The estimates in metres, with a column for each of at least two models.

    Returns:
        The image as a data URI.
    """
    figure = Figure((9, 5.2), layout="constrained")
    limits = (0, float(y_true.quantile(0.995)))
    for axes, name in zip(figure.subplots(1, estimates.shape[1]), estimates, strict=True):
        cells = axes.hexbin(
            y_true,
            estimates[name],
            cmap="viridis_r",
            gridsize=45,
            extent=(*limits, *limits),
            bins="log",
            mincnt=1,
        )
        figure.colorbar(cells, ax=axes, label="Buildings", location="bottom", shrink=0.8)
        for offset_m, linestyle in [(-ONE_STOREY_M, ":"), (0, "-"), (ONE_STOREY_M, ":")]:
            axes.axline((0, offset_m), slope=1, color="#555", linestyle=linestyle)
        axes.set(title=name, xlabel="Height (m)", ylabel="Estimate (m)", xlim=limits, ylim=limits)
    return encode_figure(figure)
