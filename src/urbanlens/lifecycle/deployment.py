"""Deploy a release: update the Kubernetes Deployment, and then the pointer.

Without a cluster there is no Deployment, and the service watches the pointer.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from urbanlens.config.cluster import DEPLOYMENT_VARIABLE, Cluster
from urbanlens.workspace import journal, releases
from urbanlens.workspace.journal import JournalEntry
from urbanlens.workspace.records import Release
from urbanlens.workspace.store import Workspace

if TYPE_CHECKING:
    from urbanlens.lifecycle.rollout import Rollout


def commit_release(
    workspace: Workspace, cluster: Cluster, release: Release, entry: JournalEntry
) -> None:
    """Deploy a release under the pointer lock, if its parent is still in service.

    Args:
        workspace: The open workspace.
        cluster: The `[cluster]` settings.
        release: The release.
        entry: The journal entry that records the update.

    Raises:
        InputError: The pointer is held after a rollback.
        UrbanlensError: Another run has moved the pointer, or the rollout failed.
    """
    with journal.get_pointer_lock(workspace):
        releases.check_pointer_can_move(workspace, release.parent, release.id)
        deploy_release(workspace, cluster, entry)


def deploy_release(workspace: Workspace, cluster: Cluster, entry: JournalEntry) -> None:
    """Roll out a release, and move the pointer to it. The caller must hold the pointer lock.

    A release that has been served before gets the container image that it had then.

    Args:
        workspace: The open workspace.
        cluster: The `[cluster]` settings.
        entry: The journal entry that names the release. On a cluster, its `image` is set here.

    Raises:
        UrbanlensError: The rollout failed.
    """
    if rollout := _create_rollout(cluster):
        from urbanlens.lifecycle.rollout import Pin

        entry.image = _find_serving_image(workspace, cluster, entry.release)
        rollout.move_to(Pin(entry.release, entry.image))
    try:
        journal.move_pointer(workspace, entry)
    except OSError:
        sync_deployment(workspace, cluster)
        raise


def sync_deployment(workspace: Workspace, cluster: Cluster) -> None:
    """Reset the Deployment to the pointer's release, in case a run died between the two updates.

    Args:
        workspace: The open workspace.
        cluster: The `[cluster]` settings.
    """
    release_id = releases.get_current_id(workspace)
    rollout = _create_rollout(cluster)
    if rollout is None:
        return
    pin = rollout.get_pin()
    if pin.release != release_id:
        image = _find_serving_image(workspace, cluster, release_id)
        rollout.set_pin(pin._replace(release=release_id, image=image))


def _find_serving_image(workspace: Workspace, cluster: Cluster, release: str | None) -> str:
    """Return the image that first served `release`, or else the configured image."""
    images = (entry.image for entry in journal.read_journal(workspace) if entry.release == release)
    return next(filter(None, images), cluster.get_image("serving"))


def _create_rollout(cluster: Cluster) -> Rollout | None:
    """Return None unless this process runs in a pod that may update the Deployment."""
    deployment = os.getenv(DEPLOYMENT_VARIABLE)
    if not deployment:
        return None
    from urbanlens.lifecycle.rollout import Rollout

    return Rollout(deployment, cluster.rollout_seconds)
