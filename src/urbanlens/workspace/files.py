"""Read and atomically write single files of the workspace."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

TEMPORARY_DIRECTORY_PATTERN = "." + "[0-9a-f]" * 32
"""Matches the directories that `replace_atomically` leaves behind if its process is killed."""

_Record = TypeVar("_Record", bound=BaseModel)


def read_record(path: Path, record_type: type[_Record]) -> _Record | None:
    """Parse a JSON file.

    Args:
        path: The file to read.
        record_type: The pydantic model to validate the record against.

    Returns:
        The record, or None if the file is missing or invalid.
    """
    try:
        return record_type.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def write_record(path: Path, record: BaseModel) -> None:
    """Atomically write a record as JSON.

    Args:
        path: The file to create or replace.
        record: The record to serialise.
    """
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(record.model_dump_json(indent=1), encoding="utf-8")


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary file to write, which atomically replaces `path` on success."""
    temporary_path = path.with_name(f".{uuid.uuid4().hex}") / path.name
    temporary_path.parent.mkdir(parents=True)
    try:
        yield temporary_path
        sync_file(temporary_path)
        temporary_path.replace(path)
    finally:
        shutil.rmtree(temporary_path.parent, ignore_errors=True)


def sync_file(path: Path) -> None:
    """Flush a file to the storage device."""
    with path.open("rb") as stream:
        os.fsync(stream.fileno())
