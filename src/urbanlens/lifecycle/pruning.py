"""Delete the artifacts that no retained release needs. Pruning works on a full disk."""

from pydantic import BaseModel

from urbanlens.errors import InputError
from urbanlens.feature_repo.catalog import Catalog
from urbanlens.lifecycle import retention
from urbanlens.workspace.journal import POINTER_FILE, get_pointer_lock, is_pointer_lost
from urbanlens.workspace.runs import list_runs
from urbanlens.workspace.store import Workspace

_RUNS_WITH_LOGS = 12


class PruneResult(BaseModel):
    """The artifacts that pruning removed, or would remove in a dry run."""

    removed: dict[str, int] = {}
    """The number of artifacts of each kind."""
    size: int = 0
    """The total size of those artifacts, in bytes."""
    waiting_for: str | None = None
    """The id of a run in progress. It may reuse any artifact, so nothing is removed."""
    online_store_error: str | None = None
    """Why the online store still holds the rows of deleted views. The next prune tries again."""


def prune_workspace(workspace: Workspace, keep: int, dry_run: bool) -> PruneResult:
    """Delete the artifacts that neither the recent releases nor the last run need.

    Args:
        workspace: The open workspace.
        keep: The number of releases to retain, including the one in service.
        dry_run: Whether to compute the result without deleting anything.

    Returns:
        The number and the size of the deleted artifacts.

    Raises:
        InputError: `keep` is below 1, or the pointer's file is missing or damaged.
    """
    if keep < 1:
        raise InputError("keep must be at least 1, for the release in service.")
    with get_pointer_lock(workspace):
        if is_pointer_lost(workspace):
            raise InputError(
                f"Nothing was removed, since the workspace's {POINTER_FILE} is missing or damaged. "
                "`urbanlens run` or `urbanlens rollback --to RELEASE` restores it."
            )
        runs = list_runs(workspace, experiments=True)
        if active_run := next((run for run in runs if run.is_running), None):
            return PruneResult(waiting_for=active_run.id)
        unreferenced = retention.find_unreferenced_artifacts(
            workspace, keep, list_runs(workspace)[:1]
        )
        artifacts = [(kind, key) for kind, keys in unreferenced.items() for key in keys]
        paths = (
            path for artifact in artifacts for path in workspace.get_directory(*artifact).iterdir()
        )
        result = PruneResult(
            removed={kind: len(keys) for kind, keys in unreferenced.items()},
            size=sum(path.stat().st_size for path in paths),
        )
        if dry_run:
            return result
        retention.delete_temporary_directories(workspace)
        for kind, key in artifacts:
            workspace.delete_artifact(kind, key)
        for run in runs[_RUNS_WITH_LOGS:]:
            run.report.unlink(missing_ok=True)
            run.log.unlink(missing_ok=True)
        # This comes last, because Feast and SQLite need space to delete rows.
        result.online_store_error = _unregister_deleted_views(workspace)
        return result


def _unregister_deleted_views(workspace: Workspace) -> str | None:
    """Return the error, if the online store is full, damaged or unreachable."""
    published = Catalog(workspace).list_published()
    if keys := [key for key in published if not workspace.exists("features", key)]:
        from urbanlens.feature_repo.store import FeatureRepository

        try:
            FeatureRepository(workspace).delete_views(keys)
        except Exception as error:  # Each store has its own exception types.
            return str(error)
    return None
