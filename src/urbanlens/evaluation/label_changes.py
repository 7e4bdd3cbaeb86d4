"""Measure how the labels of the same rows differ between two versions of a source."""

from typing import NamedTuple

import numpy as np
import pandas as pd


class LabelChange(NamedTuple):
    """The differences between the old and the new labels of the same rows.

    Attributes:
        changed_share: The share of rows whose label differs by more than the tolerance.
        shift: The mean difference in standard deviations of the old labels, with each row's
            difference clipped to [-1, 1].
        agreement: Spearman's rank correlation. It is NaN if the old labels are constant, and 0 if
            only the new labels are.
    """

    changed_share: float
    shift: float
    agreement: float


def compare_labels(
    old: pd.Series, new: pd.Series, absolute_tolerance: float, relative_tolerance: float
) -> LabelChange:
    """Compare two series of labels that have the same index and no missing value.

    Args:
        old: The labels of the release in service.
        new: The current labels of the same rows.
        absolute_tolerance: The largest difference, in the labels' unit, that is not a change.
        relative_tolerance: The same limit as a share of the old label. The larger limit applies.

    Returns:
        The share of changed labels, their shift and their rank correlation.
    """
    difference = new - old
    tolerance = np.maximum(absolute_tolerance, relative_tolerance * old.abs())
    changed_share = float((difference.abs() > tolerance).mean())
    if old.nunique() < 2:
        return LabelChange(changed_share, shift=0, agreement=np.nan)
    shift = float((difference / old.std()).clip(-1, 1).mean())
    agreement = float(old.rank().corr(new.rank())) if new.nunique() > 1 else 0
    return LabelChange(changed_share, shift, agreement)
