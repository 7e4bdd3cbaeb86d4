"""The figures of the energy model. Each function returns the result of `encode_figure`."""

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from urbanlens.arrays import FloatArray, GeometryArray
from urbanlens.reports.figures import (
    PRIMARY_COLOUR,
    SECONDARY_COLOUR,
    create_figure,
    draw_choropleth,
    draw_class_map,
    encode_figure,
)

_SHARE_BREAKS_PERCENT = [20, 35, 50, 65, 80]
_DECILE_BREAKS = [3, 7]
# Three colours for mostly high efficiency, then three for mostly low, by decreasing deprivation.
_BIVARIATE_COLOURS = ["#2c5f9e", "#7fb0d8", "#d3e6f3", "#7f1010", "#de6b48", "#f8d2b4"]


def plot_confusion_matrix(counts: FloatArray) -> str:
    """Plot a confusion matrix, normalised by true class.

    Args:
        counts: Shape (2, 2). Rows are true classes and columns are predicted classes, low first.
    """
    counts = counts[::-1, ::-1]  # The figure shows the high class first.
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    axes = create_figure()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), share in np.ndenumerate(shares):
        label = f"{share:.0%}\n{counts[row, column]:,.0f}"
        colour = "white" if share > 0.55 else "black"
        axes.text(column, row, label, ha="center", va="center", color=colour, size=13)
    axes.set_xticks([0, 1], ["Predicted high", "Predicted low"])
    axes.set_yticks([0, 1], ["Recorded high", "Recorded low"], rotation=90, va="center")
    axes.spines[:].set_visible(False)
    return encode_figure(axes.figure)


def plot_calibration(curve: pd.DataFrame) -> str:
    """Plot the result of `compute_reliability_curve`, with markers sized by row count."""
    axes = create_figure()
    axes.plot([0, 1], [0, 1], color=SECONDARY_COLOUR, linestyle="--")
    axes.plot(curve["predicted"], curve["observed"], color=PRIMARY_COLOUR, linewidth=1)
    sizes = 10 + 200 * curve["row_count"] / curve["row_count"].max()
    axes.scatter(curve["predicted"], curve["observed"], sizes, color=PRIMARY_COLOUR, clip_on=False)
    axes.set(xlabel="Predicted probability of high", ylabel="Share recorded as high")
    return encode_figure(axes.figure)


def plot_zone_maps(geometries: GeometryArray, zones: pd.DataFrame) -> str:
    """Map the share of efficient buildings and, with deprivation data, the paper's Figure 1.

    Args:
        geometries: The polygon of each zone.
        zones: One region's rows of `read_energy_zones`, in the order of `geometries`.
    """
    building_counts = zones["n_recorded"] + zones["n_predicted"]
    high_counts = zones["n_recorded_high"] + zones["n_predicted_high"]
    shares = high_counts / building_counts.where(building_counts > 0)
    has_deprivation = zones["deprivation_decile"].notna().any()
    figure = Figure((11, 5.8), layout="constrained")
    panels = figure.subplots(1, 2 if has_deprivation else 1, squeeze=False)[0]
    colour_map = mpl.colormaps["YlGnBu"]
    draw_choropleth(panels[0], geometries, 100 * shares, _SHARE_BREAKS_PERCENT, colour_map)
    panels[0].set_title("Efficient buildings, recorded or else predicted (%)", loc="left")
    if has_deprivation:
        _draw_bivariate_map(panels[1], geometries, shares, zones["deprivation_decile"])
    return encode_figure(figure)


def plot_deprivation_boxplots(zones: pd.DataFrame) -> str:
    """Plot the paper's Figure 2: the share of efficient buildings by deprivation decile.

    Args:
        zones: One region's rows of `read_energy_zones`.
    """
    figure = Figure((11, 3.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, kind in zip(panels, ["predicted", "recorded"], strict=True):
        shares = zones[f"share_high_{kind}"]
        axes.boxplot(
            [shares[zones["deprivation_decile"] == decile].dropna() for decile in range(1, 11)],
            patch_artist=True,
            boxprops={"facecolor": "#d3e6f3"},
            medianprops={"color": PRIMARY_COLOUR, "linewidth": 2},
            flierprops={"markersize": 3},
        )
        axes.set_title(f"Share of efficient buildings in a zone, {kind}", loc="left")
        axes.set_xlabel("Deprivation decile (1 is the most deprived)")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)
    return encode_figure(figure)


def plot_ablation(table: pd.DataFrame) -> str:
    """Plot the macro F1 of each model in the result of `run_ablation`."""
    table = table[::-1]  # Horizontal bars are drawn from the bottom up.
    is_network = table["model"] == "network"
    labels = table["sources"].where(is_network, table["sources"] + " (" + table["model"] + ")")
    axes = create_figure(9, 1 + 0.3 * len(table))
    bars = axes.barh(
        labels, table["macro_f1"], color=np.where(is_network, PRIMARY_COLOUR, SECONDARY_COLOUR)
    )
    axes.bar_label(bars, fmt="%.3f", padding=3)
    axes.set(xlim=(0, 1), xlabel="Macro F1 on unseen blocks")
    axes.margins(y=0.01)
    return encode_figure(axes.figure)


def _draw_bivariate_map(
    axes: Axes, geometries: GeometryArray, shares: pd.Series, deciles: pd.Series
) -> None:
    deprivation_classes = np.searchsorted(_DECILE_BREAKS, deciles.fillna(1))
    colour_indices = deprivation_classes + np.where(shares <= 0.5, 3, 0)
    colour_indices = np.where(shares.isna() | deciles.isna(), -1, colour_indices)
    draw_class_map(axes, geometries, colour_indices, _BIVARIATE_COLOURS)
    axes.set_title("Deprivation with efficiency", loc="left")

    legend = axes.inset_axes((0.3, -0.1, 0.6, 0.08))
    swatches = np.reshape([to_rgb(colour) for colour in _BIVARIATE_COLOURS], (2, 3, 3))
    legend.imshow(swatches, aspect="auto")
    legend.set_xticks(range(3), ["Most deprived\n(deciles 1–3)", "4–7", "Least\n(8–10)"])
    legend.set_yticks(range(2), ["Mostly high", "Mostly low"])
    legend.tick_params(length=0, labelsize=9)
