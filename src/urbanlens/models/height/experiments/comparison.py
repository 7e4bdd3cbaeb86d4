"""The experiment `height-models`: the paper's comparison of models over geographic folds."""

import numpy as np
import pandas as pd

from urbanlens.context import StepContext
from urbanlens.models.height import figures
from urbanlens.models.height.experiments import methods
from urbanlens.models.height.experiments.folds import GEOGRAPHIC_FOLD_COUNT, assign_geographic_folds
from urbanlens.models.height.experiments.methods import DEFAULT_METHOD, PAPER_METHOD
from urbanlens.models.height.experiments.sample import (
    MAX_TRAINING_ROWS,
    ExperimentSample,
    load_sample,
)
from urbanlens.models.height.experiments.scores import (
    compute_morans_i,
    compute_score_table,
    split_score_table,
)
from urbanlens.models.height.importance import get_feature_group, get_feature_scale, sum_shares_by
from urbanlens.models.height.settings import HeightSettings
from urbanlens.reports.page import ExperimentReport
from urbanlens.workspace.records import Snapshot

_DEFAULT_DRAW_COUNT = 4
_FOOTPRINT_METHOD = "XGBoost, on the footprint alone"
_BASELINES = {
    "median": methods.predict_median,
    "linear": methods.predict_linear,
    "random forest": methods.predict_random_forest,
}

_Importances = list[tuple[str, dict[str, float]]]
"""The name of the method and the features' shares of gain, for each fit."""


def run_experiment(step: StepContext, snapshot: Snapshot) -> ExperimentReport:
    """Cross-validate three baselines and three variants of XGBoost.

    Args:
        step: The context of the experiment step.
        snapshot: The regions whose labels are used.

    Returns:
        The scores, the feature importances and the spatial autocorrelation of the residuals.

    Raises:
        InputError: There are too few labels.
    """
    sample = load_sample(step, snapshot)
    rows = sample.rows
    presets = methods.create_preset_settings(step)
    presets[_FOOTPRINT_METHOD] = presets[PAPER_METHOD]
    draw_count = presets[PAPER_METHOD].search or _DEFAULT_DRAW_COUNT
    presets = {
        name: settings.model_copy(update={"search": draw_count})
        for name, settings in presets.items()
    }
    estimates, importances = _predict_out_of_fold(step, sample, presets)

    scores = pd.concat(
        compute_score_table(rows, estimates[name].to_numpy()).assign(model=name)
        for name in estimates
    )
    overall, details = split_score_table(scores.set_index("model").reset_index())
    details |= _summarise_importances(importances)
    details["Moran's I of the residuals"] = _compute_autocorrelations(
        sample, estimates[list(presets)]
    )
    return ExperimentReport(
        title="Height: models over geographic folds",
        summary=f"{len(estimates.columns)} models, on {len(rows):,} buildings",
        method=(
            f"There are {GEOGRAPHIC_FOLD_COUNT} folds, from west to east: of whole towns if there "
            f"are enough, and else strips of each. A fit has up to {MAX_TRAINING_ROWS:,} rows. "
            f"XGBoost has {draw_count} seeded draws of seven parameters within each fold. Errors "
            "are in metres, and a town's size is its number of buildings. Moran's I is over the "
            "eight nearest buildings."
        ),
        table=overall,
        extra_tables=details,
        figures={
            "Estimates against heights": figures.plot_joint_distribution(
                rows["truth"], estimates[[PAPER_METHOD, DEFAULT_METHOD]]
            ),
            "Error by height band": figures.plot_error_bars(
                details["By height band"], "height band", "model"
            ),
            "Error by town size": figures.plot_error_bars(
                details["By town size"], "town size", "model"
            ),
        },
    )


def _predict_out_of_fold(
    step: StepContext, sample: ExperimentSample, presets: dict[str, HeightSettings]
) -> tuple[pd.DataFrame, _Importances]:
    """Return a column of estimates for each method, and the importances of the full models."""
    folds = assign_geographic_folds(sample)
    estimates = pd.DataFrame(np.nan, sample.rows.index, [*_BASELINES, *presets])
    importances = []
    for fold in np.unique(folds):
        is_test = folds == fold
        for name, predict in _BASELINES.items():
            estimates.loc[is_test, name] = predict(sample, ~is_test, is_test)
        for name, settings in presets.items():
            step.report_progress(f"fold {fold + 1}, {name}")
            if name == _FOOTPRINT_METHOD:
                _, outputs = sample.drop_context_features().fit_predict(~is_test, is_test, settings)
            else:
                fitted, outputs = sample.fit_predict(~is_test, is_test, settings)
                importances.append((name, fitted.get_importance()))
            estimates.loc[is_test, name] = outputs["height_m"]
    return estimates, importances


def _summarise_importances(importances: _Importances) -> dict[str, pd.DataFrame]:
    """Average each method's shares of gain over the folds, by feature group and by scale."""
    method_names = [name for name, _ in importances]
    tables = {}
    for title, get_category in [("feature group", get_feature_group), ("scale", get_feature_scale)]:
        totals = [sum_shares_by(get_category, shares) for _, shares in importances]
        means = pd.DataFrame(totals, index=method_names).fillna(0).groupby(level=0).mean().T
        tables[f"Importance by {title}"] = means.rename_axis(title).reset_index()
    return tables


def _compute_autocorrelations(sample: ExperimentSample, estimates: pd.DataFrame) -> pd.DataFrame:
    """Return Moran's I of the residuals, with a row for each region and a column per method."""
    residuals = estimates.sub(sample.rows["truth"], axis=0)
    xy = sample.xy
    records = []
    for region, indices in sample.rows.groupby("region").indices.items():
        statistics = {
            name: compute_morans_i(xy[indices], residuals[name].to_numpy()[indices])
            for name in residuals
        }
        records.append({"region": region, **statistics})
    return pd.DataFrame(records)
