"""The experiment `height-sensitivity`: the paper's method on subsets of the training rows."""

import numpy as np
import pandas as pd

from urbanlens.arrays import BoolArray
from urbanlens.context import StepContext
from urbanlens.modeling.protocols import TooFewLabelsError
from urbanlens.models.height import figures
from urbanlens.models.height.experiments.folds import assign_geographic_folds
from urbanlens.models.height.experiments.methods import PAPER_METHOD, create_preset_settings
from urbanlens.models.height.experiments.sample import load_sample
from urbanlens.models.height.experiments.scores import compute_score_table, split_score_table
from urbanlens.models.height.labels import assign_height_band
from urbanlens.reports.page import ExperimentReport
from urbanlens.workspace.records import Snapshot

_HEIGHT_LIMITS_M = (40, 30, 20)


def run_experiment(step: StepContext, snapshot: Snapshot) -> ExperimentReport:
    """Cross-validate the paper's method once for each subset of the training rows.

    Args:
        step: The context of the experiment step.
        snapshot: The regions whose labels are used.

    Returns:
        The scores of each subset that is large enough to fit in every fold.

    Raises:
        InputError: There are too few labels.
    """
    sample = load_sample(step, snapshot)
    settings = create_preset_settings(step)[PAPER_METHOD]
    folds = assign_geographic_folds(sample)
    scores = []
    for subset_name, in_subset in _select_training_subsets(sample.rows).items():
        step.report_progress(subset_name)
        estimates = np.empty(len(sample.rows))
        try:
            for fold in np.unique(folds):
                is_test = folds == fold
                _, outputs = sample.fit_predict(in_subset & ~is_test, is_test, settings)
                estimates[is_test] = outputs["height_m"]
        except TooFewLabelsError:
            continue
        scores.append(compute_score_table(sample.rows, estimates).assign(training=subset_name))

    overall, details = split_score_table(pd.concat(scores).set_index("training").reset_index())
    band_figure = figures.plot_error_bars(details["By height band"], "height band", "training")
    return ExperimentReport(
        title="Height: sensitivity to the training rows",
        summary=f"{len(scores)} choices of training rows",
        method=(
            "The paper's method over the folds of height-models, scored on all buildings. "
            "Balancing thins the common bands of height. Small towns are those up to the median "
            "size. A choice that leaves a fold too few rows is left out. Errors are in metres."
        ),
        table=overall,
        extra_tables=details,
        figures={"Error by height band": band_figure},
    )


def _select_training_subsets(rows: pd.DataFrame) -> dict[str, BoolArray]:
    subsets = {"all": np.ones(len(rows), bool), "balanced heights": _balance_height_bands(rows)}
    town_sizes = rows.groupby("town")["town_size"].first()
    if len(town_sizes) > 1:
        subsets["small towns only"] = np.asarray(rows["town_size"] <= town_sizes.median())
    for limit_m in _HEIGHT_LIMITS_M:
        subsets[f"up to {limit_m} m"] = np.asarray(rows["truth"] <= limit_m)
    return subsets


def _balance_height_bands(rows: pd.DataFrame) -> BoolArray:
    """Undersample each height band to the median row count of the non-empty bands."""
    bands = assign_height_band(rows["truth"]).sample(frac=1, random_state=0)
    band_counts = bands.value_counts()
    max_rows = band_counts[band_counts > 0].median()
    is_kept = bands.groupby(bands, observed=True).cumcount() < max_rows
    return np.asarray(is_kept.reindex(rows.index))
