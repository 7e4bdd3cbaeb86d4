"""The paper's network: one stream per image source, one for the tables, and joint layers."""

from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self, cast

import numpy as np
import torch
from pydantic import BaseModel
from safetensors.torch import load_model, save_model
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from urbanlens.arrays import FloatArray
from urbanlens.modeling.linear import Scaler, fit_ridge
from urbanlens.models.energy.streams import TABLE_STREAM

_SHAPE_FILE = "network.json"
_WEIGHTS_FILE = "network.safetensors"
_PREDICTION_BATCH_SIZE = 4096
_TABLE_WIDTHS = (1024, 512, 256, 256)
_JOINT_WIDTHS = (1024, 256)
_HIDDEN_DROPOUT = 0.3
_EMBEDDING_DROPOUT = 0.5
_MIN_RIDGE_ERROR = 0.02


class NetworkShape(BaseModel):
    """The architecture of a `FusionNetwork`.

    Attributes:
        widths: The input width of each stream.
        shortcut: Whether the streams' logits are added to the output, as a residual connection.
    """

    widths: dict[str, int]
    shortcut: bool


class FusionOutput(NamedTuple):
    """The logits of high efficiency for a batch.

    Attributes:
        logits: The network's output, shape (row_count,).
        stream_logits: The output of each stream alone, shape (row_count, stream_count).
        has_input: Whether each stream has an input, shape (row_count, stream_count).
    """

    logits: Tensor
    stream_logits: Tensor
    has_input: Tensor


