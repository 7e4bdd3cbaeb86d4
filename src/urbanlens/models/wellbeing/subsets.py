"""Limit the number of views per zone, to match the requests of the photo route."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from urbanlens.arrays import BoolArray
from urbanlens.modeling.inputs import ModelInputs
from urbanlens.sources.places import VIEWS_PER_PLACE

SUBSET_VIEW_COUNTS = {"1 view": 1, "4 views": 4, "16 views": 16, "64 views": 64}
"""The number of views in each subset. A plain photo is one view, and a panorama is four."""


def find_present_views(street_table: pd.DataFrame) -> BoolArray:
    """Return which views of the street stream exist, shape (place_count, VIEWS_PER_PLACE)."""
    width = street_table.shape[1] // VIEWS_PER_PLACE
    return np.asarray(~np.isnan(street_table.to_numpy()[:, ::width]))


def limit_views(inputs: ModelInputs, view_count: int) -> ModelInputs:
    """Keep the first street views of each zone, and drop the other streams.

    Places are ordered by the hashes of their photos, so the first are a random sample.

    Args:
        inputs: The embeddings, with `places`.
        view_count: Maximum number of views per zone.

    Returns:
        The remaining places, each with a weight of one location.
    """
    assert inputs.places is not None
    street_table = inputs.tables["street"]
    has_view = find_present_views(street_table)
    counts = pd.Series(has_view.sum(axis=1))
    cumulative_counts = counts.groupby(inputs.places["row"].to_numpy()).cumsum()
    preceding_counts = (cumulative_counts - counts).to_numpy()
    view_ranks = preceding_counts[:, None] + has_view.cumsum(axis=1)  # from 1 in each zone
    is_kept = preceding_counts < view_count
    views = street_table.to_numpy()[is_kept].reshape(is_kept.sum(), VIEWS_PER_PLACE, -1)
    views[view_ranks[is_kept] > view_count] = np.nan
    table = pd.DataFrame(views.reshape(len(views), -1))
    places = inputs.places[is_kept].assign(locations=1)
    return replace(inputs, tables={"street": table}, places=places)


def choose_subset(scored_subsets: Iterable[str], view_count: int) -> str | None:
    """Choose the subset with which to serve a request.

    Args:
        scored_subsets: The subsets that have been evaluated.
        view_count: Number of views in the request.

    Returns:
        The largest subset with at most `view_count` views, or None.
    """
    candidates = [subset for subset in scored_subsets if SUBSET_VIEW_COUNTS[subset] <= view_count]
    return max(candidates, key=lambda subset: SUBSET_VIEW_COUNTS[subset], default=None)
