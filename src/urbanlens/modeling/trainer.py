"""A training loop for torch modules, with early stopping and resumable checkpoints."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn


@dataclass
class TrainingState:
    """The progress of a training loop.

    Attributes:
        epoch: Number of completed epochs.
        best_epoch: The epoch with the lowest validation loss; 0 for the initial weights.
        best_loss: The validation loss at `best_epoch`.
        best_weights: The state dict at `best_epoch`, on the CPU.
    """

    epoch: int
    best_epoch: int
    best_loss: float
    best_weights: dict[str, Tensor]


def train_network(
    module: nn.Module,
    optimiser: torch.optim.Optimizer,
    train_epoch: Callable[[], None],
    compute_validation_loss: Callable[[], float] | None,
    max_epochs: int,
    early_stopping_epochs: int,
    checkpoint: Path | None = None,
) -> TrainingState:
    """Train `module` in place, and restore the weights with the lowest validation loss.

    The initial weights are kept if no epoch improves on them.

    Args:
        module: The network to train.
        optimiser: The optimiser that `train_epoch` steps.
        train_epoch: Runs one epoch of gradient descent.
        compute_validation_loss: Evaluates the current weights. If None, exactly `max_epochs` are
            run and the last weights are kept.
        max_epochs: Maximum number of epochs.
        early_stopping_epochs: Training stops after this many epochs without improvement.
        checkpoint: A file that is written after each epoch. Training resumes from it if it exists.

    Returns:
        The state after the last epoch.
    """
    if checkpoint and checkpoint.exists():
        state = _load_checkpoint(checkpoint, module, optimiser)
    else:
        loss = compute_validation_loss() if compute_validation_loss else 0
        state = TrainingState(0, 0, loss, _copy_weights(module))
    while state.epoch < min(max_epochs, state.best_epoch + early_stopping_epochs):
        state.epoch += 1
        # One seed per epoch makes a resumed fit identical to an uninterrupted one.
        torch.manual_seed(state.epoch)
        train_epoch()
        loss = compute_validation_loss() if compute_validation_loss else 0
        if compute_validation_loss is None or loss < state.best_loss:
            state = TrainingState(state.epoch, state.epoch, loss, _copy_weights(module))
        if checkpoint:
            _save_checkpoint(checkpoint, state, module, optimiser)
    module.load_state_dict(state.best_weights)
    return state


def _copy_weights(module: nn.Module) -> dict[str, Tensor]:
    return {name: tensor.detach().cpu().clone() for name, tensor in module.state_dict().items()}


def _save_checkpoint(
    path: Path, state: TrainingState, module: nn.Module, optimiser: torch.optim.Optimizer
) -> None:
    """Write atomically. Keys are `GROUP/NAME`, and the optimiser's groups are parameter indices."""
    counts = torch.tensor([state.epoch, state.best_epoch, state.best_loss], dtype=torch.float64)
    groups = {
        "now": _copy_weights(module),
        "best": state.best_weights,
        "progress": {"counts": counts},
        **optimiser.state_dict()["state"],
    }
    tensors = {
        f"{group_name}/{name}": tensor.contiguous()
        for group_name, group in groups.items()
        for name, tensor in group.items()
    }
    temporary_path = path.with_suffix(".draft")
    save_file(tensors, temporary_path)
    temporary_path.replace(path)


def _load_checkpoint(
    path: Path, module: nn.Module, optimiser: torch.optim.Optimizer
) -> TrainingState:
    groups: dict[str, dict[str, Tensor]] = {}
    for key, tensor in load_file(path).items():
        group_name, _, name = key.partition("/")
        groups.setdefault(group_name, {})[name] = tensor
    module.load_state_dict(groups["now"])
    optimiser_state = {int(name): group for name, group in groups.items() if name.isdigit()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": optimiser_state})
    # Fused optimisers require each moment to have the memory format of its parameter.
    for parameter, moments in optimiser.state.items():
        for name, moment in moments.items():
            if moment.ndim > 0:
                moments[name] = torch.empty_like(parameter).copy_(moment)
    epoch, best_epoch, best_loss = groups["progress"]["counts"].tolist()
    return TrainingState(int(epoch), int(best_epoch), best_loss, groups["best"])
