"""The gate's decisions on out-of-fold estimates with known errors."""

import numpy as np
import pandas as pd
import pytest

from urbanlens.evaluation.gate import Incumbent, RegionGate
from urbanlens.evaluation.regions import RegionEvidence, evaluate_region
from urbanlens.evaluation.scoring import join_labels
from urbanlens.models.energy.model import EnergyModel
from urbanlens.models.energy.settings import EnergySettings
from urbanlens.models.height.model import HeightModel
from urbanlens.models.height.settings import HeightSettings

HEIGHT_MODEL = HeightModel(HeightSettings())
ENERGY_MODEL = EnergyModel(EnergySettings())
ROW_INDICES = np.arange(2000)


def create_rows(error, constant_error=3, count=2000, **columns):
    """Create scored rows in 20 blocks, with labels of 10 m and the given errors in metres."""
    index = ROW_INDICES[:count]
    rows = pd.DataFrame({"region": "a", "building_id": index, "block": index % 20, "truth": 10.0})
    rows = rows.assign(challenger=10 + error, constant=10 + constant_error, distance_m=50.0)
    rows = rows.assign(height_m=rows["challenger"], height_low_m=np.nan, built_area_200=1.0)
    return rows.assign(**{"scenario": "blocks", "split": "blocks-0"} | columns)


def run_gate(
    rows, incumbent=None, unlabelled=None, transfer=None, model=HEIGHT_MODEL, threshold=2.5
):
    unlabelled = rows[:0] if unlabelled is None else unlabelled
    transfer = rows[:0] if transfer is None else transfer
    evidence = RegionEvidence(rows, transfer, unlabelled, len(rows), len(rows))
    margin = 0.1 if model is HEIGHT_MODEL else 0.02
    return evaluate_region(model, evidence, RegionGate(threshold, "max_mae", margin, incumbent))


def get_refusal_reasons(*args, **kwargs):
    verdict = run_gate(*args, **kwargs)
    assert not verdict.passed
    return " ".join(verdict.reasons)


def create_incumbent(error, same_data=False, cumulative_loss=0):
    return Incumbent(create_rows(error), same_data, cumulative_loss)


def create_homes(y_true, estimates, **columns):
    """Create scored rows of a binary classifier in 40 blocks."""
    index = np.arange(len(y_true))
    rows = pd.DataFrame({"region": "a", "building_id": index, "block": index % 40})
    return rows.assign(
        **{"deprivation quintile": np.nan, "sources_used": "form"} | columns,
        scenario="blocks",
        truth=y_true,
        challenger=estimates,
        p_high=estimates,
        efficiency=np.where(estimates, "high", "low"),
        constant=0.0,
        chance=estimates.mean(),
    )


def test_gate_good_challenger_passes_locally():
    errors = 1 + (ROW_INDICES % 20) / 100
    verdict = run_gate(create_rows(errors), create_incumbent(1.05))
    assert verdict.passed
    assert verdict.validation == "local"
    assert len(verdict.reasons) == 3


def test_gate_errors_that_vary_by_block_gives_interval_of_block_means():
    errors = 1 + (ROW_INDICES % 20) / 100
    verdict = run_gate(create_rows(errors))
    half_width = 1.96 * errors.std() / np.sqrt(20)
    interval = verdict.metrics["mae_low"], verdict.metrics["mae_high"]
    assert interval == pytest.approx((1.095 - half_width, 1.095 + half_width), abs=0.003)


def test_gate_score_equal_to_threshold_passes():
    assert run_gate(create_rows(2.5)).passed


def test_gate_missed_threshold_names_setting_that_would_pass():
    refusal = get_refusal_reasons(create_rows(2.504))
    assert "misses the threshold of 2.50 m" in refusal
    assert "max_mae = 2.51." in refusal


def test_gate_same_error_as_constant_is_refused():
    assert "no better than a constant" in get_refusal_reasons(create_rows(0.999, constant_error=1))


