"""Download a source from an HTTP server or an object store, with fsspec."""

import logging
import os
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from urbanlens.config.secrets import expand_references
from urbanlens.errors import InputError
from urbanlens.io.sidecars import is_sidecar
from urbanlens.redaction import redact_log_record
from urbanlens.urls import mask_url


def download_files(url: str, output_directory: Path, file_name: str) -> list[Path]:
    """Download the files at a URL.

    Args:
        url: An HTTP URL, or an object store URL of a file, a directory or a glob. It may contain
            `${VARIABLE}` references.
        output_directory: An existing directory to download into.
        file_name: The local name of an HTTP download, and the name to use in errors.

    Returns:
        The local path of each match. Sidecar files are downloaded but not listed.

    Raises:
        InputError: The download failed. The message contains no credentials.
    """
    import fsspec

    logging.getLogger("fsspec.http").addFilter(redact_log_record)
    output_file = output_directory / file_name
    expanded_url = expand_references(url)
    try:
        filesystem, remote_path = fsspec.url_to_fs(expanded_url)
        if not url.startswith("http"):
            return _download_objects(filesystem, remote_path, output_directory)
        filesystem.get_file(remote_path, str(output_file))
    except Exception as error:  # Each fsspec backend raises different types.
        status = getattr(error, "status", None)
        cause = f"HTTP status {status}" if status else type(error).__name__
        host = urlsplit(mask_url(url)).hostname
        # The backend's error contains the URL, so it is not chained.
        raise InputError(
            f"{file_name}: it could not be fetched from {host} ({cause}). Check the URL and the "
            "credentials."
        ) from None
    return [output_file]


def _download_objects(filesystem: Any, pattern: str, output_directory: Path) -> list[Path]:
    """Download the objects and directories that match `pattern`, with their sidecar files."""
    matches = [key for key in filesystem.glob(pattern.rstrip("/")) if not is_sidecar(Path(key))]
    if not matches:
        raise FileNotFoundError(pattern)
    stems = {PurePosixPath(key).with_suffix("") for key in matches}
    parents = {str(PurePosixPath(key).parent) for key in matches}
    keys = [
        key
        for parent in parents
        for key in filesystem.ls(parent, detail=False)
        if is_sidecar(Path(key)) and PurePosixPath(key).with_suffix("") in stems
    ]
    keys += [key for match in matches for key in filesystem.find(match)]

    def get_local_path(key: str) -> Path:
        # A key may contain "..", which must not escape the output directory.
        return output_directory / os.path.normpath(f"/{key}").lstrip("/")

    filesystem.get(keys, [str(get_local_path(key)) for key in keys])
    return [get_local_path(key) for key in matches]
