"""Find releases: the one in service, its ancestors, and those that were rolled back."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from urbanlens.errors import DamagedFileError, InputError, UrbanlensError
from urbanlens.workspace.journal import read_journal, read_pointer
from urbanlens.workspace.records import Release
from urbanlens.workspace.store import Artifact, Workspace


class Deployment(NamedTuple):
    """A model version that serves a target in a region."""

    target: str
    region: str
    version: str


def get_current_id(workspace: Workspace) -> str | None:
    """Return the id of the release in service, or None if there is none."""
    return read_pointer(workspace).release


def load_current(workspace: Workspace) -> Release | None:
    """Load the release in service, or return None if there is none."""
    release_id = get_current_id(workspace)
    return load_release(workspace, release_id) if release_id else None


def load_release(workspace: Workspace, release_id: str) -> Release:
    """Load the record of a release.

    Args:
        workspace: The open workspace.
        release_id: The id of the release.

    Raises:
        DamagedFileError: The record is missing or damaged.
    """
    return workspace.read_record("releases", release_id, Release)


def find_release(workspace: Workspace, name: str, month: str | None = None) -> Release:
    """Return the release in service, or the last release of a month.

    Args:
        workspace: The open workspace.
        name: A model that the release must contain.
        month: The month, as YYYY-MM; None for the release in service.

    Raises:
        InputError: No such release has the model, or the release was rolled back or pruned.
    """
    release = find_release_of_month(workspace, month) if month else load_current(workspace)
    if release is None and month:
        for withdrawn in list_withdrawn_releases(workspace):
            if withdrawn.month == month:
                raise InputError(
                    f"The release of {month}, {withdrawn.id}, was rolled back. `urbanlens rollback "
                    f"--to {withdrawn.id}` puts it in service again."
                )
    if release is None or name not in release.models:
        period = f" for {month}" if month else ""
        raise InputError(
            f"{workspace.root}: no {name} model has been released{period}. "
            "`urbanlens run` makes one, `urbanlens status` says why a run did not, and "
            f"`urbanlens export {name} --candidate` gives the estimates of a refused one."
        )
    if release.id != get_current_id(workspace):
        check_not_pruned(workspace, release)
    return release


def check_not_pruned(workspace: Workspace, release: Release) -> None:
    """Check that the predictions and the evaluations of a release still exist.

    Args:
        workspace: The open workspace.
        release: The release.

    Raises:
        InputError: One of them has been deleted.
    """
    for target in release.targets.values():
        artifacts = [Artifact("predictions", target.predictions)]
        artifacts += [
            Artifact("evaluations", served.evaluation) for served in target.regions.values()
        ]
        for artifact in artifacts:
            if not workspace.exists(*artifact):
                raise InputError(
                    f"Release {release.id} has been pruned, or {artifact} has been deleted."
                )


def iterate_lineage(workspace: Workspace) -> Iterator[Release]:
    """Yield the release in service, its parent, and so on. A damaged record is skipped."""
    release_id = get_current_id(workspace)
    while release_id:
        with suppress(DamagedFileError):
            yield load_release(workspace, release_id)
        release_id = find_parent_id(workspace, release_id)


def find_parent_id(workspace: Workspace, release_id: str) -> str | None:
    """Return the id of a release's parent, from the journal if the release's record is damaged.

    Args:
        workspace: The open workspace.
        release_id: The id of the release.
    """
    try:
        return load_release(workspace, release_id).parent
    except DamagedFileError:
        served_ids = [None, *(entry.release for entry in read_journal(workspace))]
        return next(
            (previous_id for previous_id, next_id in pairwise(served_ids) if next_id == release_id),
            None,
        )


def find_release_of_month(workspace: Workspace, month: str) -> Release | None:
    """Return the newest release of a month in the lineage, or None.

    Args:
        workspace: The open workspace.
        month: The month, as YYYY-MM.
    """
    return next((release for release in iterate_lineage(workspace) if release.month == month), None)


def list_served_ids(workspace: Workspace) -> set[str]:
    """Return the ids of all releases that the journal shows to have been in service."""
    entries = read_journal(workspace)
    return {name for entry in entries for name in (entry.release, entry.previous) if name}


def list_withdrawn_releases(workspace: Workspace) -> Iterator[Release]:
    """Yield the releases that were in service, and that a rollback has left out of the lineage."""
    lineage_ids = {release.id for release in iterate_lineage(workspace)}
    for release_id in sorted(list_served_ids(workspace) - lineage_ids):
        with suppress(DamagedFileError):
            yield load_release(workspace, release_id)


def find_withdrawn_deployments(workspace: Workspace) -> dict[Deployment, str]:
    """Map each rolled-back deployment to the id of the release that introduced it."""
    served = list_deployments(load_current(workspace))
    withdrawn: dict[Deployment, str] = {}
    for release in list_withdrawn_releases(workspace):
        introduced = list_deployments(release) - served
        if release.parent:
            with suppress(DamagedFileError):
                introduced -= list_deployments(load_release(workspace, release.parent))
        withdrawn |= dict.fromkeys(introduced, release.id)
    return withdrawn


def list_deployments(release: Release | None) -> set[Deployment]:
    """Return the deployment of each target and region of `release`; none if it is None."""
    targets = release.targets.values() if release else ()
    return {
        Deployment(target.name, region, served.model)
        for target in targets
        for region, served in target.regions.items()
    }


def check_pointer_can_move(workspace: Workspace, *expected_ids: str | None) -> None:
    """Check the precondition of a compare-and-swap of the pointer.

    Args:
        workspace: The open workspace.
        *expected_ids: The release ids that the pointer may have. None stands for no release.

    Raises:
        InputError: The pointer is held after a rollback.
        UrbanlensError: The pointer has another release id.
    """
    pointer = read_pointer(workspace)
    if pointer.held:
        raise InputError(
            f"Release {pointer.release} is held after a rollback. `urbanlens resume` lifts the "
            "hold."
        )
    if pointer.release not in expected_ids:
        raise UrbanlensError(
            f"Nothing was put in service, because another run released {pointer.release} "
            "meanwhile. Run again to build on that one."
        )