def test_gate_gain_in_one_block_is_refused_with_label_advice():
    assert "more labels" in get_refusal_reasons(
        create_rows(1, np.where(ROW_INDICES % 20 == 0, 9, 1))
    )


def test_gate_gain_in_every_block_passes():
    assert run_gate(create_rows(1, np.where(ROW_INDICES < 100, 9, 1))).passed


def test_gate_challenger_worse_than_incumbent_is_refused():
    refusal = get_refusal_reasons(create_rows(1.2), create_incumbent(1))
    assert "worse than the model in service (1.20 m against 1.00 m)" in refusal


def test_gate_any_loss_on_same_data_is_refused():
    assert "on the same data" in get_refusal_reasons(
        create_rows(1.01), create_incumbent(1, same_data=True)
    )


def test_gate_equal_score_on_same_data_passes():
    assert run_gate(create_rows(1), create_incumbent(1, same_data=True)).passed


def test_gate_loss_within_margin_passes_and_is_recorded():
    verdict = run_gate(create_rows(1.06), create_incumbent(1))
    assert verdict.passed
    assert verdict.cumulative_loss == pytest.approx(0.06)


def test_gate_cumulative_loss_beyond_margin_is_refused():
    incumbent = create_incumbent(1.06, cumulative_loss=0.06)
    assert "0.06 m lost earlier" in get_refusal_reasons(create_rows(1.12), incumbent)


def test_gate_new_best_score_resets_cumulative_loss():
    incumbent = create_incumbent(1.06, cumulative_loss=0.06)
    assert run_gate(create_rows(0.9), incumbent).cumulative_loss == 0


def test_gate_incumbent_with_fewer_rows_compares_only_paired_rows():
    rows = create_rows(np.where(ROW_INDICES < 400, 1, 2))
    verdict = run_gate(
        rows, Incumbent(create_rows(1, count=400), same_data=True, cumulative_loss=0)
    )
    assert "(1.00 m against 1.00 m)" in verdict.reasons[-1]


def test_gate_better_classifier_at_other_operating_point_passes():
    rng = np.random.default_rng(0)
    y_true = rng.integers(2, size=9000).astype(float)

    def classify(high_recall, low_recall):
        is_correct = rng.random(len(y_true)) < np.where(y_true, high_recall, low_recall)
        return create_homes(y_true, np.where(is_correct, y_true, 1 - y_true))

    incumbent = Incumbent(classify(0.81, 0.55), same_data=False, cumulative_loss=0)
    assert run_gate(classify(0.74, 0.74), incumbent, model=ENERGY_MODEL, threshold=0.6).passed


def test_gate_worse_slice_with_better_overall_score_is_refused():
    y_true = ROW_INDICES // 40 % 2.0
    has_images = ROW_INDICES < 1800
    sources = np.where(has_images, "facade,form", "form")
    challenger = create_homes(
        y_true, np.where(has_images, y_true, 1 - y_true), sources_used=sources
    )
    incumbent_estimates = np.where(ROW_INDICES % 7 != 0, y_true, 1 - y_true)
    incumbent = Incumbent(
        create_homes(y_true, incumbent_estimates), same_data=False, cumulative_loss=0
    )
    refusal = get_refusal_reasons(challenger, incumbent, model=ENERGY_MODEL, threshold=0.6)
    assert refusal.startswith("For sources_used form it is worse than the model in service")


def test_gate_random_classifier_passes_at_most_once_in_forty_seeds():
    pass_count = 0
    for seed in range(40):
        y_true, estimates = np.random.default_rng(seed).integers(2, size=(2, 120)).astype(float)
        if run_gate(create_homes(y_true, estimates), model=ENERGY_MODEL, threshold=0).passed:
            pass_count += 1
    assert pass_count <= 1


