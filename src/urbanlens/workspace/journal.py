"""The pointer to the release in service, and the journal from which a lost pointer is recovered."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from filelock import BaseFileLock, FileLock
from pydantic import BaseModel, Field

from urbanlens.errors import DamagedFileError
from urbanlens.workspace.files import read_record, write_record
from urbanlens.workspace.store import Workspace

POINTER_FILE = "current.json"


class Pointer(BaseModel):
    """The id of the release in service, and whether a rollback holds it."""

    release: str | None
    held: bool
    """After a rollback, no run may move the pointer."""


class JournalEntry(BaseModel):
    """One update of the pointer."""

    action: Literal["release", "accept", "rollback", "resume"]
    release: str
    previous: str | None = None
    """The release that was in service before. It is redundant, in case an entry is damaged."""
    run: str | None = None
    reason: str = ""
    image: str | None = None
    """The container image that served the release, on a cluster."""
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))

    def get_pointer(self) -> Pointer:
        """Return the state of the pointer after this entry."""
        return Pointer(release=self.release, held=self.action == "rollback")


def get_pointer_lock(workspace: Workspace) -> BaseFileLock:
    """Return the lock that is held to move the pointer, to begin a run, and to prune."""
    return FileLock(workspace.root / "current.lock", is_singleton=True)


def read_pointer(workspace: Workspace) -> Pointer:
    """Read the pointer from its file, or from the last journal entry if that file is damaged.

    Raises:
        DamagedFileError: The last journal entry is damaged too.
    """
    if pointer := _read_pointer_file(workspace):
        return pointer
    paths = _list_entry_paths(workspace)
    if not paths and not (workspace.root / POINTER_FILE).exists():
        return Pointer(release=None, held=False)
    if paths and (entry := read_record(paths[-1], JournalEntry)):
        return entry.get_pointer()
    raise DamagedFileError(
        f"The workspace's {POINTER_FILE} is missing or damaged, and so is the last entry in "
        "journal/. Choose one of releases/, and run `urbanlens rollback --to RELEASE`."
    )


def is_pointer_lost(workspace: Workspace) -> bool:
    """Return whether a release has been in service, but the pointer's file does not name one."""
    if _read_pointer_file(workspace):
        return False
    return bool(_list_entry_paths(workspace)) or (workspace.root / POINTER_FILE).exists()


def restore_pointer(workspace: Workspace) -> None:
    """Write a lost pointer's file again, from the journal. The caller holds the lock."""
    if is_pointer_lost(workspace):
        write_record(workspace.root / POINTER_FILE, read_pointer(workspace))


def move_pointer(workspace: Workspace, entry: JournalEntry) -> None:
    """Append an entry to the journal, and then update the pointer.

    The caller must hold the pointer lock.

    Args:
        workspace: The open workspace.
        entry: The update. Its `previous` field is set here.

    Raises:
        OSError: A write failed. The entry is then removed from the journal.
    """
    previous = _read_pointer_file(workspace)
    entry.previous = previous.release if previous else None
    entry_path = workspace.root / "journal" / f"{entry.time:%Y%m%d-%H%M%S-%f}.json"
    try:
        write_record(entry_path, entry)
        write_record(workspace.root / POINTER_FILE, entry.get_pointer())
    except OSError:
        entry_path.unlink(missing_ok=True)
        raise


def read_journal(workspace: Workspace) -> list[JournalEntry]:
    """Return the entries that are not damaged, oldest first."""
    paths = _list_entry_paths(workspace)
    entries = (workspace.read_optional_record(path, JournalEntry) for path in paths)
    return [entry for entry in entries if entry]


def _read_pointer_file(workspace: Workspace) -> Pointer | None:
    pointer = read_record(workspace.root / POINTER_FILE, Pointer)
    is_valid = pointer and pointer.release and workspace.exists("releases", pointer.release)
    return pointer if is_valid else None


def _list_entry_paths(workspace: Workspace) -> list[Path]:
    return sorted(workspace.root.glob("journal/*.json"))
