"""Validate and write the output files that users name."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import get_args

from urbanlens.config import AerialSource, Config, PhotoSource, ThermalSource
from urbanlens.errors import InputError
from urbanlens.io.files import expand_glob
from urbanlens.io.sidecars import add_sidecar_files
from urbanlens.workspace.files import replace_atomically
from urbanlens.workspace.layout import ArtifactKind

_WORKSPACE_DIRECTORIES = {*get_args(ArtifactKind), "feast", "journal", "runs", "scratch"}


def list_input_paths(config: Config) -> list[str]:
    """Return the paths, globs and URLs of the config's sources.

    A directory of imagery is omitted: only its images are read, so it may also contain outputs.
    """
    paths = []
    for region in config.regions:
        for source in config.get_sources(region).values():
            is_imagery = isinstance(source, AerialSource | PhotoSource | ThermalSource)
            paths += [path for path in source.paths if not (is_imagery and os.path.isdir(path))]  # noqa: PTH112
    return paths


def validate_output(path: Path, suffixes: Iterable[str], inputs: Iterable[str] = ()) -> None:
    """Check that writing `path` destroys no input and nothing that a workspace stores.

    Args:
        path: The output. A symbolic link stands for its target.
        suffixes: The allowed suffixes, in lower case.
        inputs: The paths, globs and URLs that the command reads.

    Raises:
        InputError: If `path` must not be written.
    """
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path}: the output's name must end in {' or '.join(suffixes)}.")
    target = _resolve_links(path)
    for directory in target.parents:
        is_stored = target.relative_to(directory).parts[0] in _WORKSPACE_DIRECTORIES
        if is_stored and (directory / "workspace.json").exists():
            raise InputError(
                f"{path}: this is among the stored data of the workspace {directory}, which runs "
                "read and `prune` deletes. Write the output somewhere else."
            )
    if any(_is_same_file(target, file) for file in _list_input_files(inputs)):
        raise InputError(f"{path}: this is one of the inputs. Write the output somewhere else.")
    if os.path.lexists(target) and not target.is_file():
        raise InputError(f"{path}: this exists and is not a regular file. Name another output.")
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(f"{path}: this file is read-only. Name another output.")


@contextmanager
def replace_output(path: Path) -> Iterator[Path]:
    """Yield a temporary file, which atomically replaces `path` unless the block raises.

    A symbolic link is kept and its target replaced. An existing file's permissions are kept, and so
    are its group and owner where this process may set them.

    Args:
        path: The output file.

    Yields:
        The path to write to.

    Raises:
        InputError: If writing raises an `OSError`.
    """
    target = _resolve_links(path)
    with report_write_errors(path), replace_atomically(target) as temporary_path:
        yield temporary_path
        if target.exists():
            status = target.stat()
            with suppress(OSError):
                os.chown(temporary_path, -1, status.st_gid)
                os.chown(temporary_path, status.st_uid, -1)
            shutil.copymode(target, temporary_path)


@contextmanager
def report_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError` in the block to an `InputError` that names the output `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: it cannot be written: {error.strerror or error}.") from error


def _resolve_links(path: Path) -> Path:
    """Resolve symbolic links. Unlike `Path.resolve`, this does not raise on a loop."""
    return Path(os.path.realpath(path))


def _list_input_files(inputs: Iterable[str]) -> list[Path]:
    paths = [source.removeprefix("file://") for source in inputs]
    files = [
        file for path in paths if "://" not in path for file in (Path(path), *expand_glob(path))
    ]
    # An unreadable VRT has no known parts, and must not prevent an export.
    with suppress(InputError, OSError):
        files += add_sidecar_files(files)
    return files


def _is_same_file(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:
        return first == _resolve_links(second)
