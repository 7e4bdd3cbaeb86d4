"""Height labels, their error metrics and the default threshold."""

import numpy as np
import pandas as pd
import pytest

from urbanlens.datasets.subjects import estimate_storey_height
from urbanlens.models.height.labels import compute_errors
from urbanlens.models.height.model import HeightModel
from urbanlens.models.height.settings import HeightSettings

MODEL = HeightModel(HeightSettings())


@pytest.mark.parametrize(
    ("height_m", "levels", "area", "expected"),
    [
        (6, np.nan, 10, 6),
        (6, np.nan, 9.9, np.nan),
        (1.9, np.nan, 50, np.nan),
        (np.nan, 4, 50, 12),
        (7, 9, 50, 7),
    ],
    ids=["measured", "area too small", "height too small", "only levels", "height and levels"],
)
def test_get_labels_each_kind_of_row_returns_usable_height(height_m, levels, area, expected):
    row = {"height_m": height_m, "levels": levels, "area": area, "storey_height": 3.0}
    np.testing.assert_array_equal(MODEL.get_labels(pd.DataFrame([row])), [expected])


@pytest.mark.parametrize(("pair_count", "expected_m"), [(4, 3.0), (5, 3.6)])
def test_estimate_storey_height_below_five_pairs_uses_default(pair_count, expected_m):
    table = pd.DataFrame({"height_m": [18, 7.2, 200, 10.8, 14.4], "levels": [5, 2, 3, 3, 4]})
    assert estimate_storey_height(table[:pair_count].reindex(range(9))) == expected_m


def test_compute_errors_known_residuals_matches_definitions():
    errors = compute_errors(np.array([5.0, 15.0]), np.array([6.0, 8.0]))
    assert errors == pytest.approx({"mae": 4, "rmse": 5, "r2": 0, "within_2_5_m": 0.5})


@pytest.mark.parametrize("row_count", [1, 3])
def test_compute_errors_constant_labels_gives_nan_r2(row_count):
    assert np.isnan(compute_errors(np.full(row_count, 5.0), np.full(row_count, 6.0))["r2"])


@pytest.mark.parametrize(("median_m", "expected_m"), [(7, 2.5), (21.8, 5.45)])
def test_default_threshold_with_labels_is_quarter_of_median_or_one_storey(median_m, expected_m):
    assert MODEL.compute_default_threshold(pd.Series([3, median_m, 99] * 20)) == expected_m


def test_default_threshold_without_labels_is_one_storey():
    assert MODEL.compute_default_threshold(pd.Series([], dtype=float)) == 2.5
