"""The ablation of the energy model's sources, on tables in memory."""

from collections.abc import Callable
from itertools import combinations

import pandas as pd

from urbanlens.errors import InputError
from urbanlens.evaluation.cross_validation import remove_labels
from urbanlens.evaluation.metrics import MACRO_F1
from urbanlens.evaluation.splits import select_validation_rows
from urbanlens.evaluation.verdict import MIN_ROWS
from urbanlens.modeling.inputs import ModelInputs
from urbanlens.modeling.protocols import TooFewLabelsError
from urbanlens.models.energy.metadata import ClassifierKind
from urbanlens.models.energy.model import EnergyModel
from urbanlens.models.energy.scores import compute_classification_scores
from urbanlens.models.energy.settings import EnergySettings
from urbanlens.models.energy.streams import StreamLayout, has_values

_SCORE_NAMES = ["macro_precision", "macro_recall", "macro_f1", "f1_high", "f1_low"]


def run_ablation(
    rows: pd.DataFrame,
    inputs: ModelInputs,
    settings: EnergySettings,
    report_progress: Callable[[str], None],
) -> pd.DataFrame:
    """Score a constant baseline and a model for each combination of sources.

    As in the paper, a test building must have every source. The test rows are those of fold 0.

    Args:
        rows: All labelled buildings.
        inputs: Their features.
        settings: The model's settings. Each variant overrides `sources` and `estimator`.
        report_progress: Called with the sources of each variant before it is fitted.

    Returns:
        One row per model, with `sources`, `model`, the scores and `test_rows`.

    Raises:
        InputError: If there are too few training or test buildings.
    """
    is_training = (rows["fold"] != 0).to_numpy()
    layout = StreamLayout.from_inputs(inputs, list(settings.sources), is_training)
    is_test = ~is_training
    for source in layout.sources:
        is_test &= has_values(inputs.tables[source])
    if is_test.sum() < MIN_ROWS:
        raise InputError(
            f"Only {is_test.sum()} labelled buildings of the held-out blocks have every source, "
            f"where {MIN_ROWS} are needed. Remove the scarcest from sources under [models.energy]."
        )
    labels = EnergyModel(settings).get_labels(rows)
    constants = labels.groupby(rows["region"]).transform(MACRO_F1.find_best_constant)
    training_rows = rows[is_training]
    training_rows = training_rows.assign(is_validation=select_validation_rows(training_rows))

    def score_variant(name: str, kind: str, y_pred: pd.Series) -> dict[str, object]:
        scores = compute_classification_scores(labels[is_test].to_numpy(), y_pred.to_numpy())
        reported = {score_name: scores[score_name] for score_name in _SCORE_NAMES}
        return {"sources": name, "model": kind, **reported, "test_rows": len(y_pred)}

    records = [score_variant("none", "constant", constants[is_test])]
    for sources, kind in _list_variants(list(layout.images), list(layout.tables)):
        name = " + ".join(sources)
        report_progress(name)
        model = EnergyModel(settings.model_copy(update={"sources": sources, "estimator": kind}))
        try:
            fitted = model.fit(training_rows, inputs.select_rows(is_training))
        except TooFewLabelsError as error:
            raise InputError(str(error)) from error
        outputs = fitted.predict(remove_labels(model, rows[is_test]), inputs.select_rows(is_test))
        records.append(score_variant(name, kind, model.get_estimates(outputs)))
    return pd.DataFrame(records)


def _list_variants(
    image_sources: list[str], table_sources: list[str]
) -> list[tuple[list[str], ClassifierKind]]:
    """List networks for each source, each set of images, the tables and all sources; then trees."""
    all_sources = image_sources + table_sources
    source_sets: list[tuple[str, ...]] = [(source,) for source in all_sources]
    for size in range(2, len(image_sources) + 1):
        source_sets.extend(combinations(image_sources, size))
    source_sets += [tuple(table_sources), tuple(all_sources)]
    variants: list[tuple[list[str], ClassifierKind]] = [
        (list(sources), "network") for sources in dict.fromkeys(source_sets) if sources
    ]
    if table_sources:
        variants.append((table_sources, "trees"))
    return variants