def test_gate_too_few_rows_is_refused_with_missing_count():
    assert "Add at least 7 more labels" in get_refusal_reasons(create_rows(1, count=43))


def test_gate_too_few_blocks_is_refused():
    assert "in 4 blocks" in get_refusal_reasons(create_rows(1).query("block < 4"))


def test_gate_nan_estimate_is_refused():
    assert "not numbers" in get_refusal_reasons(create_rows(np.repeat([1, np.nan], [1999, 1])))


@pytest.mark.parametrize(
    ("distance_m", "expected_mae"), [(10.0, 1), (900.0, 11 - 8 * np.exp(-0.1))]
)
def test_gate_unlabelled_rows_reports_worse_of_matched_and_block_mae(distance_m, expected_mae):
    gaps = create_rows(0.5, scenario="gaps", distance_m=10.0)
    distant = create_rows(1, 9, scenario="distant", split="distant-0", distance_m=900.0, truth=8.0)
    unlabelled = create_rows(1, count=100, distance_m=distance_m, out_of_range=False)
    verdict = run_gate(pd.concat([create_rows(1), gaps, distant]), unlabelled=unlabelled)
    assert verdict.metrics["mae"] == pytest.approx(expected_mae)
    assert (verdict.metrics["blocks_mae"], verdict.metrics["gaps_mae"]) == (1, 0.5)
    assert verdict.passed == (expected_mae < 2.5)


@pytest.mark.parametrize(
    ("error", "columns", "reason"),
    [
        (1, {}, "MAE expected from other regions is 1.00 m, which meets"),
        (2.8, {}, "misses the threshold"),
        (
            1,
            {"out_of_range": ROW_INDICES[:100] < 60},
            "40% of its unlabelled rows are in the range",
        ),
        (1, {"built_area_200": 3.0}, "misses the threshold"),
    ],
    ids=["supported", "poor elsewhere", "out of range", "far denser"],
)
def test_gate_unlabelled_region_requires_transfer_score_and_rows_in_range(error, columns, reason):
    unlabelled = create_rows(error, count=100, **{"out_of_range": False} | columns)
    transfer = create_rows(error, scenario="transfer", region="b")
    verdict = run_gate(create_rows(1)[:0], unlabelled=unlabelled, transfer=transfer)
    assert verdict.validation == "transfer"
    assert verdict.passed == ("meets" in reason)
    assert reason in verdict.reasons[0]


@pytest.mark.parametrize(
    ("sources", "passed"), [("facade,form", True), ("form", False), ("census", False)]
)
def test_gate_unlabelled_region_is_scored_on_rows_with_same_sources(sources, passed):
    y_true = ROW_INDICES // 40 % 2.0
    has_images = ROW_INDICES < 1800
    estimates = np.where(has_images, y_true, ROW_INDICES % 2)
    patterns = np.where(has_images, "facade,form", "form")
    transfer = create_homes(y_true, estimates, sources_used=patterns).assign(scenario="transfer")
    unlabelled = transfer[:100].assign(sources_used=sources, out_of_range=False, distance_m=np.inf)
    verdict = run_gate(
        transfer[:0], unlabelled=unlabelled, transfer=transfer, model=ENERGY_MODEL, threshold=0.6
    )
    assert verdict.passed == passed


def test_gate_poor_local_score_with_good_transfer_score_is_refused():
    transfer = create_rows(1, scenario="transfer", region="b")
    assert "on its own 30 labels" in get_refusal_reasons(
        create_rows(4, count=30), transfer=transfer
    )


def test_join_labels_two_regions_uses_median_of_each_as_constant():
    labelled = pd.DataFrame({"region": list("aaabbb"), "building_id": range(6)})
    estimates = labelled.assign(height_m=1.0)
    labelled["truth"] = [4.0, 5, 9, 20, 21, 50]
    assert list(join_labels(HEIGHT_MODEL, estimates, labelled)["constant"]) == [5] * 3 + [21] * 3
