"""Fix the config, the month and the parent release of a run."""

from typing import get_args

from urbanlens import months
from urbanlens.config import Config
from urbanlens.context import StepContext, record_step
from urbanlens.errors import InputError
from urbanlens.lifecycle.base_models import resolve_base_models
from urbanlens.lifecycle.dependencies import list_release_dependencies
from urbanlens.lifecycle.deployment import sync_deployment
from urbanlens.lifecycle.month_check import check_month
from urbanlens.lifecycle.retention import delete_temporary_directories
from urbanlens.modeling.spec import get_model_spec
from urbanlens.workspace import journal, releases
from urbanlens.workspace.records import Release
from urbanlens.workspace.runs import Plan, RetrainPolicy, list_runs
from urbanlens.workspace.store import Artifact, Workspace


def plan_run(
    workspace: str, run_id: str, config: str, month: str, retrain: str, allow_future: bool = False
) -> list[str]:
    """Repair the workspace, and store the run's plan.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        config: The config, as JSON.
        month: The month, as YYYY-MM.
        retrain: The retraining policy: `auto`, `always` or `never`.
        allow_future: Whether a month after the current one is permitted.

    Returns:
        The names of the regions to process. The list is empty if an earlier month is replayed.

    Raises:
        InputError: `month` or `retrain` is invalid, or a model is neither in service nor trainable.
    """
    with record_step(workspace, run_id, "plan") as step:
        if retrain not in get_args(RetrainPolicy):
            raise InputError(f"retrain is {retrain!r}. Choose from: auto, always, never.")
        month = months.parse_month(month)
        settings = Config.model_validate_json(config)
        # Pruning holds the same lock, so this waits until any pruning has ended.
        with journal.get_pointer_lock(step.workspace):
            _repair_workspace(step)
            parent = releases.load_current(step.workspace)
            sync_deployment(step.workspace, settings.cluster)
        replay = check_month(step.workspace, month, allow_future or step.run.is_experiment)
        if replay and step.run.is_experiment:
            raise InputError(
                f"The month {month} is before that of the release in service, and cannot be "
                "rebuilt from the current source files. Use a later month, or another workspace."
            )
        damaged = _find_damaged_artifacts(step.workspace, parent) if parent else []
        step.run.write(
            Plan(
                config=resolve_base_models(step.workspace, settings),
                month=month,
                retrain=retrain,
                parent=parent.id if parent else None,
                replay=replay.id if replay else None,
                allow_future=allow_future,
                damaged=damaged,
            )
        )
        if replay:
            step.finish(f"{month} is replayed from release {replay.id}, and nothing is changed")
            return []
        _check_models_available(step)
        regions = list(step.plan.config.regions)
        noun = "regions" if len(regions) > 1 else "region"
        summary = f"{month}, {len(regions)} {noun}, retrain {retrain}"
        if damaged:
            summary += f"; DAMAGED, and to be rebuilt: {', '.join(map(str, damaged))}"
        step.finish(summary)
        return regions


def _repair_workspace(step: StepContext) -> None:
    """Restore the pointer and the records, and delete the temporary files of killed runs."""
    workspace = step.workspace
    journal.restore_pointer(workspace)
    workspace.repair_metadata()
    other_runs = (run for run in list_runs(workspace, experiments=True) if run.id != step.run.id)
    if not any(run.is_running for run in other_runs):
        delete_temporary_directories(workspace)


def _find_damaged_artifacts(workspace: Workspace, release: Release) -> list[Artifact]:
    artifacts = dict.fromkeys(list_release_dependencies(workspace, release))
    for target in release.targets.values():
        for served in target.regions.values():
            artifacts[Artifact("evaluations", served.evaluation)] = None
    return [artifact for artifact in artifacts if not workspace.is_intact(*artifact)]


def _check_models_available(step: StepContext) -> None:
    """Raise InputError unless each configured model is in service or can be trained."""
    config = step.plan.config
    config.models.check_not_empty()
    for name, settings in config.models.get_configured().items():
        is_served = any(map(step.get_served_target, settings.gates))
        if step.plan.retrain == "never" and not is_served:
            raise InputError(f"No {name} model is in service, so --retrain never has none to use.")
        spec = get_model_spec(name)
        regions = config.regions.values()
        has_subjects = any(spec.unit.table in region.get_sources() for region in regions)
        if not ((is_served and has_subjects) or any(map(settings.has_labels, regions))):
            raise InputError(spec.missing_labels_message)
