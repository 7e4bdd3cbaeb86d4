"""Cross-validation and transfer of the wellbeing model, on tables in memory."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from urbanlens.arrays import IntArray
from urbanlens.errors import InputError
from urbanlens.evaluation.splits import select_validation_rows
from urbanlens.modeling.inputs import ModelInputs
from urbanlens.modeling.protocols import TooFewLabelsError
from urbanlens.models.wellbeing.estimator import DecileEstimator
from urbanlens.models.wellbeing.scores import compute_decile_scores
from urbanlens.models.wellbeing.settings import WellbeingSettings

FOLD_COUNT = 5
FINE_TUNING_SHARES = (0.01, 0.05, 0.1, 0.2)

FitFunction = Callable[[pd.DataFrame, ModelInputs], DecileEstimator]


def assign_zone_folds(rows: pd.DataFrame) -> IntArray:
    """Assign zones to folds of equal size, in the order of the hashes of their ids.

    Args:
        rows: The zones, with the column `zone_id`.

    Returns:
        The fold index of each zone, in [0, FOLD_COUNT).
    """
    ranks = pd.Series(_hash_zone_ids(rows)).rank(method="first")
    return np.asarray(ranks % FOLD_COUNT, int)


def cross_validate(
    rows: pd.DataFrame, inputs: ModelInputs, fit: FitFunction, folds: IntArray
) -> pd.DataFrame:
    """Predict each fold with a model that is fitted on the other folds.

    Args:
        rows: The labelled zones.
        inputs: The embeddings of their places.
        fit: Fits a model on the rows and inputs of the training folds.
        folds: The fold index of each zone.

    Returns:
        The out-of-fold outputs of `DecileEstimator.predict`, ordered by fold.
    """
    outputs = []
    for fold in np.unique(folds):
        is_test = folds == fold
        fitted = fit(rows[~is_test], inputs.select_rows(~is_test))
        outputs.append(fitted.predict(rows[is_test], inputs.select_rows(is_test)))
    return pd.concat(outputs)


def compute_score_table(outputs: pd.DataFrame) -> pd.DataFrame:
    """Score the zones that have both a predicted and an observed decile.

    Args:
        outputs: The outputs of `DecileEstimator.predict`.

    Returns:
        One row of the paper's Table 1 per outcome: `outcome`, `constant_mae`, the metrics of
        `compute_decile_scores`, and the number of `zones`.
    """
    scorable = outputs.dropna(subset=["decile", "decile_observed"])
    records = []
    for outcome, zones in scorable.groupby("outcome", sort=False):
        y_true = zones["decile_observed"].to_numpy(float)
        y_pred = zones["decile"].to_numpy(float)
        scores = compute_decile_scores(y_true, y_pred, zones["score"].to_numpy(float))
        constant_mae = np.abs(y_true - np.median(y_true)).mean()
        records.append(
            {"outcome": outcome, "constant_mae": constant_mae, **scores, "zones": len(zones)}
        )
    return pd.DataFrame(records)


def create_fit_function(settings: WellbeingSettings) -> FitFunction:
    """Return a function that trains from scratch, and raises `InputError` on too few labels."""

    def fit_from_scratch(rows: pd.DataFrame, inputs: ModelInputs) -> DecileEstimator:
        try:
            return _fit_fold(rows, replace(inputs, base=None), settings)
        except TooFewLabelsError as error:
            raise InputError(str(error)) from error

    return fit_from_scratch


def run_transfers(
    rows: pd.DataFrame, inputs: ModelInputs, settings: WellbeingSettings, base_directory: Path
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Predict a region with another region's model, with increasing amounts of local data.

    Args:
        rows: The labelled zones of the region.
        inputs: The embeddings of their places.
        settings: The model's settings.
        base_directory: The directory of the stored model to transfer.

    Yields:
        The name of a variant and its outputs: untuned, fine-tuned on each of `FINE_TUNING_SHARES`
        of the places, and trained from scratch. All use the same folds. A fold whose sample has
        too few zones is predicted by the untuned model.
    """
    assert inputs.places is not None
    base = DecileEstimator.load(base_directory)
    folds = assign_zone_folds(rows)

    def fine_tune(
        training_rows: pd.DataFrame, training_inputs: ModelInputs, sample_size: float
    ) -> DecileEstimator:
        assert training_inputs.places is not None
        ranks = np.random.default_rng(len(training_rows)).permutation(len(training_inputs.places))
        sample = training_inputs.select_places(ranks < sample_size)
        try:
            return _fit_fold(training_rows, replace(sample, base=base_directory), settings)
        except TooFewLabelsError:
            return base

    yield "untuned", base.predict(rows, inputs)
    for share in FINE_TUNING_SHARES:
        fit = partial(fine_tune, sample_size=share * len(inputs.places))
        yield f"tuned on {share:.0%}", cross_validate(rows, inputs, fit, folds)
    yield "from scratch", cross_validate(rows, inputs, create_fit_function(settings), folds)


def _fit_fold(
    rows: pd.DataFrame, inputs: ModelInputs, settings: WellbeingSettings
) -> DecileEstimator:
    """Fit with validation zones that are sampled individually, as the test zones are."""
    is_validation = select_validation_rows(rows.assign(block=_hash_zone_ids(rows)))
    return DecileEstimator.fit(rows.assign(is_validation=is_validation), inputs, settings)


def _hash_zone_ids(rows: pd.DataFrame) -> list[int]:
    return [zlib.crc32(zone_id.encode()) for zone_id in rows["zone_id"]]
