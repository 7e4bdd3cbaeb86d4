"""The generic source of labels by building id."""

import pandas as pd
import pytest
from pyproj import CRS

from tests.regions import generate_terrace
from urbanlens.config import Quality
from urbanlens.config.sources import LabelSource
from urbanlens.errors import InputError
from urbanlens.sources.label_tables import read_labels
from urbanlens.sources.points import Extent
from urbanlens.validation.quarantine import run_suite

BUILDINGS = pd.DataFrame({"building_id": ["h0", "h1", "h2", "7"]})


def validate_labels(path, text=None, **settings):
    if text is not None:
        path.write_text(text)
    source = LabelSource(path=str(path), column="roof", **settings)
    reading = read_labels([path], source, Extent(CRS(27700), (0, 0, 1, 1)), BUILDINGS)
    return run_suite("roofs", source, reading, Quality(max_bad_share=0.5))


def get_labels(result):
    return dict(zip(result.kept["code"], result.kept["value"], strict=True))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ID,Roof\nh1,2.5\n7,3\nh0,n/a\n", {"7": 3.0, "h1": 2.5}),
        ("id;roof\nh1;2,5\nh0;3\n", {"h0": 3.0, "h1": 2.5}),
        ("id,roof\n h1 , flat \nh0,none\nh2,NA\n", {"h0": "none", "h1": "flat"}),
        ("id,roof\nh1,2\nother,flat\n", {"h1": "2"}),
    ],
)
def test_read_labels_csv_returns_numbers_only_if_all_labels_are(tmp_path, text, expected):
    assert get_labels(validate_labels(tmp_path / "roofs.csv", text)) == expected


@pytest.mark.parametrize("suffix", [".parquet", ".gpkg"])
def test_read_labels_vector_file_returns_attributes(tmp_path, suffix):
    footprints = generate_terrace(3, ROOF=[1.5, None, 3])
    path = tmp_path / f"roofs{suffix}"
    if suffix == ".parquet":
        footprints.to_parquet(path)
    else:
        footprints.to_file(path)
    assert get_labels(validate_labels(path)) == {"h0": 1.5, "h2": 3.0}


def test_label_suite_invalid_rows_are_quarantined_with_reasons(tmp_path):
    result = validate_labels(tmp_path / "roofs.csv", "id,roof\nh0,\nh0,a\nh0,a\nx,b\n,c\n")
    assert get_labels(result) == {"h0": "a"}
    assert result.summary.failures == []
    assert dict(result.quarantine[["row", "reason"]].values) == {
        1: "no label",
        3: "a second row for its building",
        4: "not the id of one of the region's buildings",
        5: "no id",
    }


def test_label_suite_conflicting_duplicates_fail(tmp_path):
    (failure,) = validate_labels(tmp_path / "roofs.csv", "id,roof\nh0,a\nh0,b\n").summary.failures
    assert "1 building ids have several rows with different values of 'roof'" in failure


@pytest.mark.parametrize("text", ["id,roof\nx,a\n", "id,roof\n"])
def test_label_suite_no_matching_id_fails(tmp_path, text):
    (failure,) = validate_labels(tmp_path / "roofs.csv", text).summary.failures
    assert "no row has a label for one of the region's buildings" in failure


def test_label_suite_no_matching_id_in_shared_file_passes(tmp_path):
    result = validate_labels(tmp_path / "roofs.csv", "id,roof\nx,a\n", shared=True)
    assert (result.summary.failures, len(result.kept)) == ([], 0)


def test_read_labels_missing_column_raises(tmp_path):
    with pytest.raises(InputError, match="the column 'roof' is missing"):
        validate_labels(tmp_path / "roofs.csv", "id,wall\nh0,a\n")
