"""Import the released model that `start_from` names, which may be in another workspace."""

import shutil
from pathlib import Path

from urbanlens.config import DEFAULT_CONFIG_NAME, BaseModelReference, Config
from urbanlens.errors import InputError
from urbanlens.features.views import is_current
from urbanlens.workspace import releases
from urbanlens.workspace.layout import ArtifactKind
from urbanlens.workspace.records import EncoderRecord, ModelRecord
from urbanlens.workspace.store import Workspace


def resolve_base_models(workspace: Workspace, config: Config) -> Config:
    """Copy each model's base model and its encoders into the workspace.

    Args:
        workspace: The open workspace.
        config: The loaded config.

    Returns:
        A copy of `config` in which each base model has an explicit version.

    Raises:
        InputError: A base model does not exist, or is of another model or feature version.
    """
    updates = {
        name: settings.with_base(_resolve_base(workspace, name, settings.base))
        for name, settings in config.models.get_configured().items()
        if settings.base
    }
    return config.model_copy(update={"models": config.models.model_copy(update=updates)})


def _resolve_base(workspace: Workspace, name: str, base: BaseModelReference) -> BaseModelReference:
    path = Path(base.workspace)
    is_config = path.is_file() or (path / DEFAULT_CONFIG_NAME).exists()
    source = Workspace(Config.load(path).workspace if is_config else path)
    key = base.model or _find_served_version(source, workspace, name)
    origin = workspace if workspace.is_intact("models", key) else source
    if not origin.exists("models", key):
        raise InputError(f"start_from: {source.root} has no model {key}.")
    record = origin.read_model(key)
    if record.name != name or not is_current(record):
        raise InputError(
            f"start_from: {key} is not a {name} model of this version of urbanlens. Train it "
            "again there."
        )
    for encoder in filter(None, record.streams.values()):
        _copy_artifact(origin, workspace, "encoders", encoder, EncoderRecord)
    _copy_artifact(origin, workspace, "models", key, ModelRecord)
    return BaseModelReference(workspace=str(path), model=key)


def _find_served_version(source: Workspace, destination: Workspace, name: str) -> str:
    """Return the version that serves the largest number of outcomes in `source`.

    Within one workspace, that version's base is returned if it has one. Otherwise each month's
    model would be fine-tuned from the previous month's.
    """
    targets = releases.find_release(source, name).get_targets(name)
    versions = sorted(target.model for target in targets)
    version = max(versions, key=versions.count)
    if source.root.resolve() == destination.root.resolve():
        return source.read_model(version).base or version
    return version


def _copy_artifact(
    source: Workspace,
    destination: Workspace,
    kind: ArtifactKind,
    key: str,
    record_type: type[EncoderRecord | ModelRecord],
) -> None:
    if not destination.is_intact(kind, key):
        record = source.read_record(kind, key, record_type)
        with destination.create_artifact(kind, key, record) as directory:
            shutil.copytree(source.get_verified_directory(kind, key), directory, dirs_exist_ok=True)
