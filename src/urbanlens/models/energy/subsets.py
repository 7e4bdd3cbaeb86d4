"""The subsets of sources from which the photo route can predict.

The name of a subset is its comma-separated sources, as in the column `sources_used`.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import product

import numpy as np

from urbanlens.arrays import BoolArray
from urbanlens.modeling.inputs import ModelInputs
from urbanlens.models.energy.streams import StreamLayout

_UPLOAD_COMBINATIONS = ({"facade"}, {"aerial"}, {"facade", "aerial"})
_MAX_STORED_PATTERNS = 3


def list_subsets(layout: StreamLayout, inputs: ModelInputs, row_count: int) -> dict[str, BoolArray]:
    """List each combination of uploads, alone and with the commonest sets of stored sources.

    Args:
        layout: The sources that the classifier reads.
        inputs: The features.
        row_count: Number of rows in `inputs`.

    Returns:
        For each subset that occurs, whether each row has all its sources, shape (row_count,).
    """
    uploads = [upload for upload in _UPLOAD_COMBINATIONS if upload <= layout.images.keys()]
    if not uploads:
        return {}
    row_patterns = [
        frozenset(used.split(",")) - {""} for used in layout.list_used_sources(inputs, row_count)
    ]
    pattern_counts = Counter(row_patterns).most_common(_MAX_STORED_PATTERNS)
    stored_patterns = [frozenset[str](), *(pattern for pattern, _ in pattern_counts)]
    subsets = {}
    for stored, uploaded in product(stored_patterns, uploads):
        sources = uploaded | stored
        has_sources = np.array([sources <= pattern for pattern in row_patterns])
        if has_sources.any():
            subsets[",".join(name for name in layout.sources if name in sources)] = has_sources
    return subsets


def select_subset(inputs: ModelInputs, subset: str) -> ModelInputs:
    """Drop the sources that are not in a subset.

    Args:
        inputs: The features.
        subset: Comma-separated source names.
    """
    sources = subset.split(",")
    tables = {name: table for name, table in inputs.tables.items() if name in sources}
    return replace(inputs, tables=tables)


def choose_subset(
    scored_subsets: Iterable[str], uploaded: set[str], available: set[str]
) -> str | None:
    """Choose the subset with which to serve a request.

    Args:
        scored_subsets: The subsets that have been evaluated.
        uploaded: The sources in the request, all of which must be used.
        available: The uploaded and the stored sources of the building.

    Returns:
        The largest subset that includes `uploaded` and is within `available`, or None.
    """
    candidates = [
        subset for subset in scored_subsets if uploaded <= set(subset.split(",")) <= available
    ]
    return max(candidates, key=lambda subset: subset.count(","), default=None)
