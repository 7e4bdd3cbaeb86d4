"""Compute image embeddings with a timm backbone, on the CPU or a GPU."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar, cast

import numpy as np
import torch
from safetensors.torch import load_model, save_model
from torch import Tensor, nn

from urbanlens.arrays import FloatArray, ImageArray
from urbanlens.config import Backbone
from urbanlens.errors import InputError
from urbanlens.features.imagery.backbones import EncoderMetadata, create_backbone, resolve_metadata
from urbanlens.features.imagery.batches import ImageBatch, load_image_batches, rebatch
from urbanlens.modeling.hardware import (
    LazyCompiledFunction,
    create_autocast,
    parallel_map,
    record_event,
)

_METADATA_FILE = "card.json"
_WEIGHTS_FILE = "weights.safetensors"

_POOLED_STAGE_COUNT = 4
_POOLING_SIGMA = 0.25  # as a fraction of the side of the image
_CPU_BATCH_PIXELS = 4 * 224**2  # The batch of one core fits in its cache.
_GPU_BATCH_PIXELS = 256 * 224**2
_CPU_CHUNK_SIZE = 256  # images that are divided among the cores at a time
_QUEUED_BATCHES = 2
_EAGER_BATCH_COUNT = 1000  # about a minute on an H100, the order of the time to compile

_Key = TypeVar("_Key")


class Encoder(nn.Module):
    """A backbone with its input normalisation and its pooling. It starts in evaluation mode.

    Args:
        metadata: The input size, normalisation and pooling.
        backbone: A timm model without its classifier.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, metadata: EncoderMetadata, backbone: nn.Module) -> None:
        super().__init__()
        self.metadata = metadata
        self.backbone = backbone
        self.register_buffer("mean", _scale_to_uint8_range(metadata.mean), persistent=False)
        self.register_buffer("std", _scale_to_uint8_range(metadata.std), persistent=False)
        self._pools_stages = metadata.by_stages and hasattr(backbone, "forward_intermediates")
        self.eval().to(memory_format=torch.channels_last)

    @classmethod
    def from_pretrained(cls, settings: Backbone, weights_file: Path | None = None) -> Self:
        """Create an encoder, and check that it can embed an image.

        Args:
            settings: The configured backbone. Random weights have a fixed seed.
            weights_file: Local weights. The default is to download pretrained weights from the
                Hugging Face Hub.

        Returns:
            The encoder, on the CPU.

        Raises:
            InputError: The backbone is unknown, its weights cannot be loaded, or it does not
                support the image size.
        """
        metadata = resolve_metadata(settings)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            try:
                backbone = create_backbone(
                    metadata, settings.name, settings.pretrained, weights_file
                )
                encoder = cls(metadata, backbone)
                encoder.embed([np.zeros((3, 1, 1), np.uint8)])
            except Exception as error:  # The Hub client and each architecture raise other types.
                cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
                raise InputError(
                    f"The backbone {settings.name} could not be loaded at {metadata.size} pixels "
                    f"({type(error).__name__}: {cause}). Without the Hugging Face Hub, name a "
                    'file: backbone = { name = "...", weights = "model.safetensors" }.'
                ) from error
        return encoder

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Load the encoder that `save` wrote to `directory`, on the CPU."""
        metadata = EncoderMetadata.model_validate_json((directory / _METADATA_FILE).read_bytes())
        backbone = create_backbone(metadata, metadata.architecture)
        load_model(backbone, directory / _WEIGHTS_FILE)
        return cls(metadata, backbone)

    def save(self, output_directory: Path) -> None:
        """Write the metadata and the weights to `output_directory`, which must exist."""
        (output_directory / _METADATA_FILE).write_text(self.metadata.model_dump_json())
        save_model(self.backbone, str(output_directory / _WEIGHTS_FILE))

    @property
    def device(self) -> torch.device:
        """The device of the weights."""
        return self.mean.device

    @property
    def gpu_batch_size(self) -> int:
        """The number of images in a full inference batch on a GPU."""
        return max(_GPU_BATCH_PIXELS // self.metadata.size**2, 1)

    def forward(self, pixels: Tensor) -> Tensor:
        """Embed a batch, with gradients.

        Args:
            pixels: uint8, shape (image_count, 3, size, size), on the encoder's device.

        Returns:
            float32, shape (image_count, width).
        """
        with create_autocast(self.device):
            return self._compute_embeddings(pixels)

    def embed(self, images: Sequence[ImageArray]) -> FloatArray:
        """Resize and embed images.

        Args:
            images: At least one uint8 array of shape (3, height, width). The shapes may differ.

        Returns:
            float32, shape (len(images), embedding_width).
        """
        batches = load_image_batches(enumerate(images), self.metadata.size, self.device)
        return np.concatenate([embeddings for _, embeddings in self.embed_batches(batches)])

    def embed_batches(
        self, batches: Iterable[ImageBatch[_Key]]
    ) -> Iterator[tuple[list[_Key], FloatArray]]:
        """Embed a stream of resized images.

        Args:
            batches: Batches of any lengths, on the encoder's device. They are regrouped.

        Returns:
            Pairs of keys and their embeddings, shape (len(keys), width), in the input order.
        """
        if self.device.type == "cuda":
            return self._embed_on_gpu(batches)
        return self._embed_on_cpu(batches)

    def compile_after(self, batch_count: int) -> None:
        """On a GPU, compile the network once it has embedded `batch_count` more full batches."""
        self._compiled_forward = LazyCompiledFunction(self._compute_embeddings, batch_count)

    def infer(self, pixels: Tensor) -> Tensor:
        """Run `forward` without gradients. The full batches of a long GPU job are compiled."""
        is_compilable = pixels.is_cuda and len(pixels) == self.gpu_batch_size
        with torch.inference_mode(), create_autocast(self.device):
            if is_compilable:
                # With one memory layout, one compiled graph serves every loader.
                return self._compiled_forward(pixels.contiguous())
            return self._compute_embeddings(pixels)

    @cached_property
    def _compiled_forward(self) -> LazyCompiledFunction:
        return LazyCompiledFunction(self._compute_embeddings, _EAGER_BATCH_COUNT)

    def _embed_on_cpu(
        self, batches: Iterable[ImageBatch[_Key]]
    ) -> Iterator[tuple[list[_Key], FloatArray]]:
        core_batch_size = max(_CPU_BATCH_PIXELS // self.metadata.size**2, 1)
        for keys, pixels in rebatch(batches, _CPU_CHUNK_SIZE):
            embeddings = parallel_map(self.infer, torch.split(pixels, core_batch_size))
            yield keys, torch.cat(embeddings).numpy()

    def _embed_on_gpu(
        self, batches: Iterable[ImageBatch[_Key]]
    ) -> Iterator[tuple[list[_Key], FloatArray]]:
        """Read each result `_QUEUED_BATCHES` batches late, so that the GPU is never idle."""
        pending: deque[tuple[list[_Key], Tensor, torch.cuda.Event]] = deque()

        def read_oldest() -> tuple[list[_Key], FloatArray]:
            keys, embeddings, copy_event = pending.popleft()
            copy_event.synchronize()
            return keys, embeddings.numpy().copy()  # The copy frees the pinned buffer.

        for keys, pixels in rebatch(batches, self.gpu_batch_size):
            embeddings = self.infer(pixels).to("cpu", non_blocking=True)
            pending.append((keys, embeddings, record_event()))
            if len(pending) > _QUEUED_BATCHES:
                yield read_oldest()
        while pending:
            yield read_oldest()

    def _compute_embeddings(self, pixels: Tensor) -> Tensor:
        normalized = (pixels - self.mean) / self.std
        normalized = normalized.contiguous(memory_format=torch.channels_last)
        if not self._pools_stages:
            return cast(Tensor, self.backbone(normalized).float())
        stages = self.backbone.forward_intermediates(  # type: ignore[operator]
            normalized, norm=True, intermediates_only=True
        )
        # The pooled stages are evenly spaced, from the last one backwards.
        stride = max(len(stages) // _POOLED_STAGE_COUNT, 1)
        pooled_stages = stages[::-stride][:_POOLED_STAGE_COUNT]
        with torch.autocast(pixels.device.type, enabled=False):
            return torch.cat([_pool_centre_weighted(stage.float()) for stage in pooled_stages], 1)


def _scale_to_uint8_range(channel_values: list[float]) -> Tensor:
    return 255 * torch.tensor(channel_values).view(-1, 1, 1)


def _pool_centre_weighted(feature_maps: Tensor) -> Tensor:
    """Average each channel with Gaussian weights, since the subject is at the image's centre."""
    _, _, height, width = feature_maps.shape
    row_weights = _compute_gaussian_weights(height, feature_maps.device)
    column_weights = _compute_gaussian_weights(width, feature_maps.device)
    weights = torch.outer(row_weights, column_weights).flatten()
    return feature_maps.permute(0, 2, 3, 1).flatten(1, 2).mT @ weights


def _compute_gaussian_weights(length: int, device: torch.device) -> Tensor:
    offsets = (torch.arange(length, device=device) + 0.5) / length - 0.5
    return torch.softmax(-((offsets / _POOLING_SIGMA) ** 2) / 2, 0)
