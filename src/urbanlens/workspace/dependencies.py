"""List the artifacts that a stored model depends on."""

from collections.abc import Iterator

from urbanlens.workspace.store import Artifact, Workspace


def list_model_dependencies(workspace: Workspace, version: str) -> Iterator[Artifact]:
    """Yield the artifacts that prediction reads: the model, its encoders and its training labels.

    Args:
        workspace: The open workspace.
        version: The model version.
    """
    yield Artifact("models", version)
    record = workspace.read_model(version)
    yield from (Artifact("encoders", key) for key in record.streams.values() if key)
    yield from (Artifact("buildings", region.buildings) for region in record.snapshot.regions)
