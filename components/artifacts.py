"""Read and write KFP artifacts, which are small JSON files with keys into the workspace."""

from pathlib import Path
from typing import Any, Protocol, TypeVar

from pydantic import TypeAdapter
from pydantic_core import to_json

_Content = TypeVar("_Content")


class _Artifact(Protocol):
    path: str
    metadata: dict[str, Any]


def write_artifact(artifact: _Artifact, content: object, **metadata: object) -> None:
    """Write an output artifact as JSON.

    Args:
        artifact: The component's output.
        content: Any value that pydantic can serialise.
        **metadata: Values to display in the Kubeflow UI.
    """
    Path(artifact.path).write_bytes(to_json(content))
    artifact.metadata.update(metadata)


def read_artifact(artifact: _Artifact, content_type: type[_Content]) -> _Content:
    """Read an input artifact that `write_artifact` wrote.

    Args:
        artifact: The component's input.
        content_type: The type to validate the JSON against.

    Returns:
        The content.
    """
    return TypeAdapter(content_type).validate_json(Path(artifact.path).read_bytes())
