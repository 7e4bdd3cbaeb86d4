"""Build a model card: a model's inputs, settings, code versions and verdicts."""

from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from urbanlens.errors import DamagedFileError
from urbanlens.evaluation.verdict import Verdict
from urbanlens.workspace.records import EncoderRecord, EvaluationRecord
from urbanlens.workspace.store import Workspace


class SourceReference(BaseModel):
    """The file name, content hash and valid row count of a source."""

    file: str
    fingerprint: str
    rows: int


class ModelCard(BaseModel):
    """The provenance and the verdicts of one model version."""

    model: str
    version: str
    month: str
    description: str
    tuned_from: str | None
    settings: dict[str, Any]
    code: dict[str, str]
    streams: dict[str, str | None]
    """The input streams. An image stream maps to the origin of its encoder's weights."""
    inputs: dict[str, dict[str, SourceReference]]
    """The sources by region and role. Those of an imported base model remain in its original
    workspace."""
    verdicts: dict[str, Verdict]
    """The latest verdict, by target."""


def build_model_card(workspace: Workspace, version: str) -> ModelCard:
    """Build the card of a stored model.

    Args:
        workspace: The open workspace.
        version: The model version.

    Raises:
        DamagedFileError: The record of the model or of one of its inputs is missing or damaged.
    """
    model = workspace.read_model(version)
    inputs: dict[str, dict[str, SourceReference]] = {}
    for region in model.snapshot.regions:
        if workspace.exists("buildings", region.buildings):
            keys = workspace.read_buildings(region.buildings).sources
            inputs[region.region] = {
                role: _describe_source(workspace, key) for role, key in keys.items()
            }
    return ModelCard(
        model=model.name,
        version=version,
        month=model.month,
        description=model.description,
        tuned_from=model.base,
        settings=model.settings,
        code=model.code,
        streams={
            stream: key and workspace.read_record("encoders", key, EncoderRecord).origin
            for stream, key in model.streams.items()
        },
        inputs=inputs,
        verdicts={
            evaluation.target: evaluation.verdict
            for evaluation in list_evaluations(workspace, version)
        },
    )


def list_evaluations(workspace: Workspace, version: str) -> list[EvaluationRecord]:
    """Return the undamaged evaluations of a model version, oldest first.

    Args:
        workspace: The open workspace.
        version: The model version.
    """
    evaluations = []
    for key in workspace.list_keys("evaluations"):
        with suppress(DamagedFileError):
            evaluations.append(workspace.read_evaluation(key))
    evaluations.sort(key=lambda record: _get_creation_time(workspace, record.key))
    return [evaluation for evaluation in evaluations if evaluation.model == version]


def _get_creation_time(workspace: Workspace, evaluation_key: str) -> float:
    paths = workspace.get_directory("evaluations", evaluation_key).iterdir()
    return min(path.stat().st_mtime for path in paths)


def _describe_source(workspace: Workspace, key: str) -> SourceReference:
    source = workspace.read_source(key)
    return SourceReference(
        file=source.summary.file, fingerprint=source.fingerprint, rows=source.summary.kept
    )
