"""The image embeddings of places, with batching and aggregation by zone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from urbanlens.modeling.inputs import ModelInputs
from urbanlens.models.wellbeing.network import ViewBatch, average_views
from urbanlens.sources.places import VIEWS_PER_PLACE

_BATCH_SIZE = 4096  # places
_VIEW_COUNTS = {"street": VIEWS_PER_PLACE, "overhead": 1}


def get_stream_widths(inputs: ModelInputs, streams: list[str]) -> dict[str, int]:
    """Return the width of one view's embedding in each stream.

    Args:
        inputs: The features, in which the views of a place are concatenated.
        streams: The streams to measure. Those that `inputs` lacks are omitted.
    """
    return {
        name: inputs.tables[name].shape[1] // _VIEW_COUNTS[name]
        for name in streams
        if name in inputs.tables
    }


@dataclass(frozen=True)
class LocationEmbeddings:
    """The raw embeddings of the places in a set of zones.

    London's embeddings occupy gigabytes, so they are standardised one batch at a time.

    Attributes:
        views: For each stream, shape (place_count, view_count, width). A missing view is NaN.
        zone_indices: The index of each place's zone, shape (place_count,).
        weights: The number of locations that each place represents, shape (place_count,).
        zone_count: Number of zones, including those without places.
    """

    views: dict[str, Tensor]
    zone_indices: Tensor
    weights: Tensor
    zone_count: int

    @classmethod
    def from_inputs(cls, inputs: ModelInputs, widths: dict[str, int], zone_count: int) -> Self:
        """Reshape the tables of `inputs` into views.

        Args:
            inputs: The features, with `places`.
            widths: The embedding width of each stream. A stream that `inputs` lacks is all NaN.
            zone_count: Number of zones.
        """
        assert inputs.places is not None
        views = {}
        for name, width in widths.items():
            shape = (len(inputs.places), _VIEW_COUNTS[name], width)
            if name in inputs.tables:
                views[name] = torch.as_tensor(inputs.tables[name].values).reshape(shape)
            else:
                views[name] = torch.tensor(np.nan).expand(shape)
        zone_indices = torch.tensor(inputs.places["row"].to_numpy(int))
        weights = torch.tensor(inputs.places["locations"].to_numpy(int)).float()
        return cls(views, zone_indices, weights, zone_count)

    @property
    def place_count(self) -> int:
        """The number of places."""
        return len(self.zone_indices)

    def load_batch(self, place_indices: Tensor, scalers: nn.ModuleDict) -> ViewBatch:
        """Standardise the views of a batch of places.

        Args:
            place_indices: The places of the batch.
            scalers: The `Scaler` of each stream.

        Returns:
            The batch, on the device of `scalers`.
        """
        device = next(scalers.buffers()).device
        batch = {}
        for name, views in self.views.items():
            values = views[place_indices].to(device).float()
            batch[name] = (scalers[name](values), ~values[..., 0].isnan())
        return batch

    def compute_zone_means(
        self,
        function: Callable[[ViewBatch], Tensor],
        scalers: nn.ModuleDict,
        place_indices: Tensor | None = None,
    ) -> Tensor:
        """Apply `function` to places in batches, and compute the weighted mean in each zone.

        Args:
            function: Maps a batch to a tensor of shape (batch_size, width).
            scalers: The `Scaler` of each stream.
            place_indices: The places to use. By default, all.

        Returns:
            Shape (zone_count, width), on the CPU. A zone that has none of the places is NaN.
        """
        if place_indices is None:
            place_indices = torch.arange(self.place_count)
        totals = None
        total_weights = torch.zeros(self.zone_count, 1)
        for indices in torch.split(place_indices, _BATCH_SIZE):
            values = function(self.load_batch(indices, scalers)).cpu()
            weights = self.weights[indices, None]
            if totals is None:
                totals = torch.zeros(self.zone_count, values.shape[1])
            totals.index_add_(0, self.zone_indices[indices], values * weights)
            total_weights.index_add_(0, self.zone_indices[indices], weights)
        assert totals is not None  # `torch.split` returns one batch even for no places.
        return totals / total_weights

    def compute_mean_embeddings(self, scalers: nn.ModuleDict) -> Tensor:
        """Compute the mean standardised embedding of each zone.

        Args:
            scalers: The `Scaler` of each stream.

        Returns:
            The concatenated streams, shape (zone_count, total_width).
        """
        return self.compute_zone_means(_pool_streams, scalers)


def _pool_streams(batch: ViewBatch) -> Tensor:
    return torch.cat([average_views(views, has_view) for views, has_view in batch.values()], 1)
