"""Resolve backbone settings to timm architectures, and create them."""

from pathlib import Path

import timm
from pydantic import BaseModel
from torch import nn

from urbanlens.config import Backbone, suggest_name
from urbanlens.errors import InputError

# Unless `image_size` is set, a larger native input size is replaced with the default.
_MAX_NATIVE_IMAGE_SIZE = 256
_DEFAULT_IMAGE_SIZE = 224


class EncoderMetadata(BaseModel):
    """Everything that defines an encoder except its weights.

    Attributes:
        architecture: The timm model name, without a pretrained tag.
        size: The side length of the input, in pixels.
        fixed_size: Whether the architecture is built for one input size, as transformers are.
        by_stages: Whether the embedding is pooled from the backbone's stages. Otherwise it is the
            input of the classification head.
        mean: The normalisation mean of each channel, for pixels in [0, 1].
        std: The normalisation standard deviation of each channel.
    """

    architecture: str
    size: int
    fixed_size: bool
    by_stages: bool
    mean: list[float]
    std: list[float]


def resolve_metadata(settings: Backbone) -> EncoderMetadata:
    """Complete backbone settings from timm's pretrained configuration.

    Args:
        settings: The configured backbone.

    Returns:
        The metadata of its encoder.

    Raises:
        InputError: timm has no such architecture or pretrained tag.
    """
    architecture = settings.name.partition(".")[0]
    if not timm.is_model(architecture):
        suggestion = suggest_name(architecture, timm.list_models())
        raise InputError(f"backbone: timm has no model {architecture!r}. {suggestion[:200]}")
    try:
        config = timm.get_pretrained_cfg(settings.name) or timm.models.PretrainedCfg()
    except RuntimeError as error:
        suggestion = suggest_name(settings.name, timm.list_pretrained(architecture))
        raise InputError(
            f"backbone: timm has no weights {settings.name!r}. {suggestion}"
        ) from error
    native_size = config.input_size[-1]
    default_size = native_size if native_size <= _MAX_NATIVE_IMAGE_SIZE else _DEFAULT_IMAGE_SIZE
    return EncoderMetadata(
        architecture=architecture,
        size=settings.image_size or default_size,
        fixed_size=config.fixed_input_size,
        by_stages=settings.pooling != "head",
        mean=list(config.mean),
        std=list(config.std),
    )


def create_backbone(
    metadata: EncoderMetadata,
    model_name: str,
    pretrained: bool = False,
    weights_file: Path | None = None,
) -> nn.Module:
    """Create a timm model without its classifier.

    Args:
        metadata: Gives the architecture and the input size.
        model_name: The timm model name, with any pretrained tag.
        pretrained: Whether to download weights from the Hugging Face Hub.
        weights_file: Weights to load instead, whatever `pretrained` is.

    Returns:
        The model, with random weights if neither source is selected.
    """
    # With custom_load, which many ViTs set, timm would read the file as a NumPy archive.
    overlay = {"file": str(weights_file), "custom_load": False} if weights_file else None
    size_options = {"img_size": metadata.size} if metadata.fixed_size else {}
    backbone = timm.create_model(
        model_name,
        pretrained=pretrained or weights_file is not None,
        pretrained_cfg_overlay=overlay,
        num_classes=0,
        **size_options,  # type: ignore[arg-type]
    )
    if metadata.architecture.startswith("vgg"):
        # The embedding is the output of the first fully connected layer, fc6.
        backbone.pre_logits.fc2 = nn.Identity()  # type: ignore[union-attr]
    return backbone
