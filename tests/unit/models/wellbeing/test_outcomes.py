"""The source of a wellbeing outcome, and its deciles."""

import numpy as np
import pandas as pd
import pytest

from tests.regions import generate_terrace, validate_region
from urbanlens.errors import InputError
from urbanlens.models.wellbeing.outcomes import assign_deciles

CODES = ["01001", "01002", "01003"]
PLAIN = "zone,Income\n01001,1500.5\n01002,900\n01003,\n"


def validate_outcome(directory, text, **options):
    generate_terrace(3, code=CODES).to_file(directory / "zones.gpkg")
    (directory / "o.csv").write_text(text, newline="")
    settings = {"path": "o.csv", "column": "income", "better": "higher"} | options
    models = {"wellbeing": {"outcomes": {"x": settings}}}
    return validate_region(directory, generate_terrace(3), models, zones="zones.gpkg")[
        "wellbeing.x"
    ]


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "Incomes\r\n\r\nZone;INCOME\r\n1001;1.500,5\r\n1002;900\r\n1003;n/a\r\n\r\nSource: us",
        'name,zone,income\nA,01001,"£1,500.50"\nB,01002,£900\nC,01003,*\n',
    ],
    ids=range(3),
)
def test_read_outcome_any_dialect_returns_same_values(tmp_path, text):
    source = validate_outcome(tmp_path, text)
    assert source.kept.to_numpy().tolist() == [["01001", 1500.5], ["01002", 900]]
    assert source.record.summary.failures == []


def test_read_outcome_share_with_lower_better_is_negated(tmp_path):
    text = 'zone,all,bad,awful\n01001,"1,000",90,10\n01002,50,-,25\n01003,0,0,0\n'
    source = validate_outcome(tmp_path, text, column=["bad", "awful"], of="all", better="lower")
    assert list(source.kept["value"]) == [-0.1, -0.5]


def test_outcome_suite_conflicting_rows_fail(tmp_path):
    failures = validate_outcome(tmp_path, PLAIN + "01001,1700\n01003,5\n").record.summary.failures
    assert "several rows with different values" in failures[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [(PLAIN.replace("010", "770"), "same year"), ("zone,incomes\n01001,1", "Did you mean")],
)
def test_read_outcome_wrong_codes_or_column_raises(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        validate_outcome(tmp_path, text)


def test_assign_deciles_returns_equal_counts_and_shares_ties():
    assert list(assign_deciles(pd.Series(np.arange(30.0) ** 3))) == list(np.arange(1, 11).repeat(3))
    assert assign_deciles(pd.Series([0, 0, 0, 1, np.nan])).fillna(0).tolist() == [5, 5, 5, 10, 0]
