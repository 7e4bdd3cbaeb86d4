"""Spatial blocks, folds, validation sets and the plan of splits."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

from tests.tabular import locate_rows
from urbanlens.evaluation.locations import find_canonical_rows
from urbanlens.evaluation.planning import plan_splits
from urbanlens.evaluation.splits import (
    assign_folds,
    choose_block_size,
    choose_zone_block_size,
    select_validation_rows,
)
from urbanlens.evaluation.verdict import Scenario

XY = np.random.default_rng(0).uniform(-4000, 4000, (40_000, 2))


def create_plan(labelled, unlabelled=None):
    unlabelled = labelled[:0] if unlabelled is None else unlabelled
    regions = pd.concat([labelled, unlabelled])["region"].unique()
    counts = labelled["region"].value_counts().reindex(regions, fill_value=0).to_frame()
    labelled = labelled.reset_index(drop=True).assign(is_sampled=True)
    return plan_splits(labelled, unlabelled, counts, gaps=True)


def count_times_scored(splits, scenario):
    return sum(split.scored[scenario].astype(int) for split in splits if scenario in split.scored)


def test_assign_folds_rows_of_one_block_share_a_fold():
    folds = pd.Series(assign_folds("town", XY, 500).fold)
    assert set(folds.groupby(list((XY // 500).T)).nunique()) == {1}


def test_assign_folds_uniform_points_gives_each_fold_its_share():
    shares = np.bincount(assign_folds("town", XY, 500).fold) / len(XY)
    assert shares == pytest.approx([3 / 16] * 4 + [4 / 16], abs=0.01)


def test_assign_folds_other_rows_and_region_name_do_not_change_folds():
    subset_folds = assign_folds("a", XY[::-7], 500).fold
    np.testing.assert_array_equal(subset_folds, assign_folds("b", XY, 500).fold[::-7])


def test_assign_folds_two_regions_share_no_block_id():
    assert set(assign_folds("a", XY, 500).block).isdisjoint(assign_folds("b", XY, 500).block)


def test_choose_block_size_large_town_returns_maximum():
    assert choose_block_size(XY, np.ones(len(XY), bool)) == 500


def test_choose_block_size_small_town_gives_about_sixty_blocks():
    xy = XY / 6
    size = choose_block_size(xy, np.ones(len(xy), bool))
    assert 60 <= len(set(assign_folds("village", xy, size).block)) <= 75


def test_choose_block_size_labelled_district_shrinks_blocks():
    assert choose_block_size(XY, (np.abs(XY) < 800).all(axis=1)) < 300


def test_choose_block_size_few_labels_uses_all_points():
    assert choose_block_size(XY, (np.abs(XY) < 200).all(axis=1)) == 500


@pytest.mark.parametrize("scale", [5, 100], ids=["city", "country"])
def test_choose_zone_block_size_any_spacing_keeps_nearest_zones_together(scale):
    xy = scale * XY[:4800]
    size = choose_zone_block_size(xy)
    block = assign_folds("zones", xy, size).block
    nearest = KDTree(xy).query(xy, 2)[1][:, 1]
    assert size >= 4000
    assert (block == block[nearest]).mean() > 0.75


def test_select_validation_rows_two_regions_selects_entire_blocks_of_each():
    rows = pd.concat([locate_rows(XY, "large"), locate_rows(XY[:300], "small")])
    selected = pd.Series(select_validation_rows(rows))
    assert set(selected.groupby(rows["block"].to_numpy()).mean()) == {0, 1}
    assert selected.groupby(rows["region"].to_numpy()).mean().between(0.14, 0.17).all()


def test_plan_splits_mixed_sizes_scores_all_folds_of_small_region_and_one_of_large():
    rows = pd.concat([locate_rows(XY, "large"), locate_rows(XY[:300] + 20_000, "small")])
    splits = create_plan(rows).splits
    counts = count_times_scored(splits, Scenario.BLOCKS)
    assert [split.name for split in splits] == [f"blocks-{fold}" for fold in range(5)]
    np.testing.assert_array_equal(counts, (rows["region"] == "small") | (rows["fold"] == 0))
    assert all(split.hidden[mask].all() for split in splits for mask in split.scored.values())


def test_plan_splits_interleaved_unlabelled_rows_adds_no_distant_folds():
    rows = locate_rows(XY[:6000])
    assert create_plan(rows[::2], rows[1::2]).stripe_widths_m == {}


def test_plan_splits_distant_unlabelled_rows_adds_folds_across_long_axis():
    xy = XY[:6000]
    rows = locate_rows(xy)
    is_west = xy[:, 0] < -1300
    plan = create_plan(rows[is_west], rows[~is_west])
    assert plan.stripe_widths_m["town"] > 10_000
    assert (count_times_scored(plan.splits, Scenario.DISTANT) == 1).all()
    is_hidden = plan.splits[-1].hidden
    northings = xy[is_west, 1]
    assert abs(northings[is_hidden].mean() - northings[~is_hidden].mean()) > 3500


def test_plan_splits_overlapping_regions_hides_every_copy_of_a_row():
    original = locate_rows(XY[:900], "a")
    copy = locate_rows(XY[:900] + 2, "b", block_size=130)
    copy["id_hash"] += np.uint64(3)
    rows = pd.concat([original, copy], ignore_index=True)
    assert (find_canonical_rows(rows)[900:] == np.arange(900)).mean() > 0.99
    splits = create_plan(rows, locate_rows(XY[:90] + 50_000, "unlabelled")).splits
    assert any(Scenario.TRANSFER in split.scored for split in splits)
    for split in splits:
        assert (split.hidden[:900] == split.hidden[900:]).mean() > 0.99
