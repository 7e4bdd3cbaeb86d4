"""The experiment `height-transfer`: the paper's three ways to predict an unlabelled area."""

import numpy as np
import pandas as pd

from urbanlens.arrays import BoolArray
from urbanlens.context import StepContext
from urbanlens.errors import InputError
from urbanlens.models.height import figures
from urbanlens.models.height.experiments.methods import create_preset_settings
from urbanlens.models.height.experiments.sample import (
    MAX_TRAINING_ROWS,
    ExperimentSample,
    load_sample,
)
from urbanlens.models.height.experiments.scores import compute_score_table, split_score_table
from urbanlens.reports.page import ExperimentReport
from urbanlens.workspace.records import Snapshot

_LOCAL_LABEL_SHARE = 0.02
_DRAW_COUNT = 5
_MAX_AREA_COUNT = 8
_KEY_COLUMNS = ["area", "local data", "model", "by", "group"]


def run_experiment(step: StepContext, snapshot: Snapshot) -> ExperimentReport:
    """Predict each area with none of its labels, with 2% of them, and with its main city's.

    Args:
        step: The context of the experiment step.
        snapshot: The regions whose labels are used.

    Returns:
        The scores of both presets in each area, for each amount of local data.

    Raises:
        InputError: There are too few labels, or they are all in one area.
    """
    sample = load_sample(step, snapshot)
    areas = _select_areas(sample.rows)
    presets = create_preset_settings(step)
    rng = np.random.default_rng(0)
    scores = []
    for area, in_area in areas.items():
        local_sets = _select_local_training_sets(sample, in_area, rng)
        is_test = in_area & ~np.any([mask for _, mask in local_sets], axis=0)
        if not is_test.any():
            continue
        for local_name, is_local_training in local_sets:
            for model, settings in presets.items():
                step.report_progress(f"{area}, {local_name}")
                _, outputs = sample.fit_predict(~in_area | is_local_training, is_test, settings)
                table = compute_score_table(sample.rows[is_test], outputs["height_m"].to_numpy())
                keys = {"area": area, "local data": local_name, "model": model}
                scores.append(table.assign(**keys))

    means = pd.concat(scores).groupby(_KEY_COLUMNS, sort=False).mean().astype({"rows": int})
    overall, details = split_score_table(means.reset_index())
    return ExperimentReport(
        title="Height: transfer to another area",
        summary=f"{len(areas)} areas, in three ways",
        method=(
            "Each area is predicted from the others: with none of its own heights; with 2% of "
            f"them, as the mean of {_DRAW_COUNT} samples; and with those of its main city, which "
            "for a single town is its central quarter. All are scored on the same buildings, which "
            f"no fit has seen. A fit has up to {MAX_TRAINING_ROWS:,} rows. Errors are in metres."
        ),
        table=overall,
        extra_tables=details,
        figures={
            model: figures.plot_error_bars(model_scores, "area", "local data")
            for model, model_scores in overall.groupby("model", sort=False)
        },
    )


def _select_areas(rows: pd.DataFrame) -> dict[str, BoolArray]:
    """Return a mask for each of the largest regions, or for the towns of a single region."""
    areas = rows["region"] if rows["region"].nunique() > 1 else rows["town"]
    if areas.nunique() < 2:
        raise InputError(
            "height-transfer needs known heights in two regions, or in two municipalities."
        )
    largest = areas.value_counts().index[:_MAX_AREA_COUNT]
    return {area: np.asarray(areas == area) for area in largest}


def _select_local_training_sets(
    sample: ExperimentSample, in_area: BoolArray, rng: np.random.Generator
) -> list[tuple[str, BoolArray]]:
    """Return the name and the mask of each set of an area's rows that joins the training set."""
    local_sets = [("none", np.zeros_like(in_area))]
    draw_size = round(_LOCAL_LABEL_SHARE * in_area.sum())
    for _ in range(_DRAW_COUNT):
        is_drawn = np.zeros_like(in_area)
        is_drawn[rng.choice(np.flatnonzero(in_area), draw_size, replace=False)] = True
        local_sets.append(("2%", is_drawn))
    local_sets.append(("main city", _select_main_city(sample, in_area)))
    return local_sets


def _select_main_city(sample: ExperimentSample, in_area: BoolArray) -> BoolArray:
    """Select an area's largest town or, if it has only one, the central quarter of its rows."""
    towns = sample.rows["town"]
    if towns[in_area].nunique() > 1:
        return np.asarray(towns == towns[in_area].mode()[0])
    xy = sample.xy
    offsets = xy - np.median(xy[in_area], axis=0)
    distances_m = np.hypot(offsets[:, 0], offsets[:, 1])
    return np.asarray(in_area & (distances_m <= np.quantile(distances_m[in_area], 0.25)))
