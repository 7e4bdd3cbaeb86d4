"""Train one decile network, for one outcome or for several."""

import numpy as np
import torch
from torch import Tensor, nn

from urbanlens.modeling.trainer import train_network
from urbanlens.models.wellbeing.embeddings import LocationEmbeddings
from urbanlens.models.wellbeing.network import DecileNetwork, compute_binomial_loss

LEARNING_RATE = 1e-3
_WEIGHT_DECAY = 0.05
_EARLY_STOPPING_EPOCHS = 4
_TARGET_STEPS_PER_EPOCH = 20
_MIN_BATCH_SIZE = 32
_MAX_BATCH_SIZE = 512


class Trainer:
    """Train a network in place, on places that are labelled with their zone's deciles.

    Args:
        network: The network to train.
        scalers: The `Scaler` of each stream, on the network's device.
        embeddings: The places of all zones.
        deciles: The labels, shape (zone_count, outcome_count), with NaN for a missing one.
        is_validation: The zones that are held out, shape (zone_count,).
        learning_rate: The learning rate of AdamW.
    """

    def __init__(
        self,
        network: DecileNetwork,
        scalers: nn.ModuleDict,
        embeddings: LocationEmbeddings,
        deciles: Tensor,
        is_validation: Tensor,
        learning_rate: float = LEARNING_RATE,
    ) -> None:
        self._network = network
        self._scalers = scalers
        self._embeddings = embeddings
        self._deciles = deciles
        is_labelled = ~deciles.isnan().all(1)
        self._training_indices = self._find_places(is_labelled & ~is_validation)
        self._validation_indices = self._find_places(is_labelled & is_validation)
        self._sampling_weights = compute_balanced_weights(
            deciles[embeddings.zone_indices[self._training_indices]],
            embeddings.weights[self._training_indices],
        )
        self._optimiser = torch.optim.AdamW(
            network.parameters(), learning_rate, weight_decay=_WEIGHT_DECAY, fused=True
        )

    def train_epoch(self) -> None:
        """Train on as many places as the training set has, sampled with replacement."""
        self._network.train()
        place_count = len(self._training_indices)
        sample = torch.multinomial(self._sampling_weights, place_count, replacement=True)
        batch_size = place_count // _TARGET_STEPS_PER_EPOCH
        batch_size = int(np.clip(batch_size, _MIN_BATCH_SIZE, _MAX_BATCH_SIZE))
        batch_count = max(place_count // batch_size, 1)
        for indices in torch.tensor_split(self._training_indices[sample], batch_count):
            self._optimiser.zero_grad()
            logits = self._network(self._embeddings.load_batch(indices, self._scalers))
            y_true = self._deciles[self._embeddings.zone_indices[indices]].to(logits.device)
            torch.autograd.backward(compute_binomial_loss(logits, y_true))
            self._optimiser.step()

    def compute_validation_loss(self) -> float:
        """Compute the loss of the validation zones, each from the mean logit of its places."""
        logits = compute_zone_logits(
            self._network, self._scalers, self._embeddings, self._validation_indices
        )
        return float(compute_binomial_loss(logits, self._deciles.where(~logits.isnan(), np.nan)))

    def train_for_epochs(self, epoch_count: int) -> None:
        """Train for exactly `epoch_count` epochs."""
        train_network(
            self._network,
            self._optimiser,
            self.train_epoch,
            compute_validation_loss=None,
            max_epochs=epoch_count,
            early_stopping_epochs=_EARLY_STOPPING_EPOCHS,
        )

    def train_with_early_stopping(self, max_epochs: int) -> int:
        """Train until the validation loss stops decreasing, and keep the best weights.

        Args:
            max_epochs: Maximum number of epochs.

        Returns:
            The best epoch. It is 0 if there are too few places to train or to validate.
        """
        if len(self._training_indices) < 2 or len(self._validation_indices) == 0:
            return 0
        state = train_network(
            self._network,
            self._optimiser,
            self.train_epoch,
            self.compute_validation_loss,
            max_epochs,
            _EARLY_STOPPING_EPOCHS,
        )
        return state.best_epoch

    def _find_places(self, zone_mask: Tensor) -> Tensor:
        return zone_mask[self._embeddings.zone_indices].nonzero()[:, 0]


@torch.no_grad()
def compute_zone_logits(
    network: DecileNetwork,
    scalers: nn.ModuleDict,
    embeddings: LocationEmbeddings,
    place_indices: Tensor | None = None,
) -> Tensor:
    """Compute the mean logit of each zone's places.

    Args:
        network: The network, which is set to evaluation mode.
        scalers: The `Scaler` of each stream.
        embeddings: The places of all zones.
        place_indices: The places to use. By default, all.

    Returns:
        Shape (zone_count, outcome_count). A zone that has none of the places is NaN.
    """
    return embeddings.compute_zone_means(network.eval(), scalers, place_indices)


def compute_balanced_weights(deciles: Tensor, place_weights: Tensor) -> Tensor:
    """Compute sampling weights under which the deciles of an outcome are equally frequent.

    Outcomes that share a network also share its batches, so their weights are averaged.

    Args:
        deciles: The labels, shape (place_count, outcome_count), with NaN for a missing one.
        place_weights: The number of locations that each place represents, shape (place_count,).

    Returns:
        Unnormalised weights, shape (place_count,).
    """
    classes = deciles.nan_to_num(0).long()  # Class 0 is a missing label, and has no weight.
    weights = torch.where(deciles.isnan(), 0, place_weights[:, None])
    class_totals = torch.zeros(11, deciles.shape[1]).scatter_add_(0, classes, weights)
    return (weights / class_totals.gather(0, classes).clamp(1)).mean(1)
