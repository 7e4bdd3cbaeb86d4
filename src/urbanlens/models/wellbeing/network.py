"""The paper's network: shared layers for each view, mean pooling, and a binomial output."""

from itertools import pairwise
from math import comb, log

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

_VIEW_WIDTHS = (512, 256, 128)
_JOINT_WIDTH = 64
_TRIAL_COUNT = 9  # Nine trials have ten possible results, one for each decile.
_LOG_COEFFICIENTS = torch.tensor([log(comb(_TRIAL_COUNT, k)) for k in range(_TRIAL_COUNT + 1)])

ViewBatch = dict[str, tuple[Tensor, Tensor]]
"""For each stream, the standardised views, shape (place_count, view_count, width), and whether
each view exists, shape (place_count, view_count)."""


class DecileNetwork(nn.Module):
    """Predict the deciles of a place from the embeddings of its views.

    Args:
        widths: The embedding width of each stream.
        outcome_count: Number of outcomes that share the network.
    """

    def __init__(self, widths: dict[str, int], outcome_count: int) -> None:
        super().__init__()
        self.streams = nn.ModuleDict(
            {name: _create_mlp(width, *_VIEW_WIDTHS) for name, width in widths.items()}
        )
        self.joint = _create_mlp(len(widths) * _VIEW_WIDTHS[-1], _JOINT_WIDTH)
        self.head = nn.Linear(_JOINT_WIDTH, outcome_count)

    def forward(self, batch: ViewBatch) -> Tensor:
        """Return the logits of `batch`, shape (place_count, outcome_count)."""
        min_view_count = 2 if self.training else 1  # Batch norm cannot train on one sample.
        pooled = []
        for name, layers in self.streams.items():
            views, has_view = batch[name]
            features = views.new_zeros(*has_view.shape, _VIEW_WIDTHS[-1])
            if has_view.sum() >= min_view_count:
                features[has_view] = layers(views[has_view])
            pooled.append(average_views(features, has_view))
        return torch.as_tensor(self.head(self.joint(torch.cat(pooled, 1))))


def average_views(values: Tensor, has_view: Tensor) -> Tensor:
    """Average over the views of each place.

    Args:
        values: Shape (place_count, view_count, width), with zeros for missing views.
        has_view: Whether each view exists, shape (place_count, view_count).

    Returns:
        Shape (place_count, width), with zeros for a place that has no view.
    """
    return values.sum(1) / has_view.sum(1, keepdim=True).clamp(1)


def compute_binomial_loss(logits: Tensor, deciles: Tensor) -> Tensor:
    """Compute the mean of −log(C(9, k) pᵏ (1 − p)⁹⁻ᵏ), with k = decile − 1 and p = sigmoid(logit).

    Args:
        logits: Shape (row_count, outcome_count).
        deciles: Labels from 1 to 10, in the shape of `logits`. NaN is ignored.

    Returns:
        A scalar.
    """
    is_labelled = ~deciles.isnan()
    logits = logits[is_labelled]
    successes = deciles[is_labelled] - 1
    log_likelihoods = (
        _LOG_COEFFICIENTS.to(logits.device)[successes.long()]
        + successes * logsigmoid(logits)
        + (_TRIAL_COUNT - successes) * logsigmoid(-logits)
    )
    return -log_likelihoods.mean()


def _create_mlp(*widths: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for input_width, output_width in pairwise(widths):
        layers += [nn.Linear(input_width, output_width), nn.BatchNorm1d(output_width), nn.ReLU()]
    return nn.Sequential(*layers)
