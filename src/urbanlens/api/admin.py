"""Inspect a workspace, and manage its releases."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from urbanlens.config import DEFAULT_CONFIG_NAME, Config, get_model_name
from urbanlens.config.cluster import DEPLOYMENT_VARIABLE
from urbanlens.errors import InputError
from urbanlens.lifecycle import manual_actions, pruning
from urbanlens.lifecycle.model_cards import ModelCard, build_model_card
from urbanlens.lifecycle.pruning import PruneResult
from urbanlens.workspace import releases
from urbanlens.workspace.runs import list_runs
from urbanlens.workspace.store import Workspace

if TYPE_CHECKING:
    from urbanlens.pipelines.local.launcher import ProgressCallback


def rollback(
    config: str | Path = DEFAULT_CONFIG_NAME, *, to: str | None = None, reason: str = ""
) -> str:
    """Put an earlier release in service, and hold it there until `resume` is called.

    Args:
        config: The config file, or its directory.
        to: The id of a release that has been in service. By default, the previous release.
        reason: The reason, which is recorded in the journal.

    Returns:
        The id of the release that is now in service.

    Raises:
        InputError: If there is no such release.
    """
    workspace = _open_existing_workspace(config)
    return manual_actions.roll_back(workspace, Config.load(config).cluster, to, reason)


def resume(config: str | Path = DEFAULT_CONFIG_NAME, *, reason: str = "") -> str:
    """Lift the hold of a rollback, so that runs can release again.

    Args:
        config: The config file, or its directory.
        reason: The reason, which is recorded in the journal.

    Returns:
        The id of the release in service, which the next release builds on.

    Raises:
        InputError: If nothing has been released.
    """
    return manual_actions.resume_releases(_open_existing_workspace(config), reason)


def accept(
    run: str,
    config: str | Path = DEFAULT_CONFIG_NAME,
    *,
    reason: str,
    progress: "ProgressCallback" = lambda step: None,
) -> str:
    """Accept the changes that stopped a run, and release its month.

    If the run was stopped before training, its month is run again now. In a cluster's console the
    acceptance is then only recorded, and applies to the next run.

    Args:
        run: The id of the stopped run.
        config: The config file, or its directory.
        reason: Why the changes are real. It is recorded in the journal.
        progress: Called with a step's record when the step starts, advances and ends.

    Returns:
        The id of the release in service, or an empty string if the acceptance was only recorded.

    Raises:
        InputError: If `reason` is blank, or the run cannot be accepted.
    """
    workspace = _open_existing_workspace(config)
    result = manual_actions.accept_changes(workspace, Config.load(config).cluster, run, reason)
    if isinstance(result, str):
        return result
    if os.getenv(DEPLOYMENT_VARIABLE):
        return ""
    from urbanlens.api import operations

    status = operations.run(
        config,
        month=result.month,
        retrain=result.retrain,
        allow_future=result.allow_future,
        progress=progress,
    )
    return status.release or ""


def prune(
    config: str | Path = DEFAULT_CONFIG_NAME, *, keep: int = 12, dry_run: bool = False
) -> PruneResult:
    """Delete the stored data that neither the most recent releases nor the last run need.

    Args:
        config: The config file, or its directory.
        keep: The number of releases to keep.
        dry_run: Whether to only report what would be deleted.

    Returns:
        The number of deleted artifacts of each kind, and their size in bytes. While a run is in
        progress, nothing is deleted and the result names that run.

    Raises:
        InputError: If the workspace does not exist.
    """
    return pruning.prune_workspace(_open_existing_workspace(config), keep, dry_run)


def card(model: str, config: str | Path = DEFAULT_CONFIG_NAME) -> ModelCard:
    """Build a model card.

    Args:
        model: A model version. Or a model's name or `MODEL.OUTCOME`, for the version in service.
        config: The config file, or its directory.

    Returns:
        The model's inputs, settings, code versions and verdicts.

    Raises:
        InputError: If `model` is neither a stored version nor in service.
    """
    workspace = _open_existing_workspace(config)
    if model in workspace.list_keys("models"):
        return build_model_card(workspace, model)
    release = releases.find_release(workspace, get_model_name(model))
    targets = release.get_targets(model)
    target = targets[0] if targets else release.targets.get(model)
    if target is None:
        raise InputError(f"No model is in service for {model}.")
    return build_model_card(workspace, target.model)


def history(config: str | Path = DEFAULT_CONFIG_NAME) -> str:
    """Render the page of runs, scores, verdicts and drift by month.

    Args:
        config: The config file, or its directory.

    Returns:
        A self-contained HTML page.

    Raises:
        InputError: If the workspace does not exist.
    """
    from urbanlens.reports.history import render_history

    return render_history(_open_existing_workspace(config))


def report(config: str | Path = DEFAULT_CONFIG_NAME, *, run: str | None = None) -> str:
    """Read the report of a run.

    Args:
        config: The config file, or its directory.
        run: The id of a run or an experiment. By default, the last run that has a report.

    Returns:
        A self-contained HTML page.

    Raises:
        InputError: If there is no such report.
    """
    for record in list_runs(_open_existing_workspace(config), experiments=run is not None):
        if run in (None, record.id) and record.report.exists():
            return record.report.read_text(encoding="utf-8")
    raise InputError(f"There is no report of {run or 'any run'}.")


def metrics(config: str | Path = DEFAULT_CONFIG_NAME) -> str:
    """Render the pipeline's metrics, which the service also exposes at `/metrics`.

    Args:
        config: The config file, or its directory.

    Returns:
        The metrics in Prometheus's text format.
    """
    from urbanlens.reports.metrics import render_metrics

    return render_metrics(Workspace(Config.load(config).workspace)).decode()


def _open_existing_workspace(config: str | Path) -> Workspace:
    workspace = Workspace(Config.load(config).workspace)
    if not workspace.root.is_dir():
        raise InputError(f"{workspace.root}: nothing has been run yet.")
    return workspace
