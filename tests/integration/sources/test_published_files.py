"""Files of zones, deprivation, censuses and postcodes, as their publishers release them."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from tests.regions import generate_terrace, validate_region
from urbanlens.sources.census import join_shares_by_area


def generate_house_per_area(file, crs=None):
    areas = gpd.read_file(file)
    areas = areas.set_crs(crs, allow_override=True) if crs else areas
    points = areas.to_crs(27700).make_valid().representative_point()
    return gpd.GeoDataFrame(geometry=points.buffer(0.5, cap_style="square"))


@pytest.mark.parametrize("name", ["SIMD+2020v2+-+ranks.xlsx", "simd2020_withinds.csv"])
def test_read_deprivation_simd_matches_all_glasgow_zones(real_data, tmp_path, name):
    directory = real_data / "scotland"
    zones = {
        "path": str(directory / "glasgow_data_zones.shp.zip"),
        "deprivation": str(directory / name),
    }
    sources = validate_region(tmp_path, generate_house_per_area(zones["path"]), zones=zones)
    summary = sources["deprivation"].record.summary
    assert (len(sources["zones"].kept), summary.rows, summary.kept) == (746, 6976, 746)
    published = pd.read_csv(directory / "simd2020_withinds.csv", index_col=0)
    kept = sources["deprivation"].kept.set_index("code")
    assert (kept["rank"] == published["SIMD2020v2_Rank"][kept.index]).all()
    assert (kept["decile"] == published["SIMD2020v2_Decile"][kept.index]).all()


def test_read_deprivation_imd_matches_all_london_zones(real_data, tmp_path):
    directory = real_data / "london"
    ranks = directory / "File_2_-_IoD2019_Domains_of_Deprivation.xlsx"
    zones = {"path": str(directory / "lsoa_2011.shp.zip"), "deprivation": str(ranks)}
    sources = validate_region(tmp_path, generate_house_per_area(zones["path"]), zones=zones)
    kept = sources["deprivation"].kept
    published = pd.read_excel(ranks, 1, index_col=0).loc[kept["code"]]
    assert len(kept) == 4835
    np.testing.assert_array_equal(kept[["rank", "decile"]], published.iloc[:, 3:5])


def test_read_census_glasgow_tables_return_published_shares(real_data, tmp_path):
    directory = real_data / "scotland"
    areas = {"areas": str(directory / "glasgow_output_areas.topojson"), "code": "code"}
    footprints = generate_house_per_area(areas["areas"], 4326)
    sources = validate_region(
        tmp_path, footprints, census=areas | {"tables": str(directory / "census/*")}
    )
    summary = sources["census"].record.summary
    assert (summary.kept, summary.failures) == (5486, [])
    assert sources["census_tables"].record.summary.kept == 8 * 5486
    shares = join_shares_by_area(sources["census_tables"].kept)
    health = pd.read_csv(directory / "census/QS302SC_generalhealth.csv", index_col=0).loc[
        shares.index
    ]
    expected = health["Bad health"] / health["All people"]
    np.testing.assert_allclose(shares["bad health / all people"], expected, rtol=1e-6)


def test_read_census_nomis_tables_return_shares_that_sum_to_one(real_data, tmp_path):
    directory = real_data / "london"
    areas = {"areas": str(directory / "lsoa_2011.shp.zip"), "tables": str(directory / "*.csv.gz")}
    sources = validate_region(tmp_path, generate_house_per_area(areas["areas"]), census=areas)
    source = sources["census_tables"]
    assert (source.record.summary.kept, source.record.summary.failures) == (3 * 4835, [])
    health = join_shares_by_area(source.kept).filter(like="health /")
    assert health.shape == (4835, 5)
    np.testing.assert_allclose(health.sum(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize("name", ["onspd_2023_sample.csv", "onspd_nov2025_sample.csv"])
def test_read_postcodes_both_onspd_schemas_keep_live_postcodes(real_data, tmp_path, name):
    table = pd.read_csv(real_data / "postcodes" / name)
    x, y = table.filter(regex="^(oseast1m|east1m|osnrth1m|north1m)$").T.to_numpy()
    zone = generate_terrace(1, code="a").set_geometry(
        [shapely.box(380_000, 798_000, 398_000, 812_000)], crs=27700
    )
    zone.to_file(tmp_path / "z.gpkg")
    (tmp_path / "p.csv").write_text("file,lat,lon\n")
    options = {
        "zones": "z.gpkg",
        "photos": "p.csv",
        "postcodes": str(real_data / "postcodes" / name),
    }
    building = zone.set_geometry(zone.centroid.buffer(5))
    source = validate_region(tmp_path, building, **options)["postcodes"]
    is_inside = (abs(x - 389_500) <= 10_500) & (abs(y - 805_500) <= 8500)
    summary = source.record.summary
    assert (summary.rows, summary.kept) == (len(table), sum(is_inside & table["doterm"].isna()))
    assert summary.reasons["no longer in use"] == sum(is_inside & table["doterm"].notna()) > 0
