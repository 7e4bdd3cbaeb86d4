"""Fit a model on each planned split, collect its out-of-fold estimates, and refit on all labels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic import BaseModel

from urbanlens.arrays import BoolArray
from urbanlens.evaluation.locations import measure_label_distances
from urbanlens.evaluation.planning import Split, SplitPlan, plan_splits
from urbanlens.evaluation.splits import select_validation_rows, subsample_rows
from urbanlens.evaluation.verdict import Scenario
from urbanlens.modeling.inputs import ModelInputs
from urbanlens.modeling.protocols import AnyModel, FittedModel, TooFewLabelsError

_UNSCORED_REGION_ROWS = 5000  # The rows to fit for each region that a split does not score.
_MAX_SUBSET_ROWS = 1000  # The rows of a fold that are scored with each subset of the inputs.
_MAX_BASE_OVERLAP = 0.2
_LOCATION_COLUMNS = [
    "region",
    "position",
    "fold",
    "is_sampled",
    "id_hash",
    "longitude",
    "latitude",
    "overlap_radius_m",
]
_MAX_CONCURRENT_ROWS = 30_000  # A larger fit uses all cores, and needs much memory.


@dataclass(frozen=True)
class TrainingSet:
    """A model's rows in all regions.

    Attributes:
        labelled: The rows with a label for any target. `is_sampled` marks those that are fitted,
            and `seen_by_base` those that `inputs.base` may have been fitted on.
        unlabelled: The other rows that get an estimate, or a sample of each region's.
        label_counts: The number of labels, with a row for every region and a column per target.
        inputs: The features of the sampled rows.
    """

    labelled: pd.DataFrame
    unlabelled: pd.DataFrame
    label_counts: pd.DataFrame
    inputs: ModelInputs


class CrossValidatedFit(NamedTuple):
    """The model to serve, with the estimates that score it.

    Attributes:
        fitted: The model, fitted on all sampled rows.
        out_of_fold: The folds' outputs, with `region`, the id column, `block`, `split`,
            `scenario`, `subset` (empty for all inputs) and `distance_m` to the nearest label that
            the fit could use.
    """

    fitted: FittedModel
    out_of_fold: pd.DataFrame


class _SplitResult(NamedTuple):
    split: Split
    metadata: BaseModel | None
    estimates: list[pd.DataFrame]


def fit_with_cross_validation(
    model: AnyModel,
    dataset: TrainingSet,
    report_progress: Callable[[str], None] = lambda message: None,
) -> CrossValidatedFit:
    """Run every planned split, and then fit the model to serve with the settings that they chose.

    Args:
        model: The model to fit.
        dataset: Its rows and features.
        report_progress: Receives a short description of each fit when it starts.

    Returns:
        The model fitted on all sampled rows, and the out-of-fold estimates.

    Raises:
        TooFewLabelsError: No block fold could be fitted, or no row could be scored.
    """
    if dataset.labelled.empty:
        raise TooFewLabelsError("Too few labelled rows to fit a model: there are none.")
    locations = dataset.labelled[_LOCATION_COLUMNS]
    has_gaps = model.unit == "buildings"
    plan = plan_splits(locations, dataset.unlabelled, dataset.label_counts, gaps=has_gaps)
    runner = _SplitRunner(model, dataset, plan)

    def run_split(index: int) -> _SplitResult | TooFewLabelsError:
        report_progress(f"fold {index + 1} of {len(plan.splits)}")
        return runner.run_split(plan.splits[index], seed=index)

    indices = range(len(plan.splits))
    if model.is_thread_safe and len(indices) > 1 and len(runner.rows) <= _MAX_CONCURRENT_ROWS:
        from urbanlens.modeling.boosting import map_fits

        results = map_fits(run_split, indices)
    else:
        results = list(map(run_split, indices))
    fits = [result for result in results if isinstance(result, _SplitResult)]
    fold_metadata = [fit.metadata for fit in fits if Scenario.BLOCKS in fit.split.scored]
    if not fold_metadata:
        raise next(result for result in results if isinstance(result, TooFewLabelsError))
    estimates = [part.assign(split=fit.split.name) for fit in fits for part in fit.estimates]

    report_progress("all labels")
    out_of_fold = pd.concat(estimates, ignore_index=True) if estimates else pd.DataFrame()
    if out_of_fold.empty:
        raise TooFewLabelsError("Too few labelled rows to test on: every fold is empty.")
    rows = runner.rows.assign(is_validation=False)
    fitted, out_of_fold = model.refit(rows, dataset.inputs, fold_metadata, out_of_fold)
    return CrossValidatedFit(fitted, out_of_fold)


def remove_labels(model: AnyModel, rows: pd.DataFrame) -> pd.DataFrame:
    """Blank the labels of rows before they are predicted for a score.

    Args:
        model: The model whose `label_columns` are blanked.
        rows: The rows to predict.

    Returns:
        A copy of `rows` with NaN in those columns.
    """
    return rows.assign(**dict.fromkeys(model.label_columns, np.nan))


class _SplitRunner:
    """Fits and predicts the splits of a plan. Several threads may share one runner."""

    def __init__(self, model: AnyModel, dataset: TrainingSet, plan: SplitPlan) -> None:
        self._model = model
        self._labelled = dataset.labelled[_LOCATION_COLUMNS]
        self._is_sampled = dataset.labelled["is_sampled"].to_numpy()
        rows = dataset.labelled[self._is_sampled]
        self.rows = rows.assign(
            stripe_width_m=rows["region"].map(plan.stripe_widths_m).astype(float),
            region_row_count=rows.groupby("region")["region"].transform("size"),
        )
        # Rows that the base model was fitted on would leak into the scores. If they are few, they
        # are not scored. If they are many, the folds start from random weights.
        self._inputs = dataset.inputs
        self._is_scorable = ~rows["seen_by_base"].to_numpy()
        if rows.groupby("region")["seen_by_base"].mean().max() > _MAX_BASE_OVERLAP:
            self._inputs = replace(dataset.inputs, base=None)
            self._is_scorable = np.ones(len(rows), bool)

    def run_split(self, split: Split, seed: int) -> _SplitResult | TooFewLabelsError:
        """Fit and predict one split. An error is returned, so that the other splits still run."""
        try:
            fitted = self._fit_split(split, seed)
        except TooFewLabelsError as error:
            return error
        return _SplitResult(split, fitted.metadata, list(self._predict_split(fitted, split)))

    def _fit_split(self, split: Split, seed: int) -> FittedModel:
        rows = self.rows[~split.hidden[self._is_sampled]]
        if Scenario.TRANSFER not in split.scored:
            is_scored = np.any(list(split.scored.values()), axis=0)
            unscored = rows[~rows["region"].isin(self._labelled["region"][is_scored].unique())]
            kept = subsample_rows(unscored, _UNSCORED_REGION_ROWS * unscored["region"].nunique())
            rows = rows.drop(unscored.index.difference(kept.index))
        inputs = self._inputs.select_rows(self.rows.index.isin(rows.index))
        inputs = inputs.hide_labels(self._labelled[split.hidden])
        if inputs.checkpoint:
            checkpoint = inputs.checkpoint.with_stem(f"{inputs.checkpoint.stem}-{split.name}")
            inputs = replace(inputs, checkpoint=checkpoint)
        rows = rows.assign(is_validation=select_validation_rows(rows, seed))
        return self._model.fit(rows, inputs)

    def _predict_split(self, fitted: FittedModel, split: Split) -> Iterator[pd.DataFrame]:
        inputs = self._inputs.hide_labels(self._labelled[split.hidden])
        visible = self._labelled[~split.hidden]
        for scenario, scored in split.scored.items():
            selected = scored[self._is_sampled] & self._is_scorable
            if not selected.any() or (scenario is Scenario.ISOLATED and not inputs.neighbours):
                continue
            if scenario is Scenario.ISOLATED:
                isolated_inputs = inputs.hide_labels(self._labelled)
                yield self._predict(fitted, scenario, selected, isolated_inputs, visible[:0])
            else:
                yield self._predict(fitted, scenario, selected, inputs, visible)
            if scenario is Scenario.BLOCKS:
                yield from self._predict_subsets(fitted, selected, inputs)

    def _predict(
        self,
        fitted: FittedModel,
        scenario: Scenario,
        selected: BoolArray,
        inputs: ModelInputs,
        visible: pd.DataFrame,
    ) -> pd.DataFrame:
        rows = self.rows[selected]
        outputs = fitted.predict(remove_labels(self._model, rows), inputs.select_rows(selected))
        distances_m = measure_label_distances(rows, visible)
        return self._add_key_columns(outputs, rows, scenario, distance_m=distances_m)

    def _predict_subsets(
        self, fitted: FittedModel, selected: BoolArray, inputs: ModelInputs
    ) -> Iterator[pd.DataFrame]:
        rows = subsample_rows(self.rows[selected], _MAX_SUBSET_ROWS)
        inputs = inputs.select_rows(self.rows.index.isin(rows.index))
        for subset, outputs in fitted.predict_subsets(remove_labels(self._model, rows), inputs):
            yield self._add_key_columns(outputs, rows, Scenario.BLOCKS, subset)

    def _add_key_columns(
        self,
        outputs: pd.DataFrame,
        rows: pd.DataFrame,
        scenario: Scenario,
        subset: str = "",
        **extra_columns: object,
    ) -> pd.DataFrame:
        keys = rows[["region", self._model.id_column, "block"]]
        keys = keys.assign(scenario=scenario, subset=subset, **extra_columns)
        return outputs.join(keys.astype({"scenario": str}))
