import numpy as np
import pandas as pd
import pytest
import shapely
from PIL import Image

from tests.regions import generate_terrace, validate_region
from urbanlens.features.imagery.facades import choose_views, list_facade_views
from urbanlens.features.imagery.views import render_view

# The second building is north of the first, which hides it from the origin.
FOOTPRINTS = np.array([shapely.box(-10, 10, 10, 20), shapely.box(-5, 30, 5, 40)])


def create_photos(*poses, panorama=False):
    """Return a table of photos. Each pose is x, y and a heading."""
    photos = pd.DataFrame(poses, columns=["x", "y", "heading"], dtype=float)
    return photos.assign(field_of_view=90.0, panorama=panorama, digest="0")


def match_photos(photos):
    return choose_views(FOOTPRINTS, np.arange(2), photos)


def test_choose_views_oblique_heading_spans_footprint_plus_margin():
    matches = match_photos(create_photos((0, 0, 20)))
    assert matches.loc[0].to_dict() == pytest.approx({"photo": 0, "left": -75, "right": 35})


def test_choose_views_several_photos_selects_nearest_facing_unobstructed():
    photos = create_photos((0, 5, 180), (0, 4, np.nan), (0, 0, 0), (0, -9, 0), (45, 35, 270))
    assert match_photos(photos)["photo"].to_dict() == {0: 2, 1: 4}


def test_choose_views_obstructed_or_distant_building_is_omitted():
    assert list(match_photos(create_photos((0, 0, 0), (70, 35, 270))).index) == [0]


@pytest.mark.parametrize("heading", [0, 100, 180, 300])
def test_list_facade_views_panorama_is_centred_on_building(heading):
    bearings = (np.arange(1024) * 360 / 1024 + heading) % 360 - 180
    building_columns = np.where(abs(bearings) < 45, 255, 0).astype(np.uint8)
    photos = create_photos((0, 0, heading), panorama=True)
    ((_, photo_view),) = list_facade_views(match_photos(photos), photos)
    image = render_view(np.tile(building_columns, (3, 512, 1)), photo_view.view)
    row = image[0, round(0.6 * image.shape[1])]
    assert list(row[[0, len(row) // 2, -1]]) == [0, 255, 0]
    assert abs(np.flatnonzero(row > 128).mean() - len(row) / 2) < 2


def test_validate_photos_table_locates_valid_rows_and_quarantines_others(tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (100, 150, 3), np.uint8)
    for offset, file_name in enumerate(["a.jpg", "distant.jpg", "unlocated.jpg"]):
        Image.fromarray(noise + offset).save(tmp_path / file_name)
    (tmp_path / "truncated.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:2000])
    centroid = generate_terrace().centroid[:1]
    lon, lat = centroid.to_crs(4326).get_coordinates().iloc[0]
    position = f"{lat:.7f};{lon:.7f}".replace(".", ",")
    lines = [
        "File;Lat;Lon",
        *(f"{stem}.jpg;{position}" for stem in ("a", "a", "truncated", "missing")),
        "distant.jpg;1;1",
        "unlocated.jpg;;",
    ]
    (tmp_path / "p.csv").write_text("\n".join(lines))
    result = validate_region(tmp_path, photos="p.csv")["photos"].unstored_result
    np.testing.assert_allclose(result.kept[["x", "y"]], centroid.get_coordinates(), atol=0.05)
    assert list(result.quarantine["reason"]) == [
        "a copy of another photo",
        "not a whole image, or too large",
        "no such file",
        "outside the region",
        "no position",
    ]
