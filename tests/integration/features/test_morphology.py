"""Urban-form tests that need real data or a subprocess."""

import subprocess
import sys

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest

from benchmarks import peer
from tests.towns import generate_irregular_town
from urbanlens.features.morphology.extraction import compute_form_features
from urbanlens.features.morphology.names import FEATURE_NAMES

# The reference does not clip, counts only exact contact, and breaks rectangle ties by rounding.
DIFFERENTLY_DEFINED = ("built_area", "shared_wall", "elongation", "orientation", "block_corners")

COUNT_COMPILATIONS_SCRIPT = """
from numba.core import event
from tests.towns import generate_irregular_town
from urbanlens.features.morphology.extraction import compute_form_features

with event.install_recorder("numba:compile") as recorder:
    compute_form_features(*generate_irregular_town())
print(len(recorder.buffer))
"""


def test_kernels_in_second_process_are_loaded_from_cache(pytestconfig):
    compute_form_features(*generate_irregular_town(count=20))
    output = subprocess.check_output(
        [sys.executable, "-c", COUNT_COMPILATIONS_SCRIPT], cwd=pytestconfig.rootpath, text=True
    )
    assert output.strip() == "0"


@pytest.mark.filterwarnings("ignore:invalid value encountered in arccos")
def test_features_of_real_town_match_reference_in_98_percent_of_rows(real_data):
    streets = gpd.read_parquet(real_data / "towns/lyon/streets.parquet").geometry
    footprints = gpd.read_file(real_data / "towns/lyon/buildings.geojson", columns=[]).geometry
    footprints = footprints.force_2d().to_crs(streets.crs)
    features = compute_form_features(footprints.to_numpy(), streets.to_numpy())
    actual = pd.DataFrame(features, columns=FEATURE_NAMES)
    expected = peer.compute_features(footprints, streets)

    names = [
        name for name in FEATURE_NAMES if not any(part in name for part in DIFFERENTLY_DEFINED)
    ]
    is_close = np.isclose(actual[names], expected[names], rtol=2e-3, atol=1e-9, equal_nan=True)
    agreement = pd.Series(is_close.mean(axis=0), index=names)
    assert dict(agreement[agreement < 0.98]) == {}
