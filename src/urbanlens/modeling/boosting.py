"""Train, explain and store XGBoost models."""

import json
import os
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import xgboost as xgb

from urbanlens.arrays import FloatArray
from urbanlens.config import Device
from urbanlens.errors import InputError
from urbanlens.modeling.thread_pool import map_on_cores

_EARLY_STOPPING_ROUNDS = 30

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")


def train_booster(
    parameters: dict[str, Any],
    training_set: xgb.DMatrix,
    validation_set: xgb.DMatrix | None,
    max_trees: int,
    device: Device,
    **options: Any,
) -> tuple[xgb.Booster, str]:
    """Add trees until the validation error stops decreasing.

    Args:
        parameters: XGBoost's booster parameters.
        training_set: The rows to fit.
        validation_set: The rows for early stopping. If None, exactly `max_trees` are added.
        max_trees: Maximum number of boosting rounds.
        device: The model's `device` setting.
        **options: Further keyword arguments of `xgboost.train`.

    Returns:
        The booster, set to predict on the CPU, and the name of the device that trained it.

    Raises:
        InputError: If `device` is "cuda" and there is no GPU.
    """
    device_name = _select_device(device)
    if validation_set is not None:
        early_stopping = xgb.callback.EarlyStopping(rounds=_EARLY_STOPPING_ROUNDS, save_best=True)
        options |= {"evals": [(validation_set, "validation")], "callbacks": [early_stopping]}
    booster = xgb.train(
        parameters | {"device": device_name}, training_set, max_trees, verbose_eval=False, **options
    )
    # Predictions must be identical on every machine.
    booster.set_param({"device": "cpu"})
    return booster, device_name


def map_fits(fit: Callable[[_Job], _Result], jobs: Sequence[_Job]) -> list[_Result]:
    """Run XGBoost fits concurrently on one core each, or sequentially if there is a GPU.

    On small data, one core per fit is faster than all cores on each fit in turn.

    Args:
        fit: A thread-safe function that trains boosters.
        jobs: The arguments of `fit`.

    Returns:
        The results, in the order of `jobs`.
    """
    if has_gpu():
        return [fit(job) for job in jobs]
    core_count = min(os.cpu_count() or 1, len(jobs))
    return map_on_cores(fit, jobs, core_count, _set_thread_count)


def compute_gain_shares(booster: xgb.Booster, feature_names: Sequence[str]) -> dict[str, float]:
    """Compute each feature's share of the total gain of the booster's splits.

    Args:
        booster: A booster that was trained without feature names.
        feature_names: The name of each input column.

    Returns:
        The share of each feature that is used in a split. The shares add up to 1.
    """
    gains = {}
    for key, gain in booster.get_score(importance_type="total_gain").items():
        column_index = int(key.removeprefix("f"))
        gains[feature_names[column_index]] = float(np.sum(gain))
    total_gain = sum(gains.values())
    return {name: gain / total_gain for name, gain in gains.items()}


def compute_contributions(booster: xgb.Booster, features: FloatArray) -> FloatArray:
    """Compute the Shapley value of each feature for each row.

    Args:
        booster: The model to explain.
        features: Shape (row_count, feature_count).

    Returns:
        Contributions to the margin, without the bias term, in the shape of `features`.
    """
    return np.asarray(booster.predict(xgb.DMatrix(features), pred_contribs=True)[:, :-1])


def save_booster(booster: xgb.Booster, directory: Path, name: str = "trees") -> None:
    """Write a booster in XGBoost's binary JSON format.

    Args:
        booster: The model to write.
        directory: An existing directory.
        name: The file name, without `.ubj`.
    """
    (directory / f"{name}.ubj").write_bytes(booster.save_raw("ubj"))


def load_booster(directory: Path, name: str = "trees") -> xgb.Booster:
    """Read a booster that `save_booster` wrote.

    Args:
        directory: The directory of the file.
        name: The file name, without `.ubj`.
    """
    return xgb.Booster(model_file=bytearray((directory / f"{name}.ubj").read_bytes()))


@cache
def has_gpu() -> bool:
    """Return whether XGBoost can train on a GPU.

    XGBoost has no query for this, but it falls back to the CPU if "cuda" is unavailable. So one
    tree is trained, and the device is read from its configuration.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            probe = xgb.train({"device": "cuda"}, xgb.DMatrix(np.zeros((1, 1)), [0]), 1)
    except xgb.core.XGBoostError:
        return False
    return bool(json.loads(probe.save_config())["learner"]["generic_param"]["device"] != "cpu")


def _select_device(device: Device) -> str:
    if device != "cpu" and has_gpu():
        return "cuda"
    if device == "cuda":
        raise InputError('A model has device = "cuda", but XGBoost finds no GPU. Use "auto".')
    return "cpu"


def _set_thread_count(thread_count: int) -> None:
    xgb.set_config(nthread=thread_count)
