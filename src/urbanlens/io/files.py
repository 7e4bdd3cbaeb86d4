"""Resolve the path, glob or URL of a source to local files, and hash their content."""

import glob
import hashlib
import os
import zipfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from urllib.parse import unquote, urlsplit

from urbanlens.errors import InputError
from urbanlens.io.downloads import download_files
from urbanlens.io.sidecars import add_sidecar_files, is_sidecar
from urbanlens.redaction import redact_secrets
from urbanlens.urls import mask_url

_MAX_UNZIPPED_BYTES = 256 << 30


@contextmanager
def open_local_files(*paths: str) -> Iterator[list[Path]]:
    """Resolve paths to local files, downloading those that are remote.

    Args:
        *paths: Files, directories, glob patterns or URLs.

    Yields:
        The distinct files and directories, in order. Downloads are deleted when the context exits.

    Raises:
        InputError: A path matches nothing, or a download fails.
    """
    with ExitStack() as stack:
        files = []
        for path in paths:
            if "://" in path:
                directory = Path(stack.enter_context(TemporaryDirectory()))
                # The file name enters content keys, so references in the URL stay unexpanded.
                files += download_files(path, directory, get_display_name(path) or "download")
            else:
                files += _match_local_files(path)
        yield list(dict.fromkeys(files))


def expand_directories(paths: list[Path], suffixes: Collection[str]) -> list[Path]:
    """Replace each directory with the files under it, recursively and in sorted order.

    Args:
        paths: Files, which are kept whatever their suffix, and directories.
        suffixes: Lower-case suffixes, with the dot, of the files to select. Hidden files are
            skipped.

    Returns:
        The files.

    Raises:
        InputError: A directory has no file with one of `suffixes`.
    """
    files = []
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        matches = [
            file
            for file in path.rglob("[!.]*")
            if file.suffix.lower() in suffixes and file.is_file()
        ]
        if not matches:
            raise InputError(f"{path}: no file here ends in {', '.join(sorted(suffixes))}.")
        files += sorted(matches)
    return files


def list_zip_members(file: Path) -> list[PurePosixPath]:
    """List the members of a zip archive.

    Args:
        file: The archive.

    Returns:
        The sorted member paths, without macOS metadata.

    Raises:
        InputError: The uncompressed size is over 256 GiB.
    """
    with zipfile.ZipFile(file) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_UNZIPPED_BYTES:
            raise InputError(
                f"{file.name}: it unpacks to over {_MAX_UNZIPPED_BYTES >> 30} GiB. Split it into "
                "regions."
            )
        names = sorted(archive.namelist())
    return [PurePosixPath(name) for name in names if "__MACOSX" not in name]


def expand_glob(pattern: str) -> list[Path]:
    """Return the sorted paths that match `pattern`, in which `**` matches subdirectories."""
    return [Path(path) for path in sorted(glob.glob(pattern, recursive=True))]  # noqa: PTH207


def get_display_name(path: str) -> str:
    """Return the last component of a path or URL. The other parts of a URL may be secret."""
    if "://" in path:
        path = unquote(urlsplit(mask_url(path)).path)
    return Path(path).name


def hash_files(files: list[Path]) -> str:
    """Hash the names and the content of files, including their sidecar files.

    Args:
        files: Files or directories. Their order affects the hash, and their location does not.

    Returns:
        The SHA-256 digest in hexadecimal.

    Raises:
        InputError: A file cannot be read.
    """
    digest = hashlib.sha256()
    for file in add_sidecar_files(files):
        try:
            with file.open("rb") as stream:
                content_digest = hashlib.file_digest(stream, "sha256").digest()
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}.") from error
        digest.update(os.fsencode(file.name) + content_digest)
    return digest.hexdigest()


def _match_local_files(path: str) -> list[Path]:
    if Path(path).exists():
        return [Path(path)]
    matches = [file for file in expand_glob(path) if not is_sidecar(file)]
    if not matches:
        raise InputError(
            f"{redact_secrets(path)}: no such file. Paths in a config are relative to the config."
        )
    return matches
