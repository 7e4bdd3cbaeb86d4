"""The directories of a workspace, and the names that urbanlens gives to their entries.

The workspace may share its directory with a user's files. An entry with any other name is foreign,
and must never be modified or deleted.
"""

import re
from pathlib import Path
from typing import Literal, get_args

ArtifactKind = Literal[
    "frames",
    "dates",
    "distances",
    "sources",
    "buildings",
    "parts",
    "features",
    "encoders",
    "embeddings",
    "models",
    "evaluations",
    "predictions",
    "targets",
    "releases",
]

_KEY = "[0-9a-f]{16}"
_TEMPORARY_DIRECTORY = "[0-9a-f]{32}"
_CHECKPOINT = rf"{_KEY}(-.+)?\.\w+"
_ENTRY_PATTERNS = dict.fromkeys(get_args(ArtifactKind), _KEY) | {
    "embeddings": f"{_KEY}-{_KEY}",
    "releases": r"\d{4}-\d{2}-[0-9a-f]{8}",
    "journal": r"\d{8}-\d{6}-\d{6}\.json",
    "feast": r"published|registry\.(db|json)|online\.db(-\w+)?",
    "scratch": f"{_TEMPORARY_DIRECTORY}|{_CHECKPOINT}",
}
_RUN_ENTRIES = {"steps", "plan.json", "outcome.json", "attended.lock"}


def is_valid_key(kind: ArtifactKind, name: str) -> bool:
    """Return whether a directory name has the form of a key.

    Args:
        kind: The kind of artifact, which determines the form.
        name: The name of a directory.
    """
    return re.fullmatch(_ENTRY_PATTERNS[kind], name) is not None


def is_temporary_directory(path: Path) -> bool:
    """Return whether an entry of `scratch` has the name of an artifact that is being written."""
    return re.fullmatch(_TEMPORARY_DIRECTORY, path.name) is not None


def is_run_directory(path: Path) -> bool:
    """Return whether an entry of `runs` is empty or has run records. Run ids have no fixed form."""
    if not path.is_dir():
        return False
    names = {entry.name for entry in path.iterdir()}
    return not names or not names.isdisjoint(_RUN_ENTRIES)


def find_foreign_path(root: Path) -> Path | None:
    """Find content that urbanlens did not create, under the names of a workspace's directories.

    Hidden entries, such as `.DS_Store` and `.gitkeep`, are ignored.

    Args:
        root: The directory of the workspace, which may not exist.

    Returns:
        The first foreign file or directory, or None.
    """
    for name in *_ENTRY_PATTERNS, "runs":
        directory = root / name
        if directory.is_dir():
            for path in sorted(directory.iterdir()):
                if not path.name.startswith(".") and not _is_workspace_entry(path):
                    return path
        elif directory.exists():
            return directory
    return None


def _is_workspace_entry(path: Path) -> bool:
    if path.parent.name == "runs":
        return is_run_directory(path)
    return re.fullmatch(_ENTRY_PATTERNS[path.parent.name], path.name) is not None
