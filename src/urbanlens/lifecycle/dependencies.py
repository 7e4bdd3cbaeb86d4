"""List and verify the artifacts that a release depends on."""

from collections.abc import Iterator

from urbanlens.features.views import get_served_views
from urbanlens.workspace.dependencies import list_model_dependencies
from urbanlens.workspace.records import Release, Target
from urbanlens.workspace.releases import check_not_pruned
from urbanlens.workspace.store import Artifact, Workspace


def list_region_dependencies(workspace: Workspace, target: Target, name: str) -> Iterator[Artifact]:
    """Yield the tables, sources and feature views that live prediction reads in a region.

    Args:
        workspace: The open workspace.
        target: The release's entry for the target.
        name: The name of the region.
    """
    key = target.snapshot.get_region(name).buildings
    yield Artifact("buildings", key)
    for source in workspace.read_buildings(key).sources.values():
        yield Artifact("sources", source)
    for view in get_served_views(workspace, target, name).values():
        yield Artifact("features", view)


def list_release_dependencies(workspace: Workspace, release: Release) -> Iterator[Artifact]:
    """Yield the artifacts that the service reads for a release, possibly with duplicates.

    A stale region depends only on its stored predictions.

    Args:
        workspace: The open workspace.
        release: The release.
    """
    yield Artifact("releases", release.id)
    for target in release.targets.values():
        yield Artifact("predictions", target.predictions)
        live_regions = target.get_live_regions()
        for version in dict.fromkeys(served.model for served in live_regions.values()):
            yield from list_model_dependencies(workspace, version)
        for name in live_regions:
            yield from list_region_dependencies(workspace, target, name)


def verify_release(workspace: Workspace, release: Release) -> None:
    """Verify the checksums of every artifact that the service reads for a release.

    Args:
        workspace: The open workspace.
        release: The release.

    Raises:
        InputError: The release has been pruned.
        DamagedFileError: One of its files is missing or altered.
    """
    check_not_pruned(workspace, release)
    workspace.verify(list_release_dependencies(workspace, release))
    for target in release.targets.values():
        workspace.get_region_verdicts(target)
