"""Decide whether a model is due to be trained."""

from urbanlens.context import record_step
from urbanlens.lifecycle.retraining import check_retraining_due
from urbanlens.workspace.records import Snapshot


def decide_retraining(workspace: str, run_id: str, name: str, snapshot: Snapshot) -> bool:
    """Return whether any target of a model is due for retraining, and record the reason.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        name: The model name, such as `height`.
        snapshot: The regions, with the keys of their stored tables.
    """
    with record_step(workspace, run_id, "decide", name) as step:
        snapshot = step.select_regions(name, snapshot)
        targets = step.get_settings(name).gates
        decisions = [check_retraining_due(step, target, snapshot) for target in targets]
        is_due, reason = max(decisions, key=lambda decision: decision[0])
        step.finish(f"{'train' if is_due else 'keep'}: {reason}")
        return is_due
