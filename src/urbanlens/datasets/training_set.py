"""Load a model's rows and inputs for cross-validation."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from urbanlens.datasets.dataset import Dataset
from urbanlens.evaluation.cross_validation import TrainingSet
from urbanlens.evaluation.locations import compute_points, find_overlapping_rows
from urbanlens.evaluation.splits import subsample_rows
from urbanlens.workspace.prediction_index import hash_ids

_SEEN_POINTS_FILE = "seen_points.npy"


def load_training_set(dataset: Dataset) -> TrainingSet:
    """Select a dataset's labelled rows, and retrieve the inputs of those that are to be fitted."""
    settings = dataset.model.settings
    labelled = dataset.select_labelled_rows()
    sampled = subsample_rows(labelled, getattr(settings, "max_rows", len(labelled)))
    base = None
    if settings.base:
        base = dataset.workspace.get_verified_directory("models", settings.base.model)
    labelled = labelled.assign(
        id_hash=hash_ids(labelled[dataset.model.id_column]),
        is_sampled=labelled.index.isin(sampled.index),
        seen_by_base=_find_rows_seen_by(base, labelled),
    )
    inputs = replace(dataset.retrieve_inputs(sampled), base=base)
    label_counts = dataset.has_label.groupby(dataset.rows["region"]).sum()
    return TrainingSet(labelled, dataset.sample_unlabelled_rows(), label_counts, inputs)


def save_seen_points(training_set: TrainingSet, model_directory: Path) -> None:
    """Store the label locations of a model and its base, for models that are fine-tuned from it.

    Nothing is stored if the base has no stored locations, since they are then unknown.

    Args:
        training_set: The data that the model was fitted on.
        model_directory: The directory of the `models` artifact.
    """
    points = [compute_points(training_set.labelled)]
    if base := training_set.inputs.base:
        if not (base / _SEEN_POINTS_FILE).exists():
            return
        points.append(np.load(base / _SEEN_POINTS_FILE))
    np.save(model_directory / _SEEN_POINTS_FILE, np.unique(np.vstack(points), axis=0))


def _find_rows_seen_by(base: Path | None, rows: pd.DataFrame) -> np.ndarray:
    """Mark the rows that overlap the base's labels; all rows if it stored no label locations."""
    if base is None or not (base / _SEEN_POINTS_FILE).exists():
        return np.full(len(rows), base is not None)
    return find_overlapping_rows(rows, np.load(base / _SEEN_POINTS_FILE))
