"""Golden outputs of each step for fixed inputs, pinned together with the step's version.

Stored results are reused while the version is unchanged. When one of these tests fails, increase
that version first, and only then update the expected values here and in `golden_features.json`.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.tabular import cross_validate, generate_buildings
from tests.towns import generate_houses, generate_irregular_town
from urbanlens.config import BuildingSource, Quality
from urbanlens.datasets import ingestion
from urbanlens.evaluation.splits import assign_folds
from urbanlens.features.morphology import names
from urbanlens.features.morphology.extraction import compute_form_features, measure_city
from urbanlens.features.morphology.layout import LAYOUT_DTYPE, compute_layout
from urbanlens.features.morphology.visibility import split_street_edges
from urbanlens.models.height.model import HeightModel
from urbanlens.models.height.settings import HeightSettings
from urbanlens.sources.regions import read_geometry
from urbanlens.steps import ingest, predict, train
from urbanlens.validation.quarantine import run_suite
from urbanlens.workspace.records import EVALUATION_VERSION

GOLDEN_FEATURES = json.loads(Path(__file__).with_name("golden_features.json").read_text())
BUILDING_INDEX = 20  # It touches another building and fronts a street, so no feature is missing.

linux_only = pytest.mark.skipif(
    sys.platform != "linux", reason="XGBoost's row sampling differs between platforms"
)


def summarise_column(values):
    """Return one building's value, and a mean of all values that depends on their row order."""
    values = values.astype(float).reshape(len(values), -1)
    weights = np.linspace(0, 1, len(values))[:, None]
    return {
        "building": values[BUILDING_INDEX, 0],
        "weighted_mean": np.nansum(values * weights) / weights.sum(),
    }


def assert_columns_match(columns, expected):
    assert list(columns) == list(expected)
    for name, values in columns.items():
        assert summarise_column(values) == pytest.approx(expected[name], rel=2e-5, abs=1e-6), name


@pytest.fixture(scope="module")
def height_results():
    """Return the outputs of the first building and the verdict, from a cross-validated fit."""
    rows, inputs = generate_buildings(1000)
    model = HeightModel(HeightSettings(device="cpu", max_trees=30))
    fitted, verdict, _ = cross_validate(model, rows, inputs, 2.5)
    return fitted.predict(rows, inputs).iloc[0], verdict


def test_source_ingestion_fixed_file_matches_golden_ids_and_heights(tmp_path):
    path = tmp_path / "b.parquet"
    generate_houses(3, height=["6,5", "0", "30'"]).to_parquet(path)
    source = BuildingSource(path=str(path), height="height")
    table = read_geometry("buildings", source, [path], None)
    result = run_suite("buildings", source, table, Quality())
    assert ingestion.VERSION == 6
    assert result.summary.expectations == 20
    assert result.kept[["building_id", "height_m"]].to_csv(index=False).split()[1:] == [
        "b6b20195bc107f335,6.5",
        "b74107c33a72dd764,9.144",
        "b7eb7d28875478f19,",
    ]


def test_assign_folds_fixed_points_matches_golden_blocks_and_folds():
    xy = np.arange(80.0).reshape(-1, 2) * [313, 571]
    blocks, folds = assign_folds("town", xy, 500)
    assert ingest.VERSION == 4
    assert int(blocks[0]) == 12301407380866511130
    assert "".join(map(str, folds)) == "1101322322404202042101234444433441331124"


def test_form_features_irregular_town_match_golden_values():
    features = compute_form_features(*generate_irregular_town())
    columns = dict(zip(names.FEATURE_NAMES, features.T, strict=True))
    assert names.VERSION == 2
    assert_columns_match(columns, GOLDEN_FEATURES["form"])


def test_layout_irregular_town_matches_golden_values():
    footprints, streets = generate_irregular_town()
    features, geometry = measure_city(footprints, streets, None)
    indices = np.arange(len(footprints))
    layout = compute_layout(geometry, split_street_edges(streets), features, indices, indices)
    columns = {name: layout[name] for name in LAYOUT_DTYPE.names}
    assert names.VERSION == 2
    assert_columns_match(columns, GOLDEN_FEATURES["layout"])


@linux_only
def test_height_prediction_synthetic_buildings_matches_golden_outputs(height_results):
    outputs, _ = height_results
    expected = {
        "height_m": 11.86,
        "height_low_m": 9.61,
        "height_high_m": 16.87,
        "floors": 4,
        "out_of_range": 0,
        "label_distance_m": 155.5,
    }
    assert HeightModel(HeightSettings()).spec.version == 3
    assert train.VERSION == 1
    assert predict.VERSION == 3
    assert outputs[list(expected)].astype(float).to_dict() == pytest.approx(expected, abs=0.011)


@linux_only
def test_height_evaluation_synthetic_buildings_matches_golden_metrics(height_results):
    _, verdict = height_results
    block_metrics = {
        "mae": 1.9563,
        "mae_low": 1.8604,
        "mae_high": 2.0541,
        "constant_mae": 2.7225,
        "rmse": 2.5147,
        "r2": 0.4525,
        "within_2_5_m": 0.689,
        "interval_coverage": 0.895,
        "interval_width": 6.7976,
        "rows": 1000,
    }
    gap_metrics = {
        "mae": 1.9125,
        "mae_low": 1.7828,
        "mae_high": 2.0443,
        "constant_mae": 2.618,
        "rmse": 2.3837,
        "r2": 0.4641,
        "within_2_5_m": 0.702,
        "interval_coverage": 0.8966,
        "interval_width": 6.7497,
        "rows": 406,
    }
    expected = block_metrics.copy()
    expected |= {f"blocks_{name}": value for name, value in block_metrics.items()}
    expected |= {f"gaps_{name}": value for name, value in gap_metrics.items()}
    assert EVALUATION_VERSION == 3
    assert len(verdict.findings) == 2
    assert len(verdict.slices) == 5
    assert verdict.metrics == pytest.approx(expected, abs=0.001)
