import numpy as np
import pytest
import rasterio
import rasterio.shutil
from rasterio.vrt import WarpedVRT

from tests.imagery import extract_chips_by_id
from tests.regions import BOTTOM, LEFT, validate_region, write_raster
from urbanlens.features.imagery.mosaic import GREY, THERMAL_RANGES_K

# The rasters have 1 m pixels, and extend 10 m beyond the ten houses of the default region.
WEST = LEFT - 10
NORTH = BOTTOM + 20
PIXELS = np.random.default_rng(0).integers(1, 255, (3, 30, 220), np.uint8)


def assert_chips_match_pixels(chips, expected_count=10):
    assert sorted(chips) == [f"h{index}" for index in range(expected_count)]
    for index in range(expected_count):
        left = 8 + 20 * index
        np.testing.assert_array_equal(chips[f"h{index}"], PIXELS[:, 8:22, left : left + 14])


def generate_temperatures(ambient):
    """Return a thermal raster in which house `index` is `index / 2` degrees above `ambient`."""
    temperatures = np.full((30, 220), ambient, np.float32)
    for index in range(10):
        left = 10 + 20 * index
        temperatures[10:20, left : left + 10] += index / 2
    return temperatures


def test_extract_chips_single_tile_returns_square_around_footprint(tmp_path):
    write_raster(tmp_path / "a.tif", PIXELS, WEST, NORTH)
    assert_chips_match_pixels(extract_chips_by_id(tmp_path, "aerial", "a.tif"))


def test_extract_chips_footprint_across_tiles_returns_complete_chip(tmp_path):
    for row, column in np.ndindex(2, 4):
        tile = PIXELS[:, 15 * row : 15 * row + 15, 55 * column : 55 * column + 55]
        write_raster(tmp_path / f"{row}{column}.tif", tile, WEST + 55 * column, NORTH - 15 * row)
    assert_chips_match_pixels(extract_chips_by_id(tmp_path, "aerial", "*.tif"))


@pytest.mark.parametrize(("driver", "file_name"), [("VRT", "a.vrt"), ("COG", "cog.tif")])
def test_extract_chips_vrt_or_cog_matches_geotiff(tmp_path, driver, file_name):
    write_raster(tmp_path / "a.tif", PIXELS, WEST, NORTH)
    rasterio.shutil.copy(tmp_path / "a.tif", tmp_path / file_name, driver)
    assert_chips_match_pixels(extract_chips_by_id(tmp_path, "aerial", file_name))


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857"])
def test_extract_chips_raster_in_other_crs_shows_same_buildings(tmp_path, crs):
    roofs = np.tile(20 + np.arange(880) // 80 * 20, (3, 120, 1)).astype(np.uint8)
    write_raster(tmp_path / "a.tif", roofs, WEST + 5, NORTH, 0.25)
    with rasterio.open(tmp_path / "a.tif") as original, WarpedVRT(original, crs=crs) as warped:
        rasterio.shutil.copy(warped, tmp_path / "warped.tif", "GTiff")
    chips = extract_chips_by_id(tmp_path, "aerial", "warped.tif")
    assert [np.median(chips[f"h{index}"]) for index in range(10)] == list(range(20, 220, 20))


@pytest.mark.parametrize("options", [{"nodata": 0}, {}], ids=["declared", "undeclared"])
def test_extract_chips_footprint_on_nodata_is_omitted(tmp_path, options):
    pixels = PIXELS.copy()
    pixels[:, :, 105:] = 0
    write_raster(tmp_path / "a.tif", pixels, WEST, NORTH, **options)
    assert_chips_match_pixels(extract_chips_by_id(tmp_path, "aerial", "a.tif"), expected_count=5)


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (generate_temperatures(275), {}),
        (generate_temperatures(291), {}),
        (generate_temperatures(275) - 273.15, {}),
        ((generate_temperatures(275) * 50).round().astype(np.uint16), {"scale": 0.02}),
        (generate_temperatures(2) * 1.8 + 32, {"unit": "Fahrenheit"}),
    ],
    ids=["cold-kelvin", "warm-kelvin", "celsius", "scaled", "fahrenheit"],
)
def test_extract_chips_thermal_in_any_unit_encodes_kelvin_above_ambient(tmp_path, pixels, options):
    write_raster(tmp_path / "t.tif", pixels, WEST, NORTH)
    chips = extract_chips_by_id(tmp_path, "thermal", {"path": "t.tif", **options})
    levels = np.array([chips[f"h{index}"][1, 7, 7] for index in range(10)])
    excess_k = (levels / GREY - 1) * THERMAL_RANGES_K[1]
    np.testing.assert_allclose(excess_k, np.arange(10) / 2, atol=0.11)


def test_extract_chips_tiles_with_different_ambient_match_single_flight(tmp_path):
    winter = generate_temperatures(270)[:, :105]
    summer = generate_temperatures(288)[:, 105:]
    write_raster(tmp_path / "single.tif", generate_temperatures(275), WEST, NORTH)
    write_raster(tmp_path / "winter.part.tif", winter, WEST, NORTH)
    write_raster(tmp_path / "summer.part.tif", summer, WEST + 105, NORTH)
    expected = extract_chips_by_id(tmp_path, "thermal", "single.tif")
    np.testing.assert_equal(extract_chips_by_id(tmp_path, "thermal", "*.part.tif"), expected)


@pytest.mark.parametrize(
    ("role", "pixels", "west", "pixel_size", "message"),
    [
        ("aerial", PIXELS, WEST + 9000, 1, "covers none of the region"),
        ("aerial", PIXELS, WEST, 30, "a pixel is 30 m across"),
        ("thermal", generate_temperatures(275) * 50, WEST, 1, "are not temperatures"),
        ("thermal", generate_temperatures(np.nan), WEST, 1, "all nodata"),
    ],
    ids=["outside", "coarse", "unscaled", "nodata"],
)
def test_validate_raster_unusable_tile_fails(tmp_path, role, pixels, west, pixel_size, message):
    write_raster(tmp_path / "a.tif", pixels, west, NORTH, pixel_size)
    summary = validate_region(tmp_path, **{role: "a.tif"})[role].record.summary
    assert message in summary.failures[0]


def test_validate_raster_corrupt_tiles_are_quarantined(tmp_path):
    write_raster(tmp_path / "a.tif", PIXELS, WEST, NORTH)
    (tmp_path / "b.tif").write_bytes((tmp_path / "a.tif").read_bytes()[:9000])
    (tmp_path / "c.tif").write_text("<html>")
    summary = validate_region(tmp_path, aerial="*.tif")["aerial"].record.summary
    assert summary.kept == 1
    assert summary.reasons == {"not a whole raster": 2}
