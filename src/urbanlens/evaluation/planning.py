"""Plan the cross-validation splits whose errors represent those of the unlabelled rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from urbanlens.arrays import BoolArray, IntArray
from urbanlens.evaluation.locations import (
    compute_points,
    find_canonical_rows,
    measure_label_distances,
)
from urbanlens.evaluation.splits import FOLD_COUNT, assign_stripes
from urbanlens.evaluation.verdict import MIN_ROWS, MIN_UNLABELLED_ROWS, Scenario

_TARGET_SCORED_ROWS = 8000  # A region scores only as many folds as it needs to reach this.
_GAP_GROUP_COUNT = 10
_MAX_TRANSFER_FOLDS = 3
_HALVES_WIDTH_M = 1e8  # Stripes of this width divide any region into two halves.
_STRIPE_WIDTH_FACTOR = 2.5  # A hidden row is at most half a stripe from the next stripe.
_MAX_FAR_SHARE = 0.1


@dataclass(frozen=True)
class Split:
    """One fit of cross-validation. Its masks have shape (labelled_row_count,).

    Attributes:
        name: The kind of the split and its index, such as "blocks-0".
        hidden: The rows whose labels the fit can use neither as targets nor as inputs.
        scored: The hidden rows to predict in each scenario.
    """

    name: str
    hidden: BoolArray
    scored: dict[Scenario, BoolArray]


@dataclass(frozen=True)
class SplitPlan:
    """All splits of one cross-validation.

    Attributes:
        splits: The block folds, followed by any distant and transfer folds.
        stripe_widths_m: The stripe width of each region whose unlabelled rows lie farther from a
            label than its unseen blocks do.
    """

    splits: list[Split]
    stripe_widths_m: dict[str, float]


def plan_splits(
    labelled: pd.DataFrame, unlabelled: pd.DataFrame, label_counts: pd.DataFrame, gaps: bool
) -> SplitPlan:
    """Plan block folds, and the distant and transfer folds that the unlabelled rows require.

    Args:
        labelled: All labelled rows, with `region`, `fold`, `is_sampled`, `id_hash`, `longitude`,
            `latitude` and `overlap_radius_m`.
        unlabelled: The other rows that get an estimate, or a sample of each region's.
        label_counts: The number of labels, with a row for every region and a column per target.
        gaps: Whether each block fold also hides scattered rows.

    Returns:
        The splits, and the stripe widths of the distant folds.
    """
    canonical = find_canonical_rows(labelled)
    splits = list(_plan_block_folds(labelled, canonical, gaps))
    stripe_widths_m = _choose_stripe_widths(labelled, unlabelled, splits)

    # A target needs a transfer score if a region has too few labels to be scored on them. With
    # several source regions, each is left out in turn. A single source is split into halves.
    is_source = label_counts >= MIN_ROWS
    needs_transfer = ~is_source.all()
    source_counts = is_source.sum()
    split_widths_m = stripe_widths_m.copy()
    for target in label_counts.columns[needs_transfer & (source_counts == 1)]:
        split_widths_m[is_source[target].idxmax()] = _HALVES_WIDTH_M
    splits.extend(_plan_distant_folds(labelled, canonical, split_widths_m))
    if (needs_transfer & (source_counts > 1)).any():
        source_regions = list(label_counts.index[is_source.any(axis=1)])
        splits.extend(_plan_transfer_folds(labelled, canonical, source_regions))
    return SplitPlan(splits, stripe_widths_m)


def _plan_block_folds(labelled: pd.DataFrame, canonical: IntArray, gaps: bool) -> Iterator[Split]:
    """Yield the block folds. Every region hides each, but a large one scores only the first few."""
    folds = labelled["fold"].to_numpy()[canonical]
    gap_groups = labelled["id_hash"].to_numpy()[canonical] % _GAP_GROUP_COUNT
    sampled_counts = labelled.groupby("region")["is_sampled"].transform("sum").to_numpy()
    fold_counts = np.ceil(FOLD_COUNT * _TARGET_SCORED_ROWS / sampled_counts.clip(1))
    for fold in range(FOLD_COUNT):
        in_blocks = folds == fold
        in_gaps = (gap_groups == fold) & ~in_blocks & gaps
        is_scored = fold < fold_counts
        if (in_blocks & is_scored).any():
            scored = {Scenario.BLOCKS: in_blocks & is_scored, Scenario.GAPS: in_gaps & is_scored}
            yield Split(f"blocks-{fold}", in_blocks | in_gaps, scored)


def _plan_distant_folds(
    labelled: pd.DataFrame, canonical: IntArray, widths_m: dict[str, float]
) -> Iterator[Split]:
    """Yield a split for each set of alternate stripes, in the regions of `widths_m`."""
    stripes = np.full(len(labelled), -1)
    for region, width_m in widths_m.items():
        in_region = (labelled["region"] == region).to_numpy()
        points = compute_points(labelled[in_region])
        stripes[in_region] = assign_stripes(points, points, width_m)
    for stripe in np.unique(stripes[stripes >= 0]):
        in_stripe = stripes == stripe
        scored = {Scenario.DISTANT: in_stripe, Scenario.ISOLATED: in_stripe}
        yield Split(f"distant-{stripe}", _include_copies(in_stripe, canonical), scored)


def _plan_transfer_folds(
    labelled: pd.DataFrame, canonical: IntArray, source_regions: list[str]
) -> Iterator[Split]:
    """Yield splits that each hide entire regions."""
    for fold in range(min(len(source_regions), _MAX_TRANSFER_FOLDS)):
        is_test = labelled["region"].isin(source_regions[fold::_MAX_TRANSFER_FOLDS]).to_numpy()
        hidden = _include_copies(is_test, canonical)
        yield Split(f"transfer-{fold}", hidden, {Scenario.TRANSFER: is_test})


def _include_copies(mask: BoolArray, canonical: IntArray) -> BoolArray:
    """Extend `mask` to all copies of its rows in overlapping regions."""
    return np.isin(canonical, canonical[mask])


def _choose_stripe_widths(
    labelled: pd.DataFrame, unlabelled: pd.DataFrame, block_folds: list[Split]
) -> dict[str, float]:
    """Choose a width for each region whose block folds do not cover its unlabelled distances."""
    block_distances = np.full(len(labelled), np.nan)
    for split in block_folds:
        scored = split.scored[Scenario.BLOCKS]
        block_distances[scored] = measure_label_distances(labelled[scored], labelled[~split.hidden])
    finite_distances = pd.Series(block_distances).replace(np.inf, np.nan)
    by_region = finite_distances.groupby(labelled["region"].to_numpy())
    covered_m = by_region.quantile(0.95)[by_region.count() >= MIN_ROWS]

    widths_m = {}
    distances = pd.Series(measure_label_distances(unlabelled, labelled))
    for region, distances_m in distances.groupby(unlabelled["region"].to_numpy()):
        if region in covered_m and len(distances_m) >= MIN_UNLABELLED_ROWS:
            far_share = (distances_m > covered_m[region]).mean()
            if far_share > _MAX_FAR_SHARE:
                widths_m[str(region)] = _STRIPE_WIDTH_FACTOR * distances_m.quantile(0.95)
    return widths_m
