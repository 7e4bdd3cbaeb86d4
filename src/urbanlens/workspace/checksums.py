"""An artifact's manifest: the size and SHA-256 of each file, and a copy of its record."""

import hashlib
import os
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel

from urbanlens.workspace.files import read_record, replace_atomically, write_record
from urbanlens.workspace.format_1 import find_unreadable_file

MANIFEST_FILE = "manifest.json"
RECORD_FILE = "record.json"


class Checksum(BaseModel):
    """The size in bytes and the hexadecimal SHA-256 digest of a file."""

    size: int
    sha256: str


class Manifest(BaseModel):
    """The checksums of an artifact's files, by file name, and a copy of its record."""

    files: dict[str, Checksum]
    record: str
    """The text of `record.json`. Some records, such as a release's, cannot be computed again."""

    def get_record(self) -> bytes | None:
        """Return the copy of the record, if it matches its checksum."""
        content = self.record.encode()
        expected = self.files.get(RECORD_FILE)
        is_valid = expected and hashlib.sha256(content).hexdigest() == expected.sha256
        return content if is_valid else None


def compute_checksum(path: Path) -> Checksum:
    """Compute the size and the SHA-256 digest of the file at `path`."""
    with path.open("rb") as stream:
        digest = hashlib.file_digest(stream, "sha256")
        return Checksum(size=stream.tell(), sha256=digest.hexdigest())


def read_manifest(directory: Path) -> Manifest | None:
    """Return an artifact's manifest; None if it has none, or the manifest itself is damaged."""
    manifest = read_record(directory / MANIFEST_FILE, Manifest)
    return manifest if manifest and manifest.get_record() else None


def write_manifest(directory: Path) -> None:
    """Write a manifest with the checksums of the files that are now in `directory`."""
    paths = [path for path in directory.iterdir() if path.is_file() and path.name != MANIFEST_FILE]
    manifest = Manifest(
        files={path.name: compute_checksum(path) for path in sorted(paths)},
        record=(directory / RECORD_FILE).read_bytes().decode(),
    )
    write_record(directory / MANIFEST_FILE, manifest)


def repair_metadata(directory: Path) -> None:
    """Restore an artifact's record from its manifest, or give a readable artifact a manifest."""
    manifest = read_manifest(directory)
    record_path = directory / RECORD_FILE
    if manifest is None:
        if find_damaged_file(directory) is None:
            write_manifest(directory)
    elif not record_path.exists() or record_path.read_bytes() != manifest.record.encode():
        with replace_atomically(record_path) as temporary_path:
            temporary_path.write_bytes(manifest.record.encode())


def find_damaged_file(directory: Path, read_content: bool = True) -> Path | None:
    """Return a file of an artifact that is missing or altered, or None if all are intact.

    The result is cached until a file's inode, size or change time differs, so that the service can
    call this for every request.

    Args:
        directory: The artifact's directory. If it does not exist, its record is the missing file.
        read_content: Whether to compare SHA-256 digests. If false, only sizes are compared.
    """
    try:
        with os.scandir(directory) as entries:
            stats = [entry.stat() for entry in entries]
    except FileNotFoundError:
        return directory / RECORD_FILE
    signature = tuple((stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in stats)
    return _verify_directory(directory, read_content, signature)


@lru_cache(maxsize=16_384)
def _verify_directory(directory: Path, read_content: bool, _signature: object) -> Path | None:
    """Return the first damaged file. `_signature` only invalidates the cache."""
    manifest = read_manifest(directory)
    if manifest is None:
        return find_unreadable_file(directory, read_content)
    for name, expected in manifest.files.items():
        path = directory / name
        if not path.is_file() or path.stat().st_size != expected.size:
            return path
        if read_content and compute_checksum(path) != expected:
            return path
    return None
