"""The coverage of the conformal intervals, on errors with a known distribution."""

import numpy as np
import pandas as pd
import pytest

from urbanlens.models.height.intervals import Intervals, RegionIntervals


@pytest.fixture(scope="module")
def scored_rows():
    """Estimates of 10 m at three distances from a label, with smaller errors at the nearest."""
    rng = np.random.default_rng(0)
    distances_m = np.repeat([10.0, 60.0, 300.0], 3000) * rng.uniform(0.9, 1.1, 9000)
    y_true = 10 * rng.lognormal(0, np.repeat([0.1, 0.3, 0.3], 3000))
    rows = pd.DataFrame({"truth": y_true, "distance_m": distances_m})
    return rows.assign(label_distance_m=distances_m, height_m=10, label_spread=0, scenario="gaps")


def test_intervals_errors_that_grow_with_height_cover_90_percent_of_each_band():
    rng = np.random.default_rng(0)
    y_pred = np.repeat([5.0, 30.0], 6000) * rng.uniform(0.9, 1.1, 12000)
    y_true = y_pred * rng.lognormal(0, np.repeat([0.05, 0.4], 6000))
    distances_m = rng.uniform(1, 100, 6000)
    spreads = np.full(6000, 0.2)
    intervals = Intervals.calibrate(y_pred[::2], y_true[::2], distances_m, spreads)
    low, high = intervals.compute_ratios(y_pred[1::2], distances_m, spreads) * y_pred[1::2]
    is_covered = (low <= y_true[1::2]) & (y_true[1::2] <= high)
    np.testing.assert_allclose(is_covered.reshape(2, -1).mean(axis=1), 0.9, atol=0.03)


def test_region_intervals_calibrated_distances_cover_90_percent_of_each(scored_rows):
    intervals = RegionIntervals.calibrate(scored_rows)
    distances_m = scored_rows["distance_m"].to_numpy()
    low, high = intervals.compute_bounds(np.full(9000, 10.0), distances_m, np.zeros(9000))
    is_covered = scored_rows["truth"].between(low, high).to_numpy()
    np.testing.assert_allclose(is_covered.reshape(3, -1).mean(axis=1), 0.9, atol=0.03)


def test_region_intervals_beyond_calibrated_distance_are_nan(scored_rows):
    intervals = RegionIntervals.calibrate(scored_rows)
    bounds = intervals.compute_bounds(np.full(2, 10.0), np.array([700, np.nan]), np.zeros(2))
    assert np.isnan(bounds).all()
