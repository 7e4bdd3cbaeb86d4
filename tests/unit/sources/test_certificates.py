"""The join of energy certificates to buildings, and the attributes derived from it."""

import re
import zipfile

import numpy as np
import pandas as pd
import pytest

from tests.certificates import get_bands, validate_certificates, write_uprns
from tests.regions import BOTTOM, LEFT, generate_terrace, validate_region
from urbanlens.errors import InputError
from urbanlens.sources.homes import describe_homes

HEADER = "UPRN,CURRENT_ENERGY_RATING,LODGEMENT_DATE\n"
PLAIN = HEADER + "100,C,2020-01-13\n110,E,2021-02-01\n"


def list_residential_flags(sources):
    kept = {role: source.kept for role, source in sources.items()}
    table = describe_homes(kept["buildings"], kept["buildings"], kept, "2026-01")
    return list(table.sort_values("building_id")["residential"])


def test_compute_recorded_bands_month_uses_latest_certificate_lodged_by_then(tmp_path):
    sources = validate_certificates(
        tmp_path, HEADER + "100,B,2024-03-01\n100,F,2015-05-05\n100,D,2024-02-29\n"
    )
    actual = [get_bands(sources, month) for month in ("2015-04", "2024-01", "2024-02", "2024-03")]
    assert actual == [{}, {"h0": "F"}, {"h0": "D"}, {"h0": "B"}]


def test_compute_recorded_bands_several_dwellings_returns_mode_or_worse_band(tmp_path):
    rows = {100: "B", 101: "B", 102: "G", 110: "C", 111: "D"}
    text = HEADER + "".join(f"{uprn},{band},2020-01-01\n" for uprn, band in rows.items())
    assert get_bands(validate_certificates(tmp_path, text)) == {"h0": "B", "h1": "D"}


def test_certificate_suite_invalid_rows_are_quarantined_with_reasons(tmp_path):
    write_uprns(tmp_path, range(100, 210))
    invalid_rows = ",C,2020-01-01\n999,C,2020-01-01\n205,C,2020-01-01\n100,C,2020-01-13\n"
    invalid_rows += "101,INVALID!,2020-01-01\n102,C,2108-01-01\n103,high,2020-01-01\n"
    result = validate_certificates(tmp_path, PLAIN + invalid_rows)["certificates"].unstored_result
    assert dict(zip(result.quarantine["row"], result.quarantine["reason"], strict=True)) == {
        3: "no UPRN and no coordinates",
        4: "its UPRN is not among the region's",
        5: "in no footprint",
        6: "a copy of another certificate",
        7: "no band",
        8: "no plausible lodgement date",
        9: "the band is not A to G",
    }
    assert (result.summary.rows, result.summary.kept) == (9, 2)


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace(",", ";").replace("\n", "\r\n"),
        "\ufeffCertificates, 2021\n\n" + PLAIN + "\n,,\n",
        PLAIN.lower().replace("_", "-"),
        HEADER + "100.0, c ,13/01/2020\n0110,E,01/02/2021\n",
        HEADER + "100,C,1/13/20\n110,E,2/1/21\n",
        HEADER + "100,C,13 Jan 2020\n110,E,44228\n",
        PLAIN + PLAIN,
    ],
    ids=range(7),
)
def test_read_certificates_any_dialect_returns_same_rows(tmp_path, text):
    kept = validate_certificates(tmp_path, text)["certificates"].kept
    pd.testing.assert_frame_equal(kept, validate_certificates(tmp_path, PLAIN)["certificates"].kept)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1.00012E+11,C,2020-01-01\n", "A spreadsheet has rounded these"),
        (HEADER + "100,C,01/02/2020\n", "could have the day or the month first"),
        ("UPRN,LODGEMENT_DATE\n100,2020-01-01\n", "the column 'CURRENT_ENERGY_RATING'"),
        ("", "it is empty"),
    ],
)
def test_read_certificates_invalid_file_raises(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"epc\.csv: .*{re.escape(message)}"):
        validate_certificates(tmp_path, text)


def test_read_certificates_overlapping_zips_are_deduplicated(tmp_path):
    for name, text in ("a", PLAIN), ("b", PLAIN + "120,A,2022-01-01\n"):
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
            archive.writestr("domestic/certificates.csv", text)
            archive.writestr("domestic/recommendations.csv", "LMK_KEY,IMPROVEMENT_ID\n1,2\n")
    sources = validate_certificates(tmp_path, path="*.zip")
    assert len(sources["certificates"].kept) == 3
    assert get_bands(sources) == {"h0": "C", "h1": "E", "h2": "A"}


@pytest.mark.parametrize(("spacing", "labelled_count"), [(20, 4), (0, 0)])
def test_read_certificates_coordinates_are_used_unless_postcode_centroid(
    tmp_path, spacing, labelled_count
):
    table = {
        "ADDRESS": [f"{n} Secret Street" for n in range(4)],
        "POSTCODE": "G1 1AA",
        "PROPERTY_TYPE": "House",
        "easting": LEFT + 5 + spacing * np.arange(4),
        "northing": BOTTOM + 5,
        "CURRENT_ENERGY_RATING": "C",
        "LODGEMENT_DATE": "2020-01-01",
    }
    pd.DataFrame(table).to_csv(tmp_path / "epc.csv", index=False)
    result = validate_region(tmp_path, certificates="epc.csv")["certificates"].unstored_result
    assert result.kept["building_id"].nunique() == labelled_count
    assert labelled_count or "postcode's centroid: 4" in result.summary.failures[0]
    assert "SECRET" not in (result.kept.to_csv() + result.quarantine.to_csv()).upper()


def test_describe_homes_no_use_column_leaves_residential_unknown(tmp_path):
    assert (
        list_residential_flags(
            validate_certificates(tmp_path, PLAIN, footprints=generate_terrace(3))
        )
        == [pd.NA] * 3
    )


def test_describe_homes_certificate_overrides_use(tmp_path):
    generate_terrace(5, use=["retail", "house", "Garages", "yes", "Wohnhaus"]).to_file(
        tmp_path / "u.gpkg"
    )
    (tmp_path / "epc.csv").write_text(PLAIN)
    write_uprns(tmp_path)
    sources = validate_region(
        tmp_path,
        buildings={"path": "u.gpkg", "use": "use"},
        certificates={"path": "epc.csv", "uprns": "uprns.csv"},
    )
    assert list_residential_flags(sources) == [True, True, False, pd.NA, True]


def test_describe_homes_residential_uprns_mark_buildings(tmp_path):
    (tmp_path / "homes.csv").write_text("uprn\n100\n135\n")
    sources = validate_certificates(
        tmp_path, PLAIN, footprints=generate_terrace(4), residential_uprns="homes.csv"
    )
    assert list_residential_flags(sources) == [True, True, False, True]
