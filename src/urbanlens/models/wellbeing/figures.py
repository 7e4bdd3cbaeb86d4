"""The figures of the wellbeing model. Each function returns the result of `encode_figure`."""

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure

from urbanlens.arrays import GeometryArray
from urbanlens.reports.figures import PRIMARY_COLOUR, create_figure, draw_class_map, encode_figure

_DECILES = np.arange(1, 11)
_DECILE_COLOURS = ScalarMappable(BoundaryNorm(np.arange(11) + 0.5, 256), mpl.colormaps["RdYlBu"])
_HISTOGRAM_BIN_COUNT = 24


def plot_decile_maps(geometries: GeometryArray, zones: pd.DataFrame) -> str:
    """Plot the paper's Figure 2A: maps of the observed and the predicted deciles.

    Args:
        geometries: The polygon of each zone.
        zones: The columns `decile_observed` and `decile`, in the order of `geometries`.
    """
    figure = Figure((11, 5.8), layout="constrained")
    colours = list(_DECILE_COLOURS.to_rgba(_DECILES))
    titles = {"decile_observed": "Observed decile", "decile": "Predicted decile"}
    for axes, (column, title) in zip(figure.subplots(1, 2), titles.items(), strict=True):
        colour_indices = zones[column].fillna(0).to_numpy(int) - 1  # -1 for a missing decile
        draw_class_map(axes, geometries, colour_indices, colours)
        axes.set_title(title, loc="left")
    figure.colorbar(
        _DECILE_COLOURS, ax=figure.axes, location="bottom", shrink=0.5, aspect=35, ticks=_DECILES
    )
    return encode_figure(figure)


def plot_allocation(zones: pd.DataFrame) -> str:
    """Plot the paper's Figures 2B and 3: the decile pairs, and the scores of the extreme deciles.

    Args:
        zones: Held-out zones, with the columns `decile_observed`, `decile` and `score`.
    """
    zones = zones[["decile_observed", "decile", "score"]].astype(float).dropna()
    figure = Figure((11, 3.9), layout="constrained")
    scatter_axes, histogram_axes = figure.subplots(1, 2, width_ratios=[2, 3])
    _draw_decile_pairs(scatter_axes, zones)
    _draw_extreme_scores(histogram_axes, zones)
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    return encode_figure(figure)


def plot_transfer(table: pd.DataFrame) -> str:
    """Plot the paper's Figure 4: the MAE of each transfer variant, averaged over the outcomes.

    Args:
        table: The columns `region`, `training` and `mae`, with one row per outcome.
    """
    axes = create_figure(9, 4)
    mean_errors = table.groupby(["region", "training"], sort=False)["mae"].mean()
    for region, errors in mean_errors.groupby("region", sort=False):
        label = region.replace("$", r"\$")  # Matplotlib reads "$" as the start of a formula.
        axes.plot(errors.droplevel(0), marker="o", label=label)
    axes.set_ylabel("Mean absolute error, in deciles")
    axes.legend(frameon=False)
    return encode_figure(axes.figure)


def _draw_decile_pairs(axes: Axes, zones: pd.DataFrame) -> None:
    pairs = zones.value_counts(["decile_observed", "decile"]).reset_index()
    max_count = pairs["count"].max()
    axes.scatter(
        pairs["decile_observed"], pairs["decile"], 260 * pairs["count"] / max_count, PRIMARY_COLOUR
    )
    axes.set(xticks=_DECILES, yticks=_DECILES, xlim=(0.4, 10.6), ylim=(0.4, 10.6))
    axes.set(xlabel="Observed decile", ylabel="Predicted decile")
    axes.set_title(f"Unseen zones (the largest dot is {max_count:,})", loc="left")


def _draw_extreme_scores(axes: Axes, zones: pd.DataFrame) -> None:
    bin_edges = np.histogram_bin_edges(zones["score"], _HISTOGRAM_BIN_COUNT).tolist()
    for decile, label in {1: "Worst off", 10: "Best off"}.items():
        scores = zones.loc[zones["decile_observed"] == decile, "score"]
        colour = tuple(_DECILE_COLOURS.to_rgba(np.array(decile)))
        axes.hist(scores, bin_edges, color=colour, alpha=0.65, label=f"{label} (decile {decile})")
    axes.set(xlabel="Score", ylabel="Zones")
    axes.locator_params(axis="y", integer=True)
    axes.set_title("The extremes", loc="left")
    axes.legend(frameon=False)
