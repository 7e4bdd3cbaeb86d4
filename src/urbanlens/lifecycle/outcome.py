"""Derive a run's outcome from the records of its steps, store it, and send it to the webhook."""

from datetime import UTC, datetime

from urbanlens.config import Config
from urbanlens.lifecycle.model_status import get_served_metrics
from urbanlens.lifecycle.webhook import send_notification
from urbanlens.workspace import releases
from urbanlens.workspace.records import Target
from urbanlens.workspace.runs import Outcome, RunRecord, Score
from urbanlens.workspace.store import Workspace


def finish_run(run: RunRecord, config: Config) -> str:
    """Send a run's outcome to the webhook, and store it.

    The webhook is called first, because the write fails if the disk is full.

    Args:
        run: The record of the run.
        config: The loaded config.

    Returns:
        The status of the webhook call; empty if it was not called.
    """
    outcome = _derive_outcome(run)
    webhook_status = "" if run.is_experiment else send_notification(config, run.id, outcome)
    run.write(outcome)
    return webhook_status


def _derive_outcome(run: RunRecord) -> Outcome:
    steps = [step for step in run.list_steps() if step.step != "report"]
    plan = run.plan
    outcome = Outcome(status="failed", finished=datetime.now(UTC), refusals=_collect_refusals(run))
    if failed_step := next((step for step in steps if step.error), None):
        outcome.error = failed_step.error
        outcome.bad_input = failed_step.bad_input
        outcome.status = "stopped" if "stopped" in failed_step.made else "failed"
    elif unfinished := next((step for step in steps if step.seconds is None), None):
        outcome.error = f"The {unfinished.step} step was interrupted, or ran out of memory or disk."
    elif run.list_steps("experiment"):
        outcome.status = "succeeded"
    elif plan is None or not (plan.replay or run.list_steps("release")):
        outcome.error = "The pipeline stopped before its release step."
    else:
        outcome.release = plan.replay or run.get_outputs("release", "release").get("")
        if outcome.release:
            targets = releases.load_release(run.workspace, outcome.release).targets
            for name, target in targets.items():
                outcome.scores[name] = _get_gate_score(run.workspace, target)
        if run.get_outputs("release", "held"):
            outcome.status = "held"
        elif any(step.unserved for step in run.list_steps("predict")):
            outcome.status = "refused"
        else:
            outcome.status = "succeeded"
    return outcome


def _collect_refusals(run: RunRecord) -> dict[str, list[str]]:
    """Return the gate's reasons for each target whose challenger was refused."""
    refusals = {}
    for step in run.list_steps("evaluate"):
        for target, key in step.made.items():
            verdict = run.workspace.read_evaluation(key).verdict
            if not verdict.passed:
                refusals[target] = verdict.reasons
    return refusals


def _get_gate_score(workspace: Workspace, target: Target) -> Score:
    metrics = get_served_metrics(workspace, target)
    metric, value = next(iter(metrics.items()))  # The gate's metric is the first.
    return Score(version=target.model, metric=metric, value=value)
