"""Decide whether the labels that have changed since training require retraining."""

import pandas as pd

from urbanlens.config import get_model_name
from urbanlens.context import StepContext
from urbanlens.evaluation.verdict import MIN_ROWS
from urbanlens.modeling.protocols import create_model
from urbanlens.workspace import tables
from urbanlens.workspace.records import EvaluationRecord, Snapshot, Target


def check_new_labels(
    step: StepContext, target: Target, evaluation: EvaluationRecord, snapshot: Snapshot
) -> tuple[bool, str]:
    """Decide whether any region's new labels require retraining.

    The labels are compared with the stored estimates, so no model has to run.

    Args:
        step: The context of the current step.
        target: The target in service.
        evaluation: The evaluation of the model that serves the regions of `snapshot`.
        snapshot: The current state of the regions whose labels have changed.

    Returns:
        Whether retraining is due, and the reason.
    """
    model = create_model(target.name, step.get_settings(get_model_name(target.name)))
    limits = step.plan.config.retrain
    metric = model.metric
    if not step.workspace.is_intact("predictions", target.predictions):
        return True, "labels have changed, and the estimates to score on them are damaged"
    estimates = model.get_estimates(tables.read_estimates(step.workspace, target))

    def read_labels(source: Snapshot, region: str) -> pd.Series:
        rows = tables.read_subjects(step.workspace, source.select([region]), model.unit)
        return model.get_labels(rows.set_index(["region", model.id_column])).dropna()

    reasons = []
    for region in snapshot.names:
        training_labels = read_labels(evaluation.snapshot, region)
        current_labels = read_labels(snapshot, region)
        new_labels = current_labels[current_labels != training_labels.reindex(current_labels.index)]
        change_count = len(new_labels) + len(training_labels.index.difference(current_labels.index))
        location = f" in {region}" if len(target.regions) > 1 else ""
        subject = "label is" if change_count == 1 else "labels are"
        share = change_count / max(len(training_labels), change_count, 1)
        reason = f"{change_count:,} {subject} new, changed or gone{location} ({share:.1%})"
        if change_count and change_count >= limits.new_labels * len(training_labels):
            return True, reason
        reasons.append(reason)
        served_estimates = estimates.reindex(new_labels.index).dropna()
        if len(served_estimates) >= MIN_ROWS:
            y_true = new_labels[served_estimates.index].to_numpy()
            score = metric.compute_score(y_true, served_estimates.to_numpy())
            gate_score = evaluation.verdict.regions[region].metrics[metric.key]
            if -metric.compute_gain(score, gate_score) > limits.score_drop * gate_score:
                return True, (
                    f"its {metric.name} on {len(served_estimates):,} new labels{location} is "
                    f"{metric.format_value(score)}, against "
                    f"{metric.format_value(gate_score)} at its gate"
                )
    return False, f"only {'; '.join(reasons[:3])}"
