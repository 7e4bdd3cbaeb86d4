"""A wellbeing outcome: the spec of its source, and the conversion of its values to deciles."""

from __future__ import annotations

from typing import TYPE_CHECKING

from urbanlens.models.wellbeing.settings import OutcomeSource
from urbanlens.sources.spec import SourceSpec

if TYPE_CHECKING:
    import pandas as pd

OUTCOME_SOURCE = SourceSpec(
    settings=OutcomeSource,
    reader="urbanlens.models.wellbeing.outcome_tables:read_outcome",
    expectations="urbanlens.models.wellbeing.outcome_tables:build_outcome_suite",
    joins=("zones",),
)


def assign_deciles(values: pd.Series) -> pd.Series:
    """Split values into ten groups of equal size by rank.

    Args:
        values: One value for each zone, or NaN.

    Returns:
        The decile of each value, from 1 for the lowest tenth to 10. Equal values share a decile,
        and NaN stays NaN.
    """
    import numpy as np  # Every run imports this module for OUTCOME_SOURCE.

    return np.ceil(10 * values.rank() / values.count())
