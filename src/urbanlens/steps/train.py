"""Cross-validate a challenger, and fit it on all labels."""

import hashlib
import shutil
from dataclasses import replace
from importlib import import_module, metadata
from pathlib import Path

from urbanlens.config import ModelSettings
from urbanlens.context import StepContext, record_step
from urbanlens.feature_repo.publishing import publish_views
from urbanlens.features.imagery import encoder_store
from urbanlens.features.imagery.view import embed_streams
from urbanlens.features.views import (
    Streams,
    compute_feature_version,
    compute_view_keys,
    list_view_keys,
)
from urbanlens.modeling.protocols import TooFewLabelsError, create_model
from urbanlens.modeling.spec import get_model_spec
from urbanlens.workspace.checksums import RECORD_FILE, read_manifest
from urbanlens.workspace.dependencies import list_model_dependencies
from urbanlens.workspace.records import ModelRecord, Snapshot
from urbanlens.workspace.store import Workspace, compute_key

VERSION = 1


def train_model(workspace: str, run_id: str, name: str, snapshot: Snapshot) -> str:
    """Train and store a challenger, unless one with the same data and settings is stored.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        name: The model name, such as `height`.
        snapshot: The regions, with the keys of their stored tables.

    Returns:
        The model's key, which is its version.
    """
    with record_step(workspace, run_id, "train", name) as step:
        settings = step.get_settings(name)
        snapshot = step.select_regions(name, snapshot)
        configured_streams = encoder_store.get_configured_streams(step.workspace, settings)
        views = list_view_keys(step.workspace, snapshot, configured_streams)
        settings_key = encoder_store.compute_settings_key(step.workspace, settings, gated=False)
        key = compute_key(
            name, VERSION, get_model_spec(name).version, settings_key, snapshot, views
        )
        # A fit on a GPU is not reproducible, so the replacement of a damaged one is a new version.
        damaged_key = None
        while step.workspace.exists("models", key) and not _is_model_intact(step.workspace, key):
            damaged_key = key
            key = compute_key(damaged_key, "rebuilt")
        is_reused = step.workspace.exists("models", key)
        if not is_reused:
            _fit_and_store(step, name, key, snapshot, settings)
        if damaged_key and _restore_if_identical(step.workspace, damaged_key, key):
            key = damaged_key
        record = step.workspace.read_model(key)
        # A fine-tuned backbone is a new encoder, so its embeddings have to be computed.
        for region in snapshot.regions:
            tuned_views, _ = embed_streams(step, region, record.streams, settings.device)
            publish_views(step.workspace, tuned_views)
        summary = f"{record.description}, fitted earlier" if is_reused else record.description
        step.finish(summary, model=key)
        return key


def _is_model_intact(workspace: Workspace, version: str) -> bool:
    dependencies = list_model_dependencies(workspace, version)
    return all(workspace.is_intact(*artifact) for artifact in dependencies)


def _restore_if_identical(workspace: Workspace, damaged_key: str, new_key: str) -> bool:
    """Replace a damaged model's files with those of a new fit, if they have its checksums."""
    damaged = read_manifest(workspace.get_directory("models", damaged_key))
    new = read_manifest(workspace.get_directory("models", new_key))
    if damaged is None or new is None:
        return False
    record = workspace.read_model(damaged_key)
    has_same_files = damaged.files | {RECORD_FILE: None} == new.files | {RECORD_FILE: None}
    if not has_same_files or record.streams != workspace.read_model(new_key).streams:
        return False
    with workspace.create_artifact("models", damaged_key, record) as directory:
        shutil.copytree(workspace.get_directory("models", new_key), directory, dirs_exist_ok=True)
    return True


def _fit_and_store(
    step: StepContext, name: str, key: str, snapshot: Snapshot, settings: ModelSettings
) -> None:
    from urbanlens.datasets.dataset import load_run_dataset
    from urbanlens.datasets.training_set import load_training_set, save_seen_points
    from urbanlens.evaluation.cross_validation import fit_with_cross_validation
    from urbanlens.features.imagery.subjects import load_pixels
    from urbanlens.workspace.out_of_fold import write_out_of_fold

    model = create_model(next(iter(settings.gates)), settings)
    record = ModelRecord(
        name=name,
        version=get_model_spec(name).version,
        question=settings.question,
        snapshot=snapshot,
        streams={},
        base=settings.base.model if settings.base else None,
        month=step.plan.month,
        settings=settings.model_dump(mode="json", exclude=settings.UNRECORDED),
        code=_get_code_versions(),
    )
    configured_streams = encoder_store.get_configured_streams(step.workspace, settings)
    dataset = load_training_set(load_run_dataset(step, name, snapshot))
    rows = dataset.labelled[dataset.labelled["is_sampled"]]
    inputs = dataset.inputs
    tunable_streams: Streams = {
        stream: configured_streams[stream] for stream in inputs.tables if settings.end_to_end
    }
    checkpoint = step.workspace.root / "scratch" / f"{key}.checkpoint"
    try:
        with load_pixels(step, snapshot, rows, tunable_streams) as pixels:
            inputs = replace(inputs, pixels=pixels, checkpoint=checkpoint if pixels else None)
            fitted, out_of_fold = fit_with_cross_validation(
                model, replace(dataset, inputs=inputs), step.report_progress
            )
    except TooFewLabelsError as error:
        record.fitted = False
        record.description = str(error)
        step.workspace.store_record("models", key, record)
        return
    record.description = fitted.describe()
    record.importance = fitted.get_importance()
    record.streams = {stream: configured_streams[stream] for stream in fitted.streams}
    record.feature_version = compute_feature_version(fitted.streams)
    for stream, encoder in fitted.tuned_encoders.items():
        encoder_key = compute_key(key, stream)
        record.streams[stream] = encoder_key
        origin = f"{configured_streams[stream]}, tuned by model {key}"
        encoder_store.store_encoder(step.workspace, encoder_key, encoder, origin)
    record.views = {
        region.region: compute_view_keys(step.workspace, region, record.streams)
        for region in snapshot.regions
    }
    with step.workspace.create_artifact("models", key, record) as directory:
        fitted.save(directory)
        write_out_of_fold(directory, out_of_fold)
        if "start_from" in type(settings).model_fields:
            save_seen_points(dataset, directory)
    for path in checkpoint.parent.glob(f"{key}*.checkpoint"):
        path.unlink(missing_ok=True)


def _get_code_versions() -> dict[str, str]:
    """Return package versions, and a source hash that distinguishes builds of the same version."""
    files = sorted(Path(import_module("urbanlens").__path__[0]).rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:16]
    packages = "urbanlens", "xgboost", "torch", "timm", "feast"
    return {name: metadata.version(name) for name in packages} | {"source": digest}
