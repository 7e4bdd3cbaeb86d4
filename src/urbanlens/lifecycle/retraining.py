"""The retraining policy: when a model is due, and whether the one in service can still predict."""

from urbanlens import months
from urbanlens.config import get_model_name
from urbanlens.context import StepContext
from urbanlens.features.imagery.encoder_store import compute_settings_key, get_configured_streams
from urbanlens.features.views import Streams, compute_view_keys, is_current, list_model_inputs
from urbanlens.workspace.dependencies import list_model_dependencies
from urbanlens.workspace.records import EVALUATION_VERSION, Snapshot, Target
from urbanlens.workspace.store import Artifact, Workspace


def can_predict(step: StepContext, version: str) -> bool:
    """Return whether a released model is intact and compatible with the current features.

    Args:
        step: The context of the current step.
        version: The model version.
    """
    return is_current(step.workspace.read_model(version)) and not _find_damage(step, version)


def _find_damage(step: StepContext, version: str, *extra_artifacts: Artifact) -> Artifact | None:
    """Return a dependency of a released model that is in `Plan.damaged` and still damaged."""
    if not step.plan.damaged:
        return None
    artifacts = {*list_model_dependencies(step.workspace, version), *extra_artifacts}
    damaged = (artifact for artifact in step.plan.damaged if artifact in artifacts)
    return next((artifact for artifact in damaged if not step.workspace.is_intact(*artifact)), None)


def list_served_streams(step: StepContext, name: str) -> list[Streams]:
    """Return the input streams of each released version of a model that can still predict.

    Args:
        step: The context of the current step.
        name: The model name, such as `height`.
    """
    targets = filter(None, map(step.get_served_target, step.get_settings(name).gates))
    versions = sorted({version for target in targets for version in target.group_by_model()})
    return [
        step.workspace.read_model(version).streams
        for version in versions
        if can_predict(step, version)
    ]


def get_label_hashes(workspace: Workspace, name: str, snapshot: Snapshot) -> dict[str, str | None]:
    """Return a hash of each region's labels for a target; None for a region without labels.

    Args:
        workspace: The open workspace.
        name: The name of the target.
        snapshot: The regions, with the keys of their stored tables.
    """
    return {
        region.region: workspace.read_buildings(region.buildings).known.get(name)
        for region in snapshot.regions
    }


def check_retraining_due(step: StepContext, name: str, snapshot: Snapshot) -> tuple[bool, str]:
    """Apply the run's retraining policy to a target.

    Args:
        step: The context of the current step.
        name: The name of the target.
        snapshot: The regions that the target's model applies to.

    Returns:
        Whether retraining is due, and the reason.
    """
    if step.plan.retrain != "auto":
        return step.plan.retrain == "always", f"retrain is {step.plan.retrain}"
    target = step.get_served_target(name)
    if target is None:
        return True, "no model is in service"
    if unserved := [region for region in snapshot.names if region not in target.regions]:
        return True, f"no model is in service in {', '.join(unserved[:5])}"
    regions_by_evaluation: dict[str, list[str]] = {}
    for region in snapshot.names:
        regions_by_evaluation.setdefault(target.regions[region].evaluation, []).append(region)
    decisions = (
        _check_served_model(step, target, key, regions, snapshot)
        for key, regions in regions_by_evaluation.items()
    )
    return max(decisions, key=lambda decision: decision[0])


def _check_served_model(
    step: StepContext, target: Target, evaluation_key: str, regions: list[str], snapshot: Snapshot
) -> tuple[bool, str]:
    """Decide for the model that serves `regions`, and passed there with that evaluation."""
    workspace = step.workspace
    settings = step.get_settings(get_model_name(target.name))
    evaluation = workspace.read_evaluation(evaluation_key)
    model = workspace.read_model(evaluation.model)
    if not is_current(model):
        return True, "the features or the model have a new definition"
    if damaged := _find_damage(step, evaluation.model, Artifact("evaluations", evaluation_key)):
        return True, f"{damaged} is damaged"
    if evaluation.version != EVALUATION_VERSION:
        return True, "it was scored by an earlier version of the gate"
    if evaluation.settings != compute_settings_key(workspace, settings):
        return True, "its settings have changed"
    if model.snapshot == snapshot:
        return False, "its labels and settings are unchanged"
    if model.snapshot.names != snapshot.names:
        return True, "a region has come or gone"
    configured_streams = get_configured_streams(workspace, settings)
    training_inputs = _list_inputs(workspace, configured_streams, model.snapshot)
    if training_inputs != _list_inputs(workspace, configured_streams, snapshot):
        return True, "a source or a census column has come or gone"
    training_month = model.month or step.plan.month
    age = months.get_month_start(step.plan.month) - months.get_month_start(training_month)
    if age.days >= step.plan.config.retrain.max_age:
        return True, f"it was trained in {model.month}, which is too long ago"
    training_hashes = get_label_hashes(workspace, target.name, model.snapshot)
    current_hashes = get_label_hashes(workspace, target.name, snapshot)
    changed = [region for region in regions if training_hashes[region] != current_hashes[region]]
    if not changed:
        return False, "its labels and settings are unchanged"
    from urbanlens.lifecycle.new_labels import check_new_labels

    return check_new_labels(step, target, evaluation, snapshot.select(changed))


def _list_inputs(workspace: Workspace, streams: Streams, snapshot: Snapshot) -> set[object]:
    """Return each region's input names and census columns, for comparison between snapshots."""
    inputs: set[object] = set()
    for region in snapshot.regions:
        inputs |= {(region.region, name) for name in list_model_inputs(workspace, region, streams)}
        census = compute_view_keys(workspace, region, streams).get("census")
        if census and workspace.exists("features", census):
            inputs.add((region.region, *workspace.read_view(census).columns))
    return inputs
