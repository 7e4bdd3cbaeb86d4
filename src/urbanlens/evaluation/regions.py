"""Apply the gate to one region, on the out-of-fold estimates that best represent its rows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from urbanlens.evaluation import gate
from urbanlens.evaluation.bootstrap import BlockScores
from urbanlens.evaluation.gate import RegionGate
from urbanlens.evaluation.matching import get_max_label_distance, match_unlabelled_rows
from urbanlens.evaluation.verdict import (
    MIN_BLOCKS,
    MIN_CHECKED_LABELS,
    MIN_ROWS,
    MIN_UNLABELLED_ROWS,
    Finding,
    RegionVerdict,
    Scenario,
)
from urbanlens.modeling.protocols import AnyModel

_MIN_PAIRED_ROWS = 20
_DISTRICT_BIAS = 0.1  # The log ratio by which a distant district's estimates may all be biased.
_LOCAL_SCENARIOS = [Scenario.BLOCKS, Scenario.GAPS, Scenario.DISTANT, Scenario.ISOLATED]


@dataclass(frozen=True)
class RegionEvidence:
    """The estimates on which a challenger is evaluated in one region.

    Attributes:
        scored: The region's out-of-fold rows: the model's outputs, `scenario`, `split`, `block`,
            `distance_m`, `truth`, `challenger` and the baselines.
        transfer: The same columns for other regions, predicted without their local labels.
        unlabelled: A sample of the region's unlabelled rows, with the served model's outputs, its
            estimate as `challenger`, and `distance_m`.
        label_count: The number of the region's labels.
        row_count: The number of the region's rows that get an estimate.
    """

    scored: pd.DataFrame
    transfer: pd.DataFrame
    unlabelled: pd.DataFrame
    label_count: int
    row_count: int

    def select_scenario(self, scenario: Scenario) -> pd.DataFrame:
        """Return the scored rows of `scenario`."""
        return self.scored[self.scored["scenario"] == scenario]


def evaluate_region(
    model: AnyModel, evidence: RegionEvidence, criteria: RegionGate
) -> RegionVerdict:
    """Score a region on its local labels if they suffice, and otherwise on other regions.

    Args:
        model: The model of the target.
        evidence: The challenger's estimates.
        criteria: The region's threshold, margin and model in service.

    Returns:
        The findings and the metrics of the region.
    """
    verdict = RegionVerdict(
        findings=[], threshold=criteria.threshold, row_count=max(evidence.row_count, 1)
    )
    blocks = evidence.select_scenario(Scenario.BLOCKS)
    if evidence.scored["challenger"].isna().any():
        _add_failure(verdict, "Some out-of-fold estimates are not numbers.")
    elif gate.has_enough_rows(blocks):
        _evaluate_locally(model, evidence, criteria, verdict)
    elif gate.has_enough_rows(evidence.transfer):
        _evaluate_transfer(model, evidence, criteria, verdict)
    else:
        _add_failure(verdict, _describe_label_shortage(evidence))
        if len(blocks) >= MIN_CHECKED_LABELS:
            verdict.validation = "local"
            verdict.metrics = compute_metrics(model, blocks) | {"rows": len(blocks)}
    return verdict


def compute_metrics(model: AnyModel, rows: pd.DataFrame) -> dict[str, float]:
    """Compute the gate's metric with its confidence interval, and the model's other metrics.

    Args:
        model: The model of the target.
        rows: Scored rows with the model's outputs, `block`, `truth` and the estimate columns.

    Returns:
        The finite metrics by name, starting with the gate's.
    """
    metrics = BlockScores(rows, model.metric).summarise()
    for name, value in model.compute_scores(rows["truth"].to_numpy(), rows).items():
        metrics.setdefault(name, value)
    return {name: float(value) for name, value in metrics.items() if np.isfinite(value)}


def _evaluate_locally(
    model: AnyModel, evidence: RegionEvidence, criteria: RegionGate, verdict: RegionVerdict
) -> None:
    """Add the findings and metrics from the region's local labels to `verdict`."""
    metric = model.metric
    blocks = evidence.select_scenario(Scenario.BLOCKS)
    verdict.validation = "local"
    if metric.has_chance_baseline and blocks["truth"].nunique() < 2:
        _add_failure(verdict, "The labels are all of one class. Add labels of the other class.")
        return

    block_scores = BlockScores(blocks, metric)
    reported_rows = blocks
    subject = "on unseen blocks"
    remedy = "Add labels or inputs"
    distance_findings = []
    if len(evidence.unlabelled) >= MIN_UNLABELLED_ROWS:
        local = evidence.scored[evidence.scored["scenario"].isin(_LOCAL_SCENARIOS)]
        matched = match_unlabelled_rows(model, local, evidence.unlabelled)
        samples = [blocks, matched, *_sample_distant_folds(model, evidence, local)]
        reported_rows = _select_worst_sample(model, samples)
        if reported_rows is not blocks:
            subject = "expected on the unlabelled rows"
            median_m = evidence.unlabelled["distance_m"].median()
            remedy = f"Add labels among them (their median distance to one is {median_m:,.0f} m)"
        distance_findings = _check_distant_rows(
            model, evidence, local, BlockScores(matched, metric), criteria.margin
        )

    verdict.findings += [
        gate.check_threshold(BlockScores(reported_rows, metric), criteria, subject, remedy),
        *gate.check_baselines(block_scores, evidence.label_count),
        *distance_findings,
    ]
    _compare_with_incumbent(model, blocks, criteria, verdict)
    verdict.metrics = compute_metrics(model, reported_rows) | {"rows": len(blocks)}
    for scenario in [Scenario.BLOCKS, Scenario.GAPS]:
        rows = evidence.select_scenario(scenario)
        if len(rows):
            metrics = compute_metrics(model, rows) | {"rows": len(rows)}
            verdict.metrics |= {f"{scenario}_{name}": value for name, value in metrics.items()}


