"""Store encoders in the workspace, so that a model's weights are fetched once and never change."""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from urbanlens.config import Backbone, ModelSettings
from urbanlens.features.spec import FEATURE_SETS
from urbanlens.io.files import get_display_name, hash_files, open_local_files
from urbanlens.workspace.records import EncoderRecord
from urbanlens.workspace.store import Workspace, compute_key

if TYPE_CHECKING:
    from urbanlens.features.imagery.encoders import Encoder
    from urbanlens.features.views import Streams

VERSION = 1


def get_configured_streams(workspace: Workspace, settings: ModelSettings) -> Streams:
    """Determine the streams that are available to a new model.

    Args:
        workspace: Contains the base model, if `settings` names one.
        settings: The model's settings.

    Returns:
        The streams with their encoder keys. A fine-tuned model has those of its base model.
    """
    if settings.base:
        return workspace.read_model(str(settings.base.model)).streams
    streams: dict[str, str | None] = {
        stream: compute_encoder_key(backbone) for stream, backbone in settings.backbones.items()
    }
    for stream in settings.streams:
        if not FEATURE_SETS[stream].is_imagery:
            streams[stream] = None
    return streams


def compute_settings_key(workspace: Workspace, settings: ModelSettings, gated: bool = True) -> str:
    """Hash a model's settings. Files are identified by their content and not by their path.

    Args:
        workspace: Contains the base model, if `settings` names one.
        settings: The model's settings.
        gated: Whether to hash the thresholds of the gates, or only the names of their targets.

    Returns:
        The content key.
    """
    return compute_key(
        settings.model_dump(exclude=settings.UNHASHED),
        settings.gates if gated else sorted(settings.gates),
        settings.base and settings.base.model,
        get_configured_streams(workspace, settings),
    )


@cache
def compute_encoder_key(backbone: Backbone) -> str:
    """Hash the settings of `backbone` and the content of its weights file."""
    with _open_weights_files(backbone) as files:
        return compute_key(VERSION, backbone.model_dump(exclude={"weights"}), hash_files(files))


def fetch_encoder(workspace: Workspace, backbone: Backbone) -> None:
    """Create an encoder and store it under `compute_encoder_key`, unless it is already stored.

    Args:
        workspace: Receives the encoder.
        backbone: The architecture and the origin of its weights.

    Raises:
        InputError: The architecture is unknown, or the weights cannot be loaded.
    """
    encoder_key = compute_encoder_key(backbone)
    if workspace.is_intact("encoders", encoder_key):
        return
    from urbanlens.features.imagery.encoders import Encoder

    with _open_weights_files(backbone) as files:
        encoder = Encoder.from_pretrained(backbone, files[0] if files else None)
    origin = "random weights"
    if backbone.pretrained:
        origin = get_display_name(backbone.weights or backbone.name)
    store_encoder(workspace, encoder_key, encoder, origin)


def store_encoder(workspace: Workspace, encoder_key: str, encoder: Encoder, origin: str) -> None:
    """Save an encoder as an artifact.

    Args:
        workspace: Receives the encoder.
        encoder_key: The key of the artifact.
        encoder: The encoder to save.
        origin: A description of where the weights came from, for reports.
    """
    record = EncoderRecord(origin=origin)
    with workspace.create_artifact("encoders", encoder_key, record) as output_directory:
        encoder.save(output_directory)


def load_encoder(workspace: Workspace, encoder_key: str) -> Encoder:
    """Load a stored encoder.

    Args:
        workspace: Contains the encoder.
        encoder_key: The key of the artifact.

    Returns:
        The encoder, on the CPU.

    Raises:
        DamagedFileError: The artifact fails its checksum.
    """
    from urbanlens.features.imagery.encoders import Encoder

    return Encoder.load(workspace.get_verified_directory("encoders", encoder_key))


def _open_weights_files(backbone: Backbone) -> AbstractContextManager[list[Path]]:
    paths = [backbone.weights] if backbone.weights else []
    return open_local_files(*paths)
