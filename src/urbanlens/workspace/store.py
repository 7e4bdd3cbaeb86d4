"""The workspace directory: a store of immutable artifacts, keyed by a hash of their inputs."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import to_jsonable_python

from urbanlens.errors import DamagedFileError, InputError
from urbanlens.evaluation.verdict import RegionVerdict
from urbanlens.workspace import checksums
from urbanlens.workspace.checksums import MANIFEST_FILE, RECORD_FILE
from urbanlens.workspace.files import read_record, sync_file, write_record
from urbanlens.workspace.layout import ArtifactKind, find_foreign_path, is_valid_key
from urbanlens.workspace.records import (
    BuildingsRecord,
    EvaluationRecord,
    FeaturesRecord,
    ModelRecord,
    SourceRecord,
    Target,
)

FORMAT_VERSION = 1
_MARKER_FILE = "workspace.json"

_Record = TypeVar("_Record", bound=BaseModel)


class _FormatMarker(BaseModel):
    format: int


class Artifact(NamedTuple):
    """The address of a stored directory."""

    kind: ArtifactKind
    key: str

    def __str__(self) -> str:
        return f"{self.kind}/{self.key}"


def compute_key(*inputs: object) -> str:
    """Compute an artifact's key from everything that determines its content.

    Args:
        *inputs: JSON-serialisable content hashes, settings and versions. The order of dict keys has
            no effect.

    Returns:
        The first 16 hexadecimal digits of the SHA-256 digest of their JSON.
    """
    text = json.dumps(to_jsonable_python(inputs), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


class Workspace:
    """The artifact store in one directory.

    Opening a workspace writes nothing. A directory that does not exist is an empty workspace.

    Args:
        root: The path of the workspace.

    Raises:
        InputError: The workspace has an unsupported format version.
    """

    def __init__(self, root: str | Path) -> None:
        self.root = Path(root)
        self.skipped_files: set[Path] = set()
        """The damaged record files that reads have skipped."""
        marker = self.read_optional_record(self.root / _MARKER_FILE, _FormatMarker)
        if marker and marker.format != FORMAT_VERSION:
            raise InputError(
                f"{root}: this workspace has format {marker.format}, and this urbanlens reads "
                f"format {FORMAT_VERSION}. Upgrade urbanlens."
            )

    @classmethod
    def create(cls, root: str | Path) -> Self:
        """Open the workspace at `root` for writing, and initialise it if necessary.

        Raises:
            InputError: The directory is not writable, or it has no valid `workspace.json` and has
                foreign content under the name of a workspace directory.
        """
        workspace = cls(root)
        marker_path = workspace.root / _MARKER_FILE
        try:
            is_initialised = read_record(marker_path, _FormatMarker) is not None
            if not is_initialised and (foreign_path := find_foreign_path(workspace.root)):
                raise InputError(
                    f"{root}: this is not a urbanlens workspace, and it contains "
                    f"{foreign_path.relative_to(workspace.root)}, where urbanlens would write and "
                    "delete files. Set workspace to a new or empty directory, or move that path."
                )
            (workspace.root / "scratch").mkdir(parents=True, exist_ok=True)
            if not is_initialised:
                write_record(marker_path, _FormatMarker(format=FORMAT_VERSION))
        except OSError as error:
            raise InputError(
                f"{root}: the workspace cannot be written here: {error.strerror}. Set workspace to "
                "a writable directory."
            ) from error
        return workspace

    def get_directory(self, kind: ArtifactKind, key: str) -> Path:
        """Return the path of an artifact's directory, which may not exist.

        Args:
            kind: The kind of artifact.
            key: The key of the artifact.
        """
        return self.root / kind / key

    def exists(self, kind: ArtifactKind, key: str) -> bool:
        """Return whether an artifact's directory exists. Its files may be damaged.

        Args:
            kind: The kind of artifact.
            key: The key of the artifact.
        """
        return self.get_directory(kind, key).is_dir()

    def is_intact(self, kind: ArtifactKind, key: str) -> bool:
        """Return whether an artifact exists and matches its checksums, so that it can be reused.

        Args:
            kind: The kind of artifact.
            key: The key of the artifact.
        """
        return checksums.find_damaged_file(self.get_directory(kind, key)) is None

    def verify(self, artifacts: Iterable[Artifact]) -> None:
        """Raise DamagedFileError for the first of `artifacts` that is missing or altered."""
        for artifact in artifacts:
            self.get_verified_directory(*artifact)

    def get_verified_directory(self, kind: ArtifactKind, key: str) -> Path:
        """Verify an artifact's checksums, and return its directory.

        Args:
            kind: The kind of artifact.
            key: The key of the artifact.

        Raises:
            DamagedFileError: One of its files is missing or altered.
        """
        directory = self.get_directory(kind, key)
        if path := checksums.find_damaged_file(directory):
            raise self._create_damage_error(path)
        return directory

    def repair_metadata(self) -> None:
        """Restore every damaged record from its manifest, and write every missing manifest."""
        for kind in get_args(ArtifactKind):
            for key in self.list_managed_keys(kind):
                with suppress(FileNotFoundError):  # A concurrent run has deleted its parts.
                    checksums.repair_metadata(self.get_directory(kind, key))

    def read_optional_record(self, path: Path, record_type: type[_Record]) -> _Record | None:
        """Read a JSON file that may be missing or damaged.

        Args:
            path: The file to read. If it is damaged, it is added to `skipped_files`.
            record_type: The pydantic model to validate the record against.

        Returns:
            The record, or None if the file is missing or damaged.
        """
        if not path.exists():
            return None
        record = read_record(path, record_type)
        if record is None:
            self.skipped_files.add(path)
        return record

    def list_keys(self, kind: ArtifactKind, prefix: str = "") -> list[str]:
        """Return the sorted keys of the artifacts of one kind.

        Args:
            kind: The kind of artifact.
            prefix: If given, only the keys that start with it are returned.
        """
        return sorted(directory.name for directory in (self.root / kind).glob(f"{prefix}*/"))

    def list_managed_keys(self, kind: ArtifactKind) -> list[str]:
        """Return the keys of `kind` that pruning and repair may modify: the well-formed ones."""
        return [key for key in self.list_keys(kind) if is_valid_key(kind, key)]

    def read_record(self, kind: ArtifactKind, key: str, record_type: type[_Record]) -> _Record:
        """Return an artifact's record, or its manifest's copy if `record.json` is damaged.

        Args:
            kind: The kind of artifact.
            key: The key of the artifact.
            record_type: The pydantic model to validate the record against.

        Raises:
            DamagedFileError: Both are missing or damaged.
        """
        directory = self.get_directory(kind, key)
        if record := read_record(directory / RECORD_FILE, record_type):
            return record
        self.skipped_files.add(directory / RECORD_FILE)
        if manifest := checksums.read_manifest(directory):
            with suppress(ValidationError):
                return record_type.model_validate_json(manifest.record)
        raise self._create_damage_error(directory / RECORD_FILE)

    def read_source(self, key: str) -> SourceRecord:
        """Read the record of the source `key`."""
        return self.read_record("sources", key, SourceRecord)

    def read_view(self, key: str) -> FeaturesRecord:
        """Read the record of the feature view `key`."""
        return self.read_record("features", key, FeaturesRecord)

    def read_evaluation(self, key: str) -> EvaluationRecord:
        """Read the record of the evaluation `key`."""
        return self.read_record("evaluations", key, EvaluationRecord)

    def get_region_verdicts(self, target: Target) -> dict[str, RegionVerdict]:
        """Return the verdict that each region's model was released with."""
        keys = {served.evaluation for served in target.regions.values()}
        verdicts = {key: self.read_evaluation(key).verdict for key in keys}
        return {
            name: verdicts[served.evaluation].regions[name]
            for name, served in target.regions.items()
        }

    def read_buildings(self, key: str) -> BuildingsRecord:
        """Read the record of the `buildings` artifact `key`."""
        return self.read_record("buildings", key, BuildingsRecord)

    def read_model(self, key: str) -> ModelRecord:
        """Read the record of the model version `key`."""
        return self.read_record("models", key, ModelRecord)

    @contextmanager
    def create_artifact(self, kind: ArtifactKind, key: str, record: BaseModel) -> Iterator[Path]:
        """Create an artifact atomically. An existing one is replaced only if it is damaged.

        Args:
            kind: The kind of artifact.
            key: The key of the artifact.
            record: The artifact's record. It is serialised when the context exits, so the caller
                may still update it.

        Yields:
            A temporary directory to write the files to. It is renamed on success, and deleted on
            error.
        """
        temporary_directory = self.root / "scratch" / uuid.uuid4().hex
        temporary_directory.mkdir()
        try:
            yield temporary_directory
            (temporary_directory / RECORD_FILE).write_text(
                record.model_dump_json(indent=1), encoding="utf-8"
            )
            checksums.write_manifest(temporary_directory)
            for path in temporary_directory.iterdir():
                sync_file(path)
            (self.root / kind).mkdir(exist_ok=True)
            if self.exists(kind, key) and not self.is_intact(kind, key):
                self.delete_artifact(kind, key)
            try:
                temporary_directory.rename(self.get_directory(kind, key))
            except OSError:
                if not self.exists(kind, key):
                    raise
        finally:
            shutil.rmtree(temporary_directory, ignore_errors=True)

    def delete_artifact(self, kind: ArtifactKind, key: str) -> None:
        """Delete an artifact without allocating any disk space.

        The manifest is deleted last, so that a partly deleted artifact counts as damaged.

        Args:
            kind: The kind of artifact.
            key: The key of the artifact.
        """
        directory = self.get_directory(kind, key)
        (directory / RECORD_FILE).unlink(missing_ok=True)
        for path in directory.iterdir():
            if path.is_file() and path.name != MANIFEST_FILE:
                path.unlink(missing_ok=True)
        shutil.rmtree(directory, ignore_errors=True)

    def store_record(self, kind: ArtifactKind, key: str, record: BaseModel) -> None:
        """Store an artifact that consists only of a record, unless an intact one exists.

        Args:
            kind: The kind of artifact.
            key: The key of the artifact.
            record: The record to store.
        """
        if not self.is_intact(kind, key):
            with self.create_artifact(kind, key, record):
                pass

    def _create_damage_error(self, path: Path) -> DamagedFileError:
        return DamagedFileError(
            f"The workspace's file {path.relative_to(self.root)} is "
            f"{'damaged' if path.exists() else 'missing'}. `urbanlens run` rebuilds what the "
            "release in service needs, and `urbanlens rollback --to RELEASE` selects another."
        )