def _sample_distant_folds(
    model: AnyModel, evidence: RegionEvidence, local: pd.DataFrame
) -> Iterator[pd.DataFrame]:
    """Yield samples that show how much worse a distant district can be than the mean of the folds.

    Each distant fold is a separate district, so each is matched alone. Its labels are shifted by
    the model's `estimate_label_shift` and, where errors are relative, by ±`_DISTRICT_BIAS`.
    """
    splits = evidence.select_scenario(Scenario.DISTANT)["split"].unique()
    blocks = evidence.select_scenario(Scenario.BLOCKS)
    shifts = [model.estimate_label_shift(blocks, evidence.unlabelled)]
    if model.error_grows_with_estimate:
        shifts += [-_DISTRICT_BIAS, _DISTRICT_BIAS]
    for split in splits:
        rows = local[(local["split"] == split) | ~local["split"].isin(splits)]
        fold_sample = match_unlabelled_rows(model, rows, evidence.unlabelled)
        for shift in shifts:
            yield _shift_labels(fold_sample, shift)


def _shift_labels(rows: pd.DataFrame, log_ratio: float) -> pd.DataFrame:
    """Scale the labels of distant rows. Near rows get the district's level from neighbours."""
    is_near = rows["scenario"].isin([Scenario.BLOCKS, Scenario.GAPS])
    return rows.assign(truth=rows["truth"].where(is_near, rows["truth"] * np.exp(log_ratio)))


def _select_worst_sample(model: AnyModel, samples: list[pd.DataFrame]) -> pd.DataFrame:
    """Return the first of the samples on which the challenger scores worst."""
    metric = model.metric
    scores = [
        metric.compute_score(rows["truth"].to_numpy(float), rows["challenger"].to_numpy(float))
        for rows in samples
    ]
    return samples[int(np.argmin(metric.compute_gain(np.array(scores), 0)))]


def _check_distant_rows(
    model: AnyModel,
    evidence: RegionEvidence,
    local: pd.DataFrame,
    matched_scores: BlockScores,
    margin: float,
) -> list[Finding]:
    """Check the challenger at the distances from a label that the unlabelled rows have."""
    findings = []
    if gate.is_significantly_worse(matched_scores, "constant", margin):
        reason = (
            "At the distances of the unlabelled rows it is worse than a constant guess "
            f"({matched_scores.format_score()} against {matched_scores.format_score('constant')}). "
            "Add labels among them."
        )
        findings.append(Finding(passed=False, reason=reason))
    max_covered_m = 2 * get_max_label_distance(local)
    if evidence.unlabelled["distance_m"].median() > max_covered_m:
        if evidence.select_scenario(Scenario.DISTANT).empty:
            reason = (
                f"Most unlabelled rows are over {max_covered_m:,.0f} m from a label, and too few "
                "labels remain to fit distant folds. Add labels among them."
            )
            findings.append(Finding(passed=False, reason=reason))
        findings.append(_check_input_range(model, local, evidence.unlabelled))
    return findings


