"""The stored description of a fitted energy classifier."""

from __future__ import annotations

from statistics import fmean, median
from typing import Literal

from pydantic import BaseModel

from urbanlens.models.energy.calibration import Calibration
from urbanlens.models.energy.streams import StreamLayout

ClassifierKind = Literal["network", "trees"]


class EnergyModelMetadata(BaseModel):
    """The contents of `card.json`: a fitted classifier without its weights.

    Attributes:
        kind: The type of the classifier.
        layout: The sources and columns that it reads.
        calibration: The calibration for all available sources.
        subset_calibrations: The calibration for each subset of sources that the photo route offers.
        validation_f1: Macro F1 on the validation rows.
        round_count: Number of trees or of epochs.
        words: A short description of the fit, such as "120 trees".
        alternative: The classifier of the other kind, if it was fitted and not selected.
    """

    kind: ClassifierKind
    layout: StreamLayout
    calibration: Calibration
    subset_calibrations: dict[str, Calibration] = {}
    validation_f1: float
    round_count: int = 0
    words: str
    alternative: EnergyModelMetadata | None = None


def combine_fold_metadata(fold_metadata: list[EnergyModelMetadata]) -> EnergyModelMetadata:
    """Derive the metadata of the final fit from the fits of cross-validation.

    Args:
        fold_metadata: The metadata of each fold.

    Returns:
        The average for the kind that the majority of folds selected. The average for the other
        kind is its `alternative`.
    """
    kinds = [fold.kind for fold in fold_metadata]
    majority_kind = max(kinds, key=kinds.count)
    fits = fold_metadata + [fold.alternative for fold in fold_metadata if fold.alternative]
    combined = _average_metadata([fit for fit in fits if fit.kind == majority_kind])
    alternatives = [fit for fit in fits if fit.kind != majority_kind]
    if alternatives:
        combined.alternative = _average_metadata(alternatives)
    return combined


def _average_metadata(fits: list[EnergyModelMetadata]) -> EnergyModelMetadata:
    by_subset: dict[str, list[Calibration]] = {}
    for fit in fits:
        for subset, calibration in fit.subset_calibrations.items():
            by_subset.setdefault(subset, []).append(calibration)
    return EnergyModelMetadata(
        kind=fits[0].kind,
        layout=max((fit.layout for fit in fits), key=lambda layout: len(layout.sources)),
        calibration=Calibration.average([fit.calibration for fit in fits]),
        subset_calibrations={
            subset: Calibration.average(calibrations) for subset, calibrations in by_subset.items()
        },
        validation_f1=fmean(fit.validation_f1 for fit in fits),
        round_count=round(median(fit.round_count for fit in fits)),
        words="",
    )
