"""Train the fusion network, on the embeddings of frozen backbones or end to end on images."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from urbanlens.arrays import BoolArray, FloatArray
from urbanlens.features.imagery.batch_size import fit_batch_size
from urbanlens.modeling.hardware import copy_to_device, prefetch_tensors, select_device
from urbanlens.modeling.inputs import ModelInputs, Pixels
from urbanlens.modeling.trainer import train_network
from urbanlens.models.energy.network import FusionNetwork, NetworkShape, compute_loss
from urbanlens.models.energy.settings import EnergySettings

_LEARNING_RATE = 3e-4
_RIDGE_LEARNING_RATE = 1e-5  # Layers that start as a ridge fit would overfit at a higher rate.
_WEIGHT_DECAY = 0.1
_EARLY_STOPPING_EPOCHS = 4
_MIN_FROZEN_BATCH_SIZE = 64
_MAX_FROZEN_BATCH_SIZE = 512
_MIN_END_TO_END_BATCH_SIZE = 16
_MAX_END_TO_END_BATCH_SIZE = 128
_MIN_STEPS_PER_EPOCH = 40
_WORKER_COUNT = 4


class TrainedNetwork(NamedTuple):
    """The result of `train_fusion_network`.

    Attributes:
        network: The network with its best weights, on the CPU.
        validation_logits: Its outputs for the validation rows.
        epoch_count: The epoch of the best weights.
        description: A short description of the training, for the model's card.
    """

    network: FusionNetwork
    validation_logits: FloatArray
    epoch_count: int
    description: str


def train_fusion_network(
    arrays: dict[str, FloatArray],
    inputs: ModelInputs,
    y_true: FloatArray,
    is_validation: BoolArray,
    settings: EnergySettings,
) -> TrainedNetwork:
    """Create and train a network.

    Args:
        arrays: The values of each stream, shape (row_count, width).
        inputs: The images and the checkpoint. Each stream in `inputs.pixels` is computed by its
            encoder, which is fine-tuned in place.
        y_true: 1 for high efficiency and 0 for low, shape (row_count,).
        is_validation: The rows for early stopping, shape (row_count,). If none is true, exactly
            `settings.max_epochs` are run.
        settings: The model's settings.

    Returns:
        The network, with its validation logits.
    """
    device = select_device(settings.device)
    features = {name: torch.as_tensor(values) for name, values in arrays.items()}
    labels = torch.tensor(y_true, dtype=torch.float32)
    training_indices = torch.from_numpy(np.flatnonzero(~is_validation))
    validation_indices = torch.from_numpy(np.flatnonzero(is_validation))
    loader = _BatchLoader(features, inputs.pixels, labels, device)

    torch.manual_seed(0)
    widths = {name: values.shape[1] for name, values in arrays.items()}
    network = FusionNetwork(NetworkShape(widths=widths, shortcut=settings.shortcut))
    network.initialize(
        {name: values[training_indices] for name, values in features.items()},
        labels[training_indices],
    )
    # The encoders stay in evaluation mode: small batches would corrupt their batch norm statistics.
    encoders = nn.ModuleDict({name: pixels.encoder for name, pixels in inputs.pixels.items()})
    modules = nn.ModuleList([network, encoders]).to(device)
    optimiser = _create_optimiser(network, encoders, settings)
    batch_size = settings.batch_size or _choose_batch_size(len(training_indices), inputs, device)

    def train_epoch() -> None:
        network.train()
        shuffled_indices = training_indices[torch.randperm(len(training_indices))]
        for batch in loader.iterate_batches(shuffled_indices, batch_size):
            optimiser.zero_grad()
            output = network(_encode_images(batch, encoders), settings.stream_dropout)
            torch.autograd.backward(compute_loss(output, batch.labels))
            optimiser.step()

    @torch.no_grad()
    def predict_validation_logits() -> Tensor:
        network.eval()
        batches = loader.iterate_batches(validation_indices, 4 * batch_size)
        logits = [network(_encode_images(batch, encoders)).logits for batch in batches]
        return torch.cat(logits).cpu()

    def compute_validation_loss() -> float:
        logits = predict_validation_logits()
        return float(binary_cross_entropy_with_logits(logits, labels[validation_indices]))

    state = train_network(
        modules,
        optimiser,
        train_epoch,
        compute_validation_loss if is_validation.any() else None,
        settings.max_epochs,
        _EARLY_STOPPING_EPOCHS,
        inputs.checkpoint,
    )
    validation_logits = predict_validation_logits().numpy()
    modules.cpu()
    mode = f"end to end in batches of {batch_size}, " if encoders else ""
    description = f"the network ({mode}{state.best_epoch} epochs)"
    return TrainedNetwork(network, validation_logits, state.best_epoch, description)


class _Images(NamedTuple):
    """The images of one stream in a batch. `indices` are the rows of the batch that have one."""

    indices: Tensor
    pixels: Tensor


class _Batch(NamedTuple):
    """The tensors of a batch, on the training device. `features` and `images` are by stream."""

    features: dict[str, Tensor]
    images: dict[str, _Images]
    labels: Tensor


class _BatchLoader(NamedTuple):
    """The tensors of all rows, on the CPU, from which batches are copied to `device`."""

    features: dict[str, Tensor]
    pixels: dict[str, Pixels]
    labels: Tensor
    device: torch.device

    def iterate_batches(self, row_indices: Tensor, batch_size: int) -> Iterator[_Batch]:
        batches = torch.split(row_indices, batch_size)
        if self.device.type == "cpu":  # Workers would compete with the network for the cores.
            return map(self._load_batch, batches)
        return prefetch_tensors(self._load_batch, batches, _WORKER_COUNT)

    def _load_batch(self, row_indices: Tensor) -> _Batch:
        images = {}
        for name, pixels in self.pixels.items():
            indices = np.flatnonzero(pixels.image_indices[row_indices.numpy()] >= 0)
            if len(indices):
                stream_images = pixels.select_images(row_indices.numpy()[indices])
                images[name] = _Images(
                    copy_to_device(torch.from_numpy(indices), self.device),
                    copy_to_device(torch.from_numpy(stream_images), self.device),
                )
        features = {
            name: copy_to_device(values[row_indices], self.device)
            for name, values in self.features.items()
        }
        return _Batch(features, images, copy_to_device(self.labels[row_indices], self.device))


def _encode_images(batch: _Batch, encoders: nn.ModuleDict) -> dict[str, Tensor]:
    """Return the batch's features, with stored embeddings replaced by the encoders' outputs."""
    return batch.features | {
        name: batch.features[name].index_copy(0, images.indices, encoders[name](images.pixels))
        for name, images in batch.images.items()
    }


def _choose_batch_size(row_count: int, inputs: ModelInputs, device: torch.device) -> int:
    """Return the default batch size for `row_count` training rows."""
    data_limit = row_count // _MIN_STEPS_PER_EPOCH
    if not inputs.pixels:
        return int(np.clip(data_limit, _MIN_FROZEN_BATCH_SIZE, _MAX_FROZEN_BATCH_SIZE))
    if device.type != "cuda":
        return _MIN_END_TO_END_BATCH_SIZE
    encoders = [pixels.encoder for pixels in inputs.pixels.values()]
    limit = int(np.clip(data_limit, _MIN_END_TO_END_BATCH_SIZE, _MAX_END_TO_END_BATCH_SIZE))
    return fit_batch_size(encoders, limit)


def _create_optimiser(
    network: FusionNetwork, encoders: nn.Module, settings: EnergySettings
) -> torch.optim.Optimizer:
    initialized = network.get_initialized_parameters()
    ridge_parameters = []
    other_parameters = []
    for parameter in network.parameters():
        if parameter in initialized:
            ridge_parameters.append(parameter)
        elif parameter.requires_grad:
            other_parameters.append(parameter)
    groups: list[dict[str, object]] = [
        {"params": other_parameters},
        {"params": ridge_parameters, "lr": _RIDGE_LEARNING_RATE},
        {"params": list(encoders.parameters()), "lr": settings.backbone_learning_rate},
    ]
    return torch.optim.AdamW(groups, _LEARNING_RATE, weight_decay=_WEIGHT_DECAY, fused=True)
