"""Chips and photo positions from published imagery."""

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import rasterio.mask
import shapely
from PIL import ExifTags, Image

from tests.imagery import extract_chips_by_id
from tests.regions import generate_terrace, validate_region
from urbanlens.features.imagery.mosaic import GREY, THERMAL_RANGES_K


@pytest.mark.parametrize(
    ("town", "pattern"), [("kampala", "kampala_*.tif"), ("atlanta", "*pan.tif")]
)
def test_extract_chips_real_tiles_match_brightness_of_rasterio_crops(
    real_data, tmp_path, town, pattern
):
    directory = real_data / "imagery/aerial"
    footprints = gpd.read_file(directory / f"{town}_footprints.geojson")[["geometry"]]
    chips = extract_chips_by_id(
        tmp_path, "aerial", str(directory / pattern), footprints.reset_index(names="id")
    )
    expected_means = []
    actual_means = []
    with rasterio.open(sorted(directory.glob(pattern))[-1]) as raster:
        left, bottom, right, top = raster.bounds
        for building_id, footprint in footprints.to_crs(raster.crs).geometry.items():
            west, south, east, north = footprint.bounds
            if left < west and east < right and bottom < south and north < top:
                half_side = max(east - west, north - south) / 2 + 2
                square = footprint.envelope.centroid.buffer(half_side, cap_style="square")
                crop, _ = rasterio.mask.mask(raster, [square], crop=True, filled=False)
                expected_means.append(crop.mean())
                actual_means.append(chips[str(building_id)].mean())
    assert len(actual_means) > 20
    assert np.corrcoef(actual_means, expected_means)[0, 1] > 0.97


def test_extract_chips_real_thermal_flight_preserves_temperature_differences(real_data, tmp_path):
    file = real_data / "imagery/thermal/airborne_3p6m_am.tif"
    rows = 100 + 20 * np.arange(10)
    columns = 20 + 12 * np.arange(10)
    with rasterio.open(file) as raster:
        expected_k = raster.read(1)[rows, columns]
        points = gpd.points_from_xy(*raster.xy(rows, columns), crs=raster.crs)
    footprints = generate_terrace().set_geometry(points.buffer(1))
    chips = extract_chips_by_id(tmp_path, "thermal", str(file), footprints)
    levels = np.array([chips[f"h{index}"][2, 1, 1] for index in range(10)])
    actual_k = levels / GREY * THERMAL_RANGES_K[2]
    assert np.ptp(expected_k) > 2
    np.testing.assert_allclose(actual_k - actual_k[0], expected_k - expected_k[0], atol=0.3)


def test_validate_thermal_kilometre_pixels_fail(real_data, tmp_path):
    footprints = generate_terrace().set_geometry(generate_terrace().translate(271_000, -485_000))
    source = {"path": str(real_data / "imagery/thermal/london_modis_day_night.tif"), "scale": 0.02}
    sources = validate_region(tmp_path, footprints, thermal=source)
    (failure,) = sources["thermal"].record.summary.failures
    assert "too coarse to show a building" in failure


def parse_gps_angle(sexagesimal, hemisphere):
    degrees, minutes, seconds = sexagesimal
    angle = float(degrees + minutes / 60 + seconds / 3600)
    return -angle if hemisphere in "SW" else angle


def test_validate_photos_real_panorama_is_located_by_exif(real_data, tmp_path):
    file = real_data / "imagery/panoramas/theta_R0012872.jpg"
    gps = Image.open(file).getexif().get_ifd(ExifTags.IFD.GPSInfo)
    lat = parse_gps_angle(gps[ExifTags.GPS.GPSLatitude], gps[ExifTags.GPS.GPSLatitudeRef])
    lon = parse_gps_angle(gps[ExifTags.GPS.GPSLongitude], gps[ExifTags.GPS.GPSLongitudeRef])
    footprint = shapely.box(lon, lat, lon + 1e-4, lat + 1e-4)
    buildings = generate_terrace(1).set_geometry([footprint], crs=4326)
    sources = validate_region(tmp_path, buildings, photos=str(file))
    (photo,) = sources["photos"].kept.itertuples()
    assert photo.panorama
    assert np.isnan(photo.heading)
    assert sources["buildings"].kept.distance(shapely.Point(photo.x, photo.y))[0] < 0.01
