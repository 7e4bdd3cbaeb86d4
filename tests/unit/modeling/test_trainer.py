import pytest
import torch
from torch import nn

from urbanlens.modeling.trainer import train_network


def train_counter(losses, max_epochs):
    """Train a module whose weight counts the epochs, with `losses[epoch]` as validation loss."""
    module = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(module.weight)

    @torch.no_grad()
    def train_epoch():
        module.weight += 1

    def compute_loss():
        return losses[int(module.weight.item())]

    optimiser = torch.optim.SGD(module.parameters())
    loss_function = compute_loss if losses else None
    state = train_network(module, optimiser, train_epoch, loss_function, max_epochs, 2)
    return state.epoch, module.weight.item()


@pytest.mark.parametrize(
    ("losses", "expected_epoch_count", "expected_weight"),
    [([5, 4, 3, 4, 3, 0], 4, 2), ([1, 2, 3, 0], 2, 0)],
)
def test_train_network_without_improvement_stops_and_restores_best_weights(
    losses, expected_epoch_count, expected_weight
):
    assert train_counter(losses, max_epochs=10) == (expected_epoch_count, expected_weight)


def test_train_network_without_validation_runs_every_epoch():
    assert train_counter(None, max_epochs=5) == (5, 5)
