"""An operator's changes to the release in service: rollback, resume and accept."""

from datetime import UTC, datetime

from urbanlens.config import Cluster
from urbanlens.errors import InputError
from urbanlens.feature_repo.publishing import publish_views
from urbanlens.features.views import list_live_views
from urbanlens.lifecycle.dependencies import verify_release
from urbanlens.lifecycle.deployment import deploy_release
from urbanlens.workspace import journal, releases
from urbanlens.workspace.journal import JournalEntry
from urbanlens.workspace.runs import Acceptance, Plan, list_runs
from urbanlens.workspace.store import Workspace


def roll_back(workspace: Workspace, cluster: Cluster, release_id: str | None, reason: str) -> str:
    """Put an earlier release in service, and hold the pointer there.

    Args:
        workspace: The open workspace.
        cluster: The `[cluster]` settings.
        release_id: The release to serve; None for the parent of the release in service.
        reason: The operator's reason, which is stored in the journal.

    Returns:
        The id of the release that is now in service.

    Raises:
        InputError: There is no such release, or it has been pruned.
        DamagedFileError: One of its files is missing or altered.
    """
    with journal.get_pointer_lock(workspace):
        if not release_id:
            served_id = _get_served_id(workspace)
            release_id = releases.find_parent_id(workspace, served_id)
            if release_id is None:
                raise InputError(
                    f"Release {served_id} is the first, so there is none to go back to."
                )
        elif not _has_been_served(workspace, release_id):
            raise InputError(
                f"No release {release_id} has been in service. `urbanlens history` lists them."
            )
        entry = JournalEntry(action="rollback", release=release_id, reason=reason)
        _verify_and_deploy(workspace, cluster, entry)
        return release_id


def resume_releases(workspace: Workspace, reason: str) -> str:
    """Lift the hold of a rollback, and return the id of the release in service.

    Args:
        workspace: The open workspace.
        reason: The operator's reason, which is stored in the journal.

    Raises:
        InputError: Nothing has been released.
    """
    with journal.get_pointer_lock(workspace):
        served_id = _get_served_id(workspace)
        journal.restore_pointer(workspace)
        if journal.read_pointer(workspace).held:
            entry = JournalEntry(action="resume", release=served_id, reason=reason)
            journal.move_pointer(workspace, entry)
        return served_id


def accept_changes(workspace: Workspace, cluster: Cluster, run_id: str, reason: str) -> str | Plan:
    """Accept the changes that stopped a run.

    Args:
        workspace: The open workspace.
        cluster: The `[cluster]` settings.
        run_id: The id of the stopped run.
        reason: The operator's reason, which is stored in the journal.

    Returns:
        The id of the release that is now in service. For a run that was stopped before training,
        its plan: another run of that month has to train and release.

    Raises:
        InputError: `reason` is blank, the run was not stopped, its model was rolled back, or the
            pointer is held.
        UrbanlensError: Another run has moved the pointer since.
    """
    if not reason.strip():
        raise InputError("reason is blank. Give a reason, which is stored in the journal.")
    run = next((run for run in list_runs(workspace) if run.id == run_id), None)
    with journal.get_pointer_lock(workspace):
        served_id = releases.get_current_id(workspace)
        for entry in journal.read_journal(workspace):
            if (entry.action, entry.run, entry.release) == ("accept", run_id, served_id):
                return entry.release
        if run and run.stop and (plan := run.plan):
            releases.check_pointer_can_move(workspace, plan.parent)
            run.write(Acceptance(reason=reason, time=datetime.now(UTC)))
            return plan
        staged_id = run.get_outputs("release", "stopped").get("") if run else None
        if not staged_id:
            raise InputError(f"No run {run_id} was stopped by the checks. See `urbanlens status`.")
        staged = releases.load_release(workspace, staged_id)
        releases.check_pointer_can_move(workspace, staged.parent, staged.id)
        withdrawn = releases.find_withdrawn_deployments(workspace)
        for deployment in releases.list_deployments(staged) & withdrawn.keys():
            raise InputError(
                f"Model {deployment.version} of run {run_id} was rolled back. `urbanlens rollback "
                f"--to {withdrawn[deployment]}` puts it in service again."
            )
        entry = JournalEntry(action="accept", release=staged_id, run=run_id, reason=reason)
        _verify_and_deploy(workspace, cluster, entry)
        return staged_id


def _get_served_id(workspace: Workspace) -> str:
    release_id = releases.get_current_id(workspace)
    if release_id is None:
        raise InputError(f"{workspace.root}: nothing has been released.")
    return release_id


def _has_been_served(workspace: Workspace, release_id: str) -> bool:
    """Search the journal, the run outcomes and the lineage, since any of them may be damaged."""
    outcomes = (run.outcome for run in list_runs(workspace))
    return (
        release_id in releases.list_served_ids(workspace)
        or any(outcome and outcome.release == release_id for outcome in outcomes)
        or any(release.id == release_id for release in releases.iterate_lineage(workspace))
    )


def _verify_and_deploy(workspace: Workspace, cluster: Cluster, entry: JournalEntry) -> None:
    release = releases.load_release(workspace, entry.release)
    workspace.repair_metadata()
    verify_release(workspace, release)
    publish_views(workspace, list_live_views(workspace, release))
    deploy_release(workspace, cluster, entry)