class FusionNetwork(nn.Module):
    """A binary classifier of image embeddings and tabular features.

    End-to-end training runs the image encoders before it. Each output is one logit, because a
    two-class softmax depends only on the difference of its inputs.

    Args:
        shape: The architecture.
    """

    def __init__(self, shape: NetworkShape) -> None:
        super().__init__()
        self.shape = shape
        streams = {
            name: _Stream(width, is_table=name == TABLE_STREAM, has_shortcut=shape.shortcut)
            for name, width in shape.widths.items()
        }
        self.streams = nn.ModuleDict(streams)
        joint_input_width = sum(stream.output_width for stream in streams.values())
        output_layer = _create_zero_logit_layer(_JOINT_WIDTHS[-1])
        hidden_layers = _create_hidden_layers(joint_input_width, *_JOINT_WIDTHS)
        self.joint = nn.Sequential(*hidden_layers, output_layer)
        # The weight of each stream's logit in the output.
        initial_weight = 1.0 if shape.shortcut else 0.0
        self.trust = nn.Parameter(
            torch.full([len(streams)], initial_weight), requires_grad=shape.shortcut
        )

    def forward(self, inputs: dict[str, Tensor], stream_dropout: float = 0) -> FusionOutput:
        """Compute the logits of a batch.

        Args:
            inputs: The values of each stream, shape (row_count, width). A missing row is all NaN.
            stream_dropout: The probability of hiding a stream from the joint layers. A row never
                loses all its streams.

        Returns:
            The fused logits, and those of each stream.
        """
        streams = self._get_streams()
        outputs = [stream(inputs[name]) for name, stream in streams.items()]
        stream_logits = torch.stack([output.logits for output in outputs], 1)
        has_input = torch.stack([output.has_input for output in outputs], 1)
        is_active = has_input & (torch.rand_like(stream_logits) >= stream_dropout)
        is_active = torch.where(is_active.any(1, keepdim=True), is_active, has_input)
        features = [
            torch.where(is_active[:, index, None], outputs[index].features, stream.missing)
            for index, stream in enumerate(streams.values())
        ]
        joint_logits = self.joint(torch.cat(features, 1))[:, 0]
        logits = joint_logits + (stream_logits * is_active) @ self.trust
        return FusionOutput(logits, stream_logits, has_input)

    def initialize(self, inputs: dict[str, Tensor], y_true: Tensor) -> None:
        """Fit the scalers and, with the shortcut, set each stream's linear layer to a ridge fit.

        With fewer labels than dimensions, gradient descent reaches that fit slowly and noisily.

        Args:
            inputs: The training values of each stream, shape (row_count, width).
            y_true: 1 for high efficiency and 0 for low, shape (row_count,).
        """
        for name, stream in self._get_streams().items():
            stream.scaler.fit(inputs[name])
            if self.shape.shortcut:
                stream.fit_linear_layer(inputs[name], y_true)

    def get_initialized_parameters(self) -> set[nn.Parameter]:
        """Return the parameters that `initialize` sets to a ridge fit."""
        if not self.shape.shortcut:
            return set()
        return {parameter for name, parameter in self.named_parameters() if ".linear." in name}

    def predict_logits(self, arrays: dict[str, FloatArray]) -> FloatArray:
        """Compute the logits of high efficiency, in batches and without gradients.

        Args:
            arrays: The values of each stream, shape (row_count, width).

        Returns:
            Shape (row_count,).
        """
        splits = [
            torch.split(torch.as_tensor(values), _PREDICTION_BATCH_SIZE)
            for values in arrays.values()
        ]
        logits = []
        with torch.inference_mode():
            for tensors in zip(*splits, strict=True):
                batch = dict(zip(arrays, tensors, strict=True))
                logits.append(self(batch).logits)
            return torch.cat(logits).numpy()

    def compute_contributions(self, arrays: dict[str, FloatArray]) -> FloatArray:
        """Compute by how much each row's logit decreases when a stream is withheld.

        Args:
            arrays: The values of each stream, shape (row_count, width).

        Returns:
            Shape (row_count, stream_count), in the order of `arrays`.
        """
        ablated_logits = [
            self.predict_logits(arrays | {name: np.full_like(values, np.nan)})
            for name, values in arrays.items()
        ]
        return np.asarray(self.predict_logits(arrays) - np.array(ablated_logits)).T

    def save(self, directory: Path) -> None:
        """Write the architecture and the weights into `directory`."""
        (directory / _SHAPE_FILE).write_text(self.shape.model_dump_json())
        save_model(self, str(directory / _WEIGHTS_FILE))

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the network that `save` wrote into `directory`, in evaluation mode."""
        network = cls(NetworkShape.model_validate_json((directory / _SHAPE_FILE).read_bytes()))
        load_model(network, directory / _WEIGHTS_FILE)
        return network.eval()

    def _get_streams(self) -> dict[str, "_Stream"]:
        return cast(dict[str, _Stream], dict(self.streams.items()))


def compute_loss(output: FusionOutput, y_true: Tensor) -> Tensor:
    """Add the cross-entropy of the fused logits and that of each stream that has an input.

    Args:
        output: The network's output for a batch.
        y_true: 1 for high efficiency and 0 for low, shape (row_count,).

    Returns:
        The mean loss per row, as a scalar.
    """
    stream_targets = y_true[:, None].expand_as(output.stream_logits)
    stream_losses = binary_cross_entropy_with_logits(
        output.stream_logits, stream_targets, reduction="none"
    )
    stream_losses = stream_losses * output.has_input
    return binary_cross_entropy_with_logits(output.logits, y_true) + stream_losses.sum(1).mean()


class _StreamOutput(NamedTuple):
    features: Tensor
    logits: Tensor
    has_input: Tensor


class _Stream(nn.Module):
    """The layers of one input: a linear layer for an embedding, and an MLP for the table."""

    def __init__(self, width: int, is_table: bool, has_shortcut: bool) -> None:
        super().__init__()
        self.output_width = _TABLE_WIDTHS[-1] if is_table else width
        self.scaler = Scaler(width)
        self.dropout = nn.Dropout(0 if is_table else _EMBEDDING_DROPOUT)
        self.body: nn.Sequential | None = None
        self.head: nn.Linear | None = None
        if is_table:
            # Single cells can be missing, so the MLP also receives the mask of missing values.
            self.body = nn.Sequential(*_create_hidden_layers(2 * width, *_TABLE_WIDTHS))
            self.head = _create_zero_logit_layer(self.output_width)
        self.linear = _create_zero_logit_layer(width) if has_shortcut or not is_table else None
        # The learned features that replace a missing or hidden input.
        self.missing = nn.Parameter(torch.zeros(self.output_width))

    def forward(self, values: Tensor) -> _StreamOutput:
        is_missing = values.isnan()
        features = self.dropout(self.scaler(values))
        logits = self.linear(features) if self.linear else 0
        if self.body and self.head:
            features = self.body(torch.cat([features, is_missing], 1))
            logits = logits + self.head(features)
        return _StreamOutput(features, cast(Tensor, logits)[:, 0], ~is_missing.all(1))

    def fit_linear_layer(self, values: Tensor, y_true: Tensor) -> None:
        assert self.linear is not None
        has_input = ~values.isnan().all(1)
        ridge = fit_ridge(self.scaler(values[has_input]), y_true[has_input, None])
        # As in linear discriminant analysis, the log odds are the regression divided by its error.
        weight = (ridge.weights / ridge.error.clamp(_MIN_RIDGE_ERROR)).T
        prior_logit = torch.logit(y_true[has_input].mean(), 1e-3)
        self.linear.load_state_dict({"weight": weight, "bias": prior_logit[None]})


def _create_zero_logit_layer(width: int) -> nn.Linear:
    layer = nn.Linear(width, 1)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def _create_hidden_layers(*widths: int) -> list[nn.Module]:
    layers: list[nn.Module] = []
    for input_width, output_width in pairwise(widths):
        layers += [nn.Linear(input_width, output_width), nn.ReLU(), nn.Dropout(_HIDDEN_DROPOUT)]
    return layers
