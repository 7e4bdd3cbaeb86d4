from datetime import UTC, datetime

import numpy as np
import pytest

from urbanlens.features.views import store_view
from urbanlens.lifecycle.drift import _compare_views
from urbanlens.workspace.records import FeaturesRecord
from urbanlens.workspace.store import Workspace

ROW_COUNT = 200
AREAS = np.linspace(50, 150, ROW_COUNT)


def measure_drift(directory, column, old_values, new_values):
    """Compare two views that have the same areas, and the given values in another column."""
    workspace = Workspace.create(directory)
    ids = [str(index) for index in range(ROW_COUNT)]
    for key, values in ("before", old_values), ("after", new_values):
        columns = ["area", column]
        record = FeaturesRecord(stream="form", columns=columns, known_since=datetime.now(UTC))
        table = np.column_stack([AREAS, np.resize(values, ROW_COUNT)]).astype(np.float32)
        store_view(workspace, key, record, [(ids, table)])
    return _compare_views(workspace, "before", "after").distance


@pytest.mark.parametrize(
    ("column", "old_values", "new_values", "expected"),
    [
        ("city_area", [1e6], [0.95e6], 0),
        ("city_area", [1e6, 3e6], [0.95e6, 3e6], 0),
        ("city_blocks_over_20", [0], [1], 0),
        ("face_area", [1000], [950], 0.05),
        ("face_area", [1000], [100], 0.9),
        ("face_area", [1000], [np.nan], 1),
        ("face_area", [np.nan], [np.nan], 0),
        ("perimeter", AREAS, AREAS + 200, 1),
    ],
)
def test_compare_views_changed_column_returns_size_of_change(
    tmp_path, column, old_values, new_values, expected
):
    distance = measure_drift(tmp_path, column, old_values, new_values)
    assert distance == pytest.approx(expected, abs=1e-6)
