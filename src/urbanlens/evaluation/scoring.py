"""Turn a challenger's out-of-fold estimates for one target into a verdict for every region."""

from collections.abc import Mapping

import pandas as pd

from urbanlens.evaluation import gate
from urbanlens.evaluation.bootstrap import BlockScores
from urbanlens.evaluation.gate import RegionGate
from urbanlens.evaluation.locations import measure_label_distances
from urbanlens.evaluation.regions import RegionEvidence, compute_metrics, evaluate_region
from urbanlens.evaluation.verdict import Finding, Scenario, SliceScore, SubsetVerdict, Verdict
from urbanlens.modeling.protocols import AnyModel

_TRANSFER_SCENARIOS = (Scenario.TRANSFER, Scenario.ISOLATED, Scenario.DISTANT)
_LOCATION_COLUMNS = ["region", "longitude", "latitude"]


def evaluate_target(
    model: AnyModel,
    rows: pd.DataFrame,
    out_of_fold: pd.DataFrame,
    unlabelled_outputs: pd.DataFrame,
    gates: Mapping[str, RegionGate],
) -> tuple[Verdict, pd.DataFrame]:
    """Score a challenger, and apply the gate to each region.

    Args:
        model: The model of the target.
        rows: All rows that get an estimate, labelled or not.
        out_of_fold: The estimates from `fit_with_cross_validation`.
        unlabelled_outputs: The served fit's outputs for a sample of `rows`, on their index. The
            sample includes unlabelled rows of each region.
        gates: The criteria of each region.

    Returns:
        The verdict, and the out-of-fold rows that were scored with all inputs.
    """
    labelled = rows.assign(truth=model.get_labels(rows)).dropna(subset="truth")
    scored = join_labels(model, model.select_target_rows(out_of_fold), labelled)
    subsets = scored[scored["subset"] != ""]
    scored = scored[scored["subset"] == ""]

    outputs = model.select_target_rows(unlabelled_outputs)
    outputs = outputs[~outputs.index.isin(labelled.index)]
    unlabelled = outputs.assign(
        challenger=model.get_estimates(outputs), **rows.loc[outputs.index, _LOCATION_COLUMNS]
    )
    unlabelled["distance_m"] = measure_label_distances(unlabelled, labelled)

    label_counts = labelled["region"].value_counts()
    row_counts = rows["region"].value_counts()
    scored_by_region = dict(list(scored.groupby("region")))
    unlabelled_by_region = dict(list(unlabelled.groupby("region")))
    transfer = _select_transfer_rows(scored)
    region_verdicts = {}
    for region, criteria in gates.items():
        evidence = RegionEvidence(
            scored=scored_by_region.get(region, scored[:0]),
            transfer=transfer[transfer["region"] != region],
            unlabelled=unlabelled_by_region.get(region, unlabelled[:0]),
            label_count=int(label_counts.get(region, 0)),
            row_count=int(row_counts.get(region, 0)),
        )
        region_verdicts[region] = evaluate_region(model, evidence, criteria)

    verdict = Verdict.from_regions(region_verdicts)
    blocks = scored[scored["scenario"] == Scenario.BLOCKS].dropna(subset="challenger")
    verdict.slices = _score_slices(model, blocks, ["region", *model.get_slices(labelled)])
    passed_regions = [region for region, result in region_verdicts.items() if result.passed]
    for subset, subset_rows in subsets[subsets["region"].isin(passed_regions)].groupby("subset"):
        verdict.subsets[subset] = _evaluate_subset(model, subset_rows)
    return verdict, scored


def join_labels(model: AnyModel, estimates: pd.DataFrame, labelled: pd.DataFrame) -> pd.DataFrame:
    """Join the labels, the baselines and the slices to out-of-fold estimates.

    The constant baseline is the best one for each region separately. A single constant would lose
    to a model that only distinguishes the regions.

    Args:
        model: The model of the target.
        estimates: The out-of-fold outputs, with `region`, the id column, `scenario` and `subset`.
        labelled: The labelled rows, with the label as `truth`.

    Returns:
        The labelled estimates with `truth`, `challenger`, `constant`, the model's slices, and
        `chance` if the metric has that baseline.
    """
    constants = labelled.groupby("region")["truth"].agg(
        lambda y_true: model.metric.find_best_constant(y_true.to_numpy())
    )
    labels = labelled[["region", model.id_column, "truth"]].assign(
        constant=labelled["region"].map(constants), **model.get_slices(labelled)
    )
    scored = estimates.merge(labels, on=["region", model.id_column])
    scored["challenger"] = model.get_estimates(scored)
    if model.metric.has_chance_baseline:
        # The mean is the expected value of the challenger's predictions, permuted within a region.
        groups = scored.groupby(["region", "scenario", "subset"])
        scored["chance"] = groups["challenger"].transform("mean")
    return scored


def _select_transfer_rows(scored: pd.DataFrame) -> pd.DataFrame:
    """Return the scored rows of the first of `_TRANSFER_SCENARIOS` that has any."""
    for scenario in _TRANSFER_SCENARIOS:
        rows = scored[scored["scenario"] == scenario].dropna(subset="challenger")
        if len(rows):
            break
    return rows


def _score_slices(model: AnyModel, blocks: pd.DataFrame, columns: list[str]) -> list[SliceScore]:
    slices = []
    for column in dict.fromkeys([*columns, *model.gated_slices]):
        for value, rows in blocks.groupby(column, observed=True):
            scores = BlockScores(rows, model.metric)
            slices.append(
                SliceScore(
                    by=column,
                    value=str(value),
                    rows=scores.row_count,
                    blocks=scores.block_count,
                    score=scores.get_score(),
                    constant=scores.get_score("constant"),
                )
            )
    return slices


def _evaluate_subset(model: AnyModel, rows: pd.DataFrame) -> SubsetVerdict:
    rows = rows.dropna(subset="challenger")
    if not gate.has_enough_rows(rows):
        reason = f"Only {len(rows)} labelled rows have these inputs, too few to test on."
        return SubsetVerdict(findings=[Finding(passed=False, reason=reason)])
    return SubsetVerdict(
        findings=list(gate.check_baselines(BlockScores(rows, model.metric))),
        metrics=compute_metrics(model, rows) | {"rows": len(rows)},
    )
