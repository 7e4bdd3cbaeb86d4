import json
import zipfile

import numpy as np
import pytest
import shapely

from tests.towns import generate_houses
from urbanlens.config import BuildingSource
from urbanlens.errors import InputError
from urbanlens.sources.regions import read_geometry


def read_buildings(path, **options):
    source = BuildingSource(path=str(path), **options)
    return read_geometry("buildings", source, [path], None)


def generate_box_faces(left, width, bottom, top):
    """Return the floor and the roof of a box that is 10 m deep."""
    corners = (left, 0), (left + width, 0), (left + width, 10), (left, 10)
    return [[(468_000 + x, 5_752_000 + y, z) for x, y in corners] for z in (bottom, top)]


def format_gml_solid(left, width, bottom, top):
    polygons = ""
    for face in generate_box_faces(left, width, bottom, top):
        coordinates = " ".join(map(str, np.ravel([*face, face[0]])))
        ring = f"<LinearRing><posList>{coordinates}</posList></LinearRing>"
        polygons += f"<Polygon><exterior>{ring}</exterior></Polygon>"
    return f"<lod1Solid>{polygons}</lod1Solid>"


CITYGML = f"""<CityModel xmlns="http://www.opengis.net/citygml/2.0" xmlns:g="g">
<Envelope srsName="urn:adv:crs:ETRS89_UTM32*DE_DHHN2016_NH"/>
<Building g:id="declared">
  <measuredHeight>7.5</measuredHeight>{format_gml_solid(0, 5, 100, 109)}
</Building>
<Building g:id="parts">
  <BuildingPart>{format_gml_solid(20, 5, 100, 104)}</BuildingPart>
  <BuildingPart>{format_gml_solid(25, 3, 100, 112)}</BuildingPart>
</Building></CityModel>"""


@pytest.fixture(scope="module")
def citygml_buildings(tmp_path_factory):
    path = tmp_path_factory.mktemp("citygml") / "town.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("tiles/a.gml", CITYGML)
    return read_buildings(path, height="height")


def test_read_citygml_height_is_declared_or_else_that_of_tallest_part(citygml_buildings):
    heights = dict(citygml_buildings.rows[["building_id", "height_m"]].values)
    assert heights == {"declared": 7.5, "parts": 12}


def test_read_citygml_building_parts_are_merged_into_one_footprint(citygml_buildings):
    assert list(shapely.area(citygml_buildings.geometries)) == [50, 80]


def test_read_citygml_adv_identifier_resolves_to_epsg_code(citygml_buildings):
    assert citygml_buildings.projection.to_epsg() == 25832


def test_read_cityjson_elevation_attribute_is_not_used_as_height(tmp_path):
    boundaries = [[[0, 1, 2, 3]], [[4, 5, 6, 7]]]
    geometry = {"type": "MultiSurface", "lod": "1.2", "boundaries": boundaries}
    document = {
        "metadata": {"referenceSystem": "https://www.opengis.net/def/crs/EPSG/0/25832"},
        "CityObjects": {
            "a": {"type": "Building", "children": ["b"], "attributes": {"h_dak_max": 106}},
            "b": {"type": "BuildingPart", "geometry": [geometry]},
        },
        "vertices": [vertex for face in generate_box_faces(0, 5, 100, 106) for vertex in face],
    }
    (tmp_path / "a.json").write_text(json.dumps(document))
    buildings = read_buildings(tmp_path / "a.json", height="height")
    assert list(buildings.rows["height_m"]) == [6]
    assert buildings.geometries[0].area == 50


@pytest.mark.parametrize(
    ("file_name", "content"),
    [("a.gml", CITYGML[:-40]), ("a.json", '{"CityObjects": {"a": 1}}'), ("a.osm.pbf", "cut")],
    ids=["citygml", "cityjson", "osm"],
)
def test_read_geometry_corrupt_file_raises_with_its_name(tmp_path, file_name, content):
    (tmp_path / file_name).write_text(content)
    with pytest.raises(InputError, match=f"{file_name}: it cannot be read"):
        read_buildings(tmp_path / file_name)


def test_read_geometry_heights_with_units_are_converted_to_metres(tmp_path):
    cells = ["12 m", "40'", "12,5", "7'6\"", "9 metres", "30 feet", "tall"]
    generate_houses(len(cells), height=cells).to_file(tmp_path / "a.gml")
    heights = read_buildings(tmp_path / "a.gml", height="height").rows["height_m"]
    np.testing.assert_allclose(heights, [12, 12.192, 12.5, 2.286, 9, 9.144, np.nan])


def test_read_geometry_gml_file_creates_no_sidecar_file(tmp_path):
    generate_houses(3).to_file(tmp_path / "a.gml")
    original_files = set(tmp_path.iterdir())
    read_buildings(tmp_path / "a.gml")
    assert set(tmp_path.iterdir()) == original_files
