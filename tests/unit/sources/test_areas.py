"""The readers of zones, deprivation indices and census tables."""

import numpy as np
import pandas as pd
import pytest

from tests.regions import generate_terrace, validate_region
from urbanlens.errors import InputError
from urbanlens.sources.census import join_shares_by_area

CODES = ["S00100001", "S00100002", "S00100003"]
TENURE = "area,All households,Owned,Rented\n{},2000,1500,500\n{},10,0,10\n{},0,0,0\n".format(*CODES)


def validate_census(directory, text, encoding="utf-8"):
    areas = generate_terrace(3, code=CODES)
    areas.set_geometry(areas.buffer(4)).to_file(directory / "areas.gpkg")
    (directory / "table.csv").write_text(text, encoding, newline="")
    return validate_region(
        directory, generate_terrace(3), census={"areas": "areas.gpkg", "tables": "table.csv"}
    )


@pytest.mark.parametrize(
    "text",
    [
        TENURE,
        TENURE.replace(",", ";").replace("2000", "2.000").replace("1500", "1.500"),
        TENURE.replace(",0", ",-").replace("2000", '"2,000"').replace("1500", '"1,500"'),
        "Tenure\n\n"
        + TENURE.replace("Rented\n", "Rented\nScotland,9,5,4\n")
        + "\nCrown copyright\n",
        TENURE.lower().replace("\n", "\r\n"),
        TENURE.replace("All households", "Households"),
        "area,tenure,Observation\n"
        + "".join(
            f"{code},Owned,{owned}\n{code},Rented,{rented}\n"
            for code, owned, rented in zip(CODES, [1500, 0, 0], [500, 10, 0], strict=True)
        ),
    ],
    ids=range(7),
)
def test_read_census_any_layout_returns_same_shares(tmp_path, text):
    source = validate_census(tmp_path, text)["census_tables"]
    assert source.record.summary.failures == []
    shares = join_shares_by_area(source.kept).loc[CODES]
    np.testing.assert_allclose(shares, [[0.75, 0.25], [0, 1], [np.nan, np.nan]])


def test_read_census_codes_of_another_year_raise(tmp_path):
    with pytest.raises(InputError, match="same kind of area and the same year"):
        validate_census(tmp_path, TENURE.replace("S001", "S002"))


def test_census_suite_truncated_table_fails(tmp_path):
    summary = validate_census(tmp_path, TENURE.partition(CODES[1])[0])[
        "census_tables"
    ].record.summary
    assert "rows for only 33% of the region's areas" in summary.failures[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_read_census_any_encoding_preserves_heading(tmp_path, encoding):
    text = TENURE.replace("Owned", "Possédé – €")
    shares = join_shares_by_area(validate_census(tmp_path, text, encoding)["census_tables"].kept)
    assert shares.columns[0] == "possédé – € / all households"


def test_read_census_codes_in_last_column_return_same_shares(tmp_path):
    lines = (line.split(",") for line in TENURE.splitlines())
    moved = "\n".join(",".join([*cells[1:], cells[0]]) for cells in lines)
    actual = join_shares_by_area(validate_census(tmp_path, moved)["census_tables"].kept)
    expected = join_shares_by_area(validate_census(tmp_path, TENURE)["census_tables"].kept)
    pd.testing.assert_frame_equal(actual, expected)


def test_read_deprivation_few_unknown_codes_adds_note(tmp_path):
    codes = [f"E0100{number:04}" for number in range(10)]
    generate_terrace(code=codes).to_file(tmp_path / "zones.gpkg")
    rows = "".join(f"{code},{rank}\n" for rank, code in enumerate(["E01009999", *codes[1:]], 1))
    (tmp_path / "imd.csv").write_text("LSOA,Rank\n" + rows)
    actual = validate_region(tmp_path, zones={"path": "zones.gpkg", "deprivation": "imd.csv"})
    notes = actual["deprivation"].record.summary.notes
    assert notes == {"areas with no row, as when the codes are of another year": 1}
