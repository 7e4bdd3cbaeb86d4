"""Conformal prediction intervals, calibrated for each region on its out-of-fold errors."""

from typing import Self

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.optimize import lsq_linear

from urbanlens.arrays import BoolArray, FloatArray, IntArray
from urbanlens.evaluation.verdict import Scenario

_COVERAGE = 0.9
_MAX_LABEL_DISTANCE_M = 1500  # Beyond this, known heights carry no information about a building.
_MIN_CALIBRATION_ROWS = 20  # Fewer rows cannot resolve a 5% quantile.
_ROWS_PER_BAND = 400
_MAX_BAND_COUNT = 8
_MIN_DISTANCE_EXPONENT = 0.02
_EXTRAPOLATION_FACTOR = 2  # Intervals extend to this multiple of the largest calibrated distance.
_CROSS_FIT_GROUP_COUNT = 5


class Intervals(BaseModel):
    """Normalised conformal intervals on the log error.

    The error is divided by a scale that grows with the distance to a known height and with the
    spread of the known heights. Each side has a separate quantile in each band of the estimate,
    because the errors of tall buildings are skewed. A final factor restores the coverage in each
    band of distance.

    Attributes:
        growth: The exponents of the distance and of the spread in the error scale.
        centres: The median estimate of each band, in metres.
        low: The lower quantile of the scaled error in each band.
        high: The upper quantile of the scaled error in each band.
        log_distances: The median log distance of each band of distance.
        distance_scales: The final factor for each band of distance.
    """

    growth: list[float]
    centres: list[float]
    low: list[float]
    high: list[float]
    log_distances: list[float] = [0]
    distance_scales: list[float] = [1]

    @classmethod
    def calibrate(
        cls, y_pred: FloatArray, y_true: FloatArray, distances_m: FloatArray, spreads: FloatArray
    ) -> Self:
        """Calibrate intervals on out-of-fold estimates. Every array has shape (row_count,).

        Args:
            y_pred: The estimates in metres.
            y_true: The known heights in metres.
            distances_m: The distance to the nearest known height that each estimate used.
            spreads: The standard deviation of the log heights of each row's similar neighbours.

        Returns:
            Intervals with 90% coverage.
        """
        errors = np.log(y_true / y_pred)
        features = _compute_uncertainty_features(distances_m, spreads)
        exponents = _fit_scale_exponents(features, errors)
        scaled_errors = errors / np.exp(features @ exponents)
        band_count = int(np.clip(len(y_true) // _ROWS_PER_BAND, 1, _MAX_BAND_COUNT))
        intervals = cls(growth=list(exponents), centres=[], low=[], high=[])
        for band in _split_into_bands(y_pred, band_count):
            sorted_errors = np.sort(scaled_errors[band])
            rank = max(int((len(band) + 1) * (1 - _COVERAGE) / 2 + 1e-9), 1)
            intervals.centres.append(float(np.median(y_pred[band])))
            intervals.low.append(min(float(sorted_errors[rank - 1]), 0.0))
            intervals.high.append(max(float(sorted_errors[-rank]), 0.0))

        if band_count > 1:
            log_low, log_high = np.log(intervals.compute_ratios(y_pred, distances_m, spreads))
            conformity = np.abs(errors) / np.where(errors < 0, -log_low, log_high).clip(1e-6)
            bands = _split_into_bands(features[:, 0], band_count)
            intervals.log_distances = [float(np.median(features[band, 0])) for band in bands]
            intervals.distance_scales = [
                float(np.quantile(conformity[band], _COVERAGE, method="higher")) for band in bands
            ]
        return intervals

    def compute_ratios(
        self, y_pred: FloatArray, distances_m: FloatArray, spreads: FloatArray
    ) -> FloatArray:
        """Compute the interval bounds as multiples of the estimates.

        Args:
            y_pred: The estimates in metres, shape (row_count,).
            distances_m: The distance from each row to the nearest known height.
            spreads: The standard deviation of the log heights of each row's similar neighbours.

        Returns:
            The lower and the upper ratio, shape (2, row_count).
        """
        features = _compute_uncertainty_features(distances_m, spreads)
        lower = np.interp(y_pred, self.centres, self.low)
        upper = np.interp(y_pred, self.centres, self.high)
        scale = np.exp((features * self.growth).sum(axis=1))
        scale *= np.interp(features[:, 0], self.log_distances, self.distance_scales)
        return np.asarray(np.exp(np.array([lower, upper]) * scale))


class RegionIntervals(BaseModel):
    """The intervals of one region.

    Attributes:
        near: The intervals for buildings with a known height nearby, if enough were scored.
        far: The intervals for the buildings that `find_far_rows` selects, if enough were scored.
        max_distance_m: The distance from a known height beyond which there is no interval.
    """

    near: Intervals | None = None
    far: Intervals | None = None
    max_distance_m: float = _MAX_LABEL_DISTANCE_M

    @classmethod
    def calibrate(cls, rows: pd.DataFrame) -> Self:
        """Calibrate the intervals of a region, ignoring its transfer estimates.

        Args:
            rows: The region's out-of-fold outputs, with `truth`, `scenario` and `distance_m`.

        Returns:
            The calibrated intervals.
        """
        rows = rows[rows["scenario"] != Scenario.TRANSFER]
        distances_m = rows["distance_m"][np.isfinite(rows["distance_m"])]
        is_far = find_far_rows(rows["label_distance_m"].to_numpy())
        return cls(
            near=_calibrate_rows(rows[~is_far]),
            far=_calibrate_rows(rows[is_far]),
            max_distance_m=_EXTRAPOLATION_FACTOR * distances_m.max() if len(distances_m) else 0,
        )

    def compute_bounds(
        self, y_pred: FloatArray, distances_m: FloatArray, spreads: FloatArray
    ) -> FloatArray:
        """Compute the interval of each estimate.

        Args:
            y_pred: The estimates in metres, shape (row_count,).
            distances_m: The distance from each row to the nearest known height, or NaN.
            spreads: The standard deviation of the log heights of each row's similar neighbours.

        Returns:
            The bounds in metres, shape (2, row_count), with NaN where none is calibrated.
        """
        ratios = np.full((2, len(y_pred)), np.nan)
        is_far = find_far_rows(distances_m)
        for intervals, applies in [(self.near, ~is_far), (self.far, is_far)]:
            selected = applies & (distances_m <= self.max_distance_m)
            if intervals and selected.any():
                ratios[:, selected] = intervals.compute_ratios(
                    y_pred[selected], distances_m[selected], spreads[selected]
                )
        return np.asarray((ratios * y_pred).round(2))


def find_far_rows(distances_m: FloatArray) -> BoolArray:
    """Return whether each distance to a known height is NaN, or too large for it to be useful."""
    return ~(distances_m <= _MAX_LABEL_DISTANCE_M)


def cross_fit_bounds(rows: pd.DataFrame) -> FloatArray:
    """Compute each row's interval from the other blocks of its region, for an unbiased coverage.

    Args:
        rows: Out-of-fold outputs with `region`, `block`, `truth`, `scenario` and `distance_m`.

    Returns:
        The bounds in metres, shape (row_count, 2).
    """
    bounds = np.full((len(rows), 2), np.nan)
    groups = rows["block"].to_numpy() % _CROSS_FIT_GROUP_COUNT
    for indices in rows.groupby("region").indices.values():
        for group in np.unique(groups[indices]):
            in_group = groups[indices] == group
            intervals = RegionIntervals.calibrate(rows.iloc[indices[~in_group]])
            columns = rows.iloc[indices[in_group]][["height_m", "label_distance_m", "label_spread"]]
            y_pred, distances_m, spreads = columns.to_numpy(float).T
            bounds[indices[in_group]] = intervals.compute_bounds(y_pred, distances_m, spreads).T
    return bounds


def _calibrate_rows(rows: pd.DataFrame) -> Intervals | None:
    if len(rows) < _MIN_CALIBRATION_ROWS:
        return None
    columns = rows[["height_m", "truth", "label_distance_m", "label_spread"]]
    y_pred, y_true, distances_m, spreads = columns.to_numpy(float).T
    return Intervals.calibrate(y_pred, y_true, distances_m, spreads)


def _compute_uncertainty_features(distances_m: FloatArray, spreads: FloatArray) -> FloatArray:
    """Return the logs of the capped distance and spread, shape (row_count, 2). NaN is capped."""
    # The estimate of a far row uses no known height, so their spread is ignored too.
    spreads = np.where(find_far_rows(distances_m), np.nan, spreads)
    columns = [np.fmin(distances_m, _MAX_LABEL_DISTANCE_M) + 10, np.fmin(spreads, 0.6) + 0.1]
    return np.asarray(np.log(np.column_stack(columns)))


def _fit_scale_exponents(features: FloatArray, errors: FloatArray) -> FloatArray:
    """Regress the log magnitude of the errors on the features, with bounded coefficients."""
    magnitudes = np.log(np.abs(errors) + 0.05)
    bounds = ([_MIN_DISTANCE_EXPONENT, 0], [1, 2])
    result = lsq_linear(features - features.mean(axis=0), magnitudes - magnitudes.mean(), bounds)
    return np.asarray(result.x)


def _split_into_bands(values: FloatArray, band_count: int) -> list[IntArray]:
    """Return the row indices of equally populated bands, in ascending order of `values`."""
    return np.array_split(np.argsort(values, kind="stable"), band_count)