def _evaluate_transfer(
    model: AnyModel, evidence: RegionEvidence, criteria: RegionGate, verdict: RegionVerdict
) -> None:
    """Add the findings and metrics from other regions' labels to `verdict`."""
    rows = evidence.transfer
    is_other_regions = (rows["scenario"] == Scenario.TRANSFER).all()
    source = "other regions" if is_other_regions else "distant folds of another region"
    scores = BlockScores(rows, model.metric)
    reported_rows = rows
    if len(evidence.unlabelled):
        matched = match_unlabelled_rows(model, rows.assign(distance_m=np.inf), evidence.unlabelled)
        shifted = _shift_labels(matched, model.estimate_label_shift(rows, evidence.unlabelled))
        reported_rows = _select_worst_sample(model, [rows, matched, shifted])

    remedy = f"Label {max(MIN_ROWS - evidence.label_count, MIN_BLOCKS)} more rows of this region"
    verdict.validation = "transfer"
    verdict.findings += [
        gate.check_threshold(
            BlockScores(reported_rows, model.metric), criteria, f"expected from {source}", remedy
        ),
        *gate.check_baselines(scores, subject=f"On {source} it"),
    ]
    if len(evidence.unlabelled):
        verdict.findings.append(_check_input_range(model, rows, evidence.unlabelled))
    blocks = evidence.select_scenario(Scenario.BLOCKS)
    if len(blocks) >= MIN_CHECKED_LABELS:
        local_scores = BlockScores(blocks, model.metric)
        local_subject = f"on its own {len(blocks)} labels"
        verdict.findings += [
            gate.check_threshold(local_scores, criteria, local_subject, remedy),
            *gate.check_baselines(local_scores, evidence.label_count),
        ]
    if not verdict.passed:
        _add_failure(verdict, _describe_label_shortage(evidence))
    _compare_with_incumbent(model, rows, criteria, verdict)
    verdict.metrics = compute_metrics(model, reported_rows) | {"rows": len(blocks)}


def _check_input_range(model: AnyModel, scored: pd.DataFrame, unlabelled: pd.DataFrame) -> Finding:
    """Check that most unlabelled rows are in the range of the training data.

    A row whose combination of inputs has too few scored rows is out of range too.
    """
    in_range = ~unlabelled["out_of_range"].astype(bool)
    column = model.input_pattern_column
    if column:
        counts = scored[column].value_counts()
        in_range &= unlabelled[column].isin(counts.index[counts >= MIN_ROWS])
    share = in_range.mean()
    passed = bool(share > 0.5)
    reason = f"{share:.0%} of its unlabelled rows are in the range of the training data"
    reason += "." if passed else ", where over half must be. Add labels among them."
    return Finding(passed=passed, reason=reason)


def _compare_with_incumbent(
    model: AnyModel, rows: pd.DataFrame, criteria: RegionGate, verdict: RegionVerdict
) -> None:
    """Add the comparisons with the model in service to `verdict`, if enough rows are paired."""
    if criteria.incumbent is None:
        return
    verdict.cumulative_loss = criteria.incumbent.cumulative_loss
    if criteria.incumbent.scored is None:
        return
    keys = ["region", model.id_column, "scenario"]
    estimates = criteria.incumbent.scored[[*keys, "challenger"]].dropna()
    paired = rows.merge(estimates.rename(columns={"challenger": "incumbent"}), on=keys)
    if len(paired) >= _MIN_PAIRED_ROWS:
        scores = BlockScores(paired, model.metric)
        finding, verdict.cumulative_loss = gate.check_incumbent(
            scores, criteria.incumbent, criteria.margin
        )
        verdict.findings += [
            finding,
            *gate.check_slices(paired, list(model.gated_slices), model.metric, criteria.margin),
        ]


def _describe_label_shortage(evidence: RegionEvidence) -> str:
    blocks = evidence.select_scenario(Scenario.BLOCKS)
    block_count = blocks["block"].nunique()
    missing_count = max(MIN_ROWS - len(blocks), MIN_BLOCKS - block_count)
    return (
        f"Too few labelled rows to test on: {len(blocks)} in {block_count} blocks, where "
        f"{MIN_ROWS} in {MIN_BLOCKS} are needed. Add at least {missing_count} more labels, spread "
        "over the region."
    )


def _add_failure(verdict: RegionVerdict, reason: str) -> None:
    verdict.findings.append(Finding(passed=False, reason=reason))
