"""Energy certificates in their publishers' formats."""

import pandas as pd
import pytest

from tests.certificates import get_bands, validate_certificates, write_uprns
from tests.regions import generate_terrace


@pytest.mark.parametrize(
    ("name", "rows", "without_uprn", "uprn_count"),
    [
        ("england_bulk.csv", 1000, 6, 987),
        ("england_api.csv", 4092, 232, 3693),
        ("england_2026_one_row.csv", 1, 0, 1),
    ],
)
def test_read_certificates_english_formats_keep_all_bands(
    real_data, tmp_path, name, rows, without_uprn, uprn_count
):
    table = pd.read_csv(real_data / "epc" / name, dtype=str).rename(columns=str.lower)
    table.columns = table.columns.str.replace("-", "_")
    uprns = table["uprn"].dropna().astype(int).unique()
    write_uprns(tmp_path, uprns)
    result = validate_certificates(
        tmp_path, path=real_data / "epc" / name, footprints=generate_terrace(400)
    )
    summary = result["certificates"].record.summary
    kept = result["certificates"].kept
    assert (summary.rows, summary.failures, len(uprns)) == (rows, [], uprn_count)
    # A few rows inherit the UPRN of another certificate for the same dwelling.
    assert (
        0.9 * without_uprn <= summary.reasons.get("no UPRN and no coordinates", 0) <= without_uprn
    )
    banded = table[table["current_energy_rating"].isin(list("ABCDEFG"))].dropna(subset="uprn")
    expected = zip(banded["uprn"].astype(int), banded["current_energy_rating"], strict=True)
    assert set(expected) <= set(zip(kept["uprn"], kept["band"], strict=True))
    assert kept["uprn"].nunique() == banded["uprn"].nunique()


def test_read_certificates_scottish_header_uses_osg_reference(real_data, tmp_path):
    header = (real_data / "epc/scotland_header_only.csv").read_text()
    names = header.splitlines()[0].lstrip("\ufeff").replace('"', "").split(",")
    cells = {"BUILDING_REFERENCE_NUMBER": "100", "OSG_REFERENCE_NUMBER": "120"}
    cells |= {"CURRENT_ENERGY_RATING": "B", "LODGEMENT_DATE": "2020-01-01"}
    row = ",".join(cells.get(name, '"two\nlines"') for name in names)
    sources = validate_certificates(tmp_path, f"{header.rstrip()}\n{row}\n")
    assert (sources["certificates"].record.summary.rows, get_bands(sources)) == (1, {"h2": "B"})
