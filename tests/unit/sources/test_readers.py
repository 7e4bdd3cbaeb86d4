"""The reading of footprints and streets from vector files."""

import functools
import gzip
import http.server
import threading
import zipfile

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from tests.towns import CRS, generate_houses, generate_streets, georeference
from urbanlens import api
from urbanlens.config import BuildingSource, Source
from urbanlens.errors import InputError
from urbanlens.geo.crs import format_crs
from urbanlens.io import vectors
from urbanlens.io.files import hash_files, open_local_files
from urbanlens.sources.footprints import read_footprints
from urbanlens.sources.regions import read_geometry


def read_source(path, role="buildings", **options):
    source = (BuildingSource if role == "buildings" else Source)(path=str(path), **options)
    with open_local_files(source.path) as files:
        return read_geometry(role, source, files, None)


def write_table(table, path):
    if path.suffix == ".parquet":
        table.to_parquet(path)
    else:
        table.to_file(path)
    return path


def write_zip(path, files, directory=""):
    with zipfile.ZipFile(path, "w") as archive:
        for file in files:
            archive.write(file, directory + file.name)
    return path


def assert_houses(reading, count=30):
    assert shapely.area(reading.geometries) == pytest.approx([80] * count, rel=3e-3)
    assert list(reading.rows["height_m"]) == [6.5] * count


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "geojson", "fgb", "gml", "parquet", "sqlite"])
def test_read_geometry_each_format_returns_same_footprints(tmp_path, suffix):
    assert_houses(
        read_source(write_table(generate_houses(), tmp_path / f"bâti 1.{suffix}"), height="Height")
    )


@pytest.mark.parametrize("suffix", ["gpkg", "shp", "parquet"])
@pytest.mark.parametrize("directory", ["", "export/data/"])
def test_read_geometry_zip_finds_dataset_in_any_directory(tmp_path, suffix, directory):
    write_table(generate_houses(), tmp_path / f"b.{suffix}")
    (tmp_path / "metadata.json").write_text("{}")
    assert_houses(
        read_source(
            write_zip(tmp_path / "x.zip", list(tmp_path.iterdir()), directory), height="height"
        )
    )


def test_read_geometry_gzip_returns_footprints(tmp_path):
    text = write_table(generate_houses(), tmp_path / "b.geojson").read_bytes()
    (tmp_path / "c.geojson.gz").write_bytes(gzip.compress(text))
    assert_houses(read_source(tmp_path / "c.geojson.gz", height="height"))


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}, {"encoding": "utf-8-sig"}])
def test_read_geometry_wkt_csv_in_any_dialect_returns_footprints(tmp_path, style):
    generate_houses().to_wkt().to_csv(tmp_path / "b.csv", index=False, **style)
    assert_houses(read_source(tmp_path / "b.csv", height="height", crs=CRS))


def test_read_geometry_csv_with_title_and_empty_rows_returns_footprints(tmp_path):
    rows = generate_houses().to_wkt().to_csv(index=False, sep=";", lineterminator="\r\n")
    (tmp_path / "b.csv").write_text(f"Geometry of homes, 2026\r\n;\r\n{rows}" + ";\r\n" * 9)
    assert_houses(read_source(tmp_path / "b.csv", height="height", crs=CRS))


def test_read_geometry_glob_of_mixed_crs_merges_tiles(tmp_path):
    write_table(generate_houses()[:10], tmp_path / "tile1.shp")
    write_table(generate_houses()[10:].to_crs(4326), tmp_path / "tile2.shp")
    write_table(generate_houses()[:0], tmp_path / "tile3.gpkg")
    assert_houses(read_source(tmp_path / "tile*", height="height"))


def test_read_geometry_url_downloads_and_redacts_token(tmp_path):
    write_table(generate_houses(), tmp_path / "b.gpkg")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        base_url = f"http://127.0.0.1:{server.server_port}"
        assert_houses(read_source(f"{base_url}/b.gpkg?token=hush", height="height"))
        with pytest.raises(InputError, match=r"gone\.gpkg: it could not be fetched") as error:
            read_source(f"{base_url}/gone.gpkg?token=hush")
        server.shutdown()
    assert "hush" not in str(error.value)


def test_read_geometry_several_layers_selects_by_type_or_name(tmp_path):
    path = tmp_path / "town.gpkg"
    generate_streets().to_file(path, layer="roads")
    generate_houses().to_file(path, layer="homes")
    assert_houses(read_source(path, height="height"))
    assert len(read_source(path, "streets").rows) == 3
    generate_houses(5).to_file(path, layer="sheds")
    with pytest.raises(InputError, match=r"several layers \(roads, homes, sheds\). Set layer"):
        read_source(path)
    assert len(read_source(path, layer="Sheds").rows) == 5


@pytest.mark.parametrize("crs", [4326, 3857, 3034, "+proj=utm +zone=31 +units=ft +datum=WGS84"])
def test_read_geometry_distorting_crs_is_replaced(tmp_path, crs):
    reading = read_source(
        write_table(generate_houses().to_crs(crs), tmp_path / "b.gpkg"),
        height="height",
        height_unit="m",
    )
    assert format_crs(reading.projection) == "EPSG:32631"
    assert_houses(reading)


def test_read_geometry_degrees_without_crs_are_accepted(tmp_path):
    table = generate_houses().to_crs(4326).set_crs(None, allow_override=True)
    assert_houses(read_source(write_table(table, tmp_path / "b.parquet"), height="height"))


@pytest.mark.parametrize(
    ("actual", "declared", "message"),
    [
        (2154, 4326, "are not degrees, but the file declares EPSG:4326"),
        (4326, 2154, "look like degrees, but the file declares EPSG:2154"),
        (4326, 3857, "look like degrees"),
        (2154, 27700, "far outside the area of their CRS"),
        (2154, None, "come with no CRS"),
    ],
)
def test_read_geometry_wrong_crs_raises_unless_overridden(tmp_path, actual, declared, message):
    table = generate_houses().to_crs(actual).set_crs(declared, allow_override=True)
    path = write_table(table, tmp_path / "b.parquet")
    with pytest.raises(InputError, match=f"b.parquet: coordinates near .*{message}.*Set crs"):
        read_source(path)
    assert_houses(read_source(path, height="height", crs=f"epsg:{actual}"))


def test_read_geometry_latitude_over_90_raises(tmp_path):
    tokyo = gpd.GeoDataFrame(geometry=[shapely.box(35.7, 139.7, 35.7001, 139.7001)], crs=4326)
    with pytest.raises(InputError, match="latitude first"):
        read_source(write_table(tokyo, tmp_path / "b.gpkg"))


def test_read_geometry_3d_invalid_and_collection_become_valid_polygons(tmp_path):
    shapes = [
        shapely.force_3d(shapely.box(0, 0, 10, 10), 35),
        shapely.Polygon([(20, 0), (30, 10), (30, 0), (20, 10)]),
        shapely.GeometryCollection([shapely.box(40, 0, 45, 5), shapely.Point(0, 0)]),
    ]
    table = georeference(shapes)
    table.geometry = [shapely.force_3d(table.geometry[0], 35), *table.geometry[1:]]
    reading = read_source(write_table(table, tmp_path / "b.parquet"))
    assert list(shapely.area(reading.geometries)) == [100, 50, 25]
    assert shapely.is_valid(reading.geometries).all()
    assert not shapely.has_z(reading.geometries).any()
    assert list(reading.rows["repaired"]) == [False, True, False]


def test_read_footprints_equivalent_rings_keep_labelled_duplicate(tmp_path):
    ring = [(0, 0), (9, 0), (9, 5), (0, 5)]
    copies = [shapely.Polygon(r) for r in (ring, ring[::-1], ring[2:] + ring[:2], [ring[0], *ring])]
    shapes = [*copies, shapely.MultiPolygon(copies[:1]), shapely.box(0, 0, 9, 5.01)]
    table = georeference(shapes, height=[None, None, 7, None, None, None])
    rows = read_source(write_table(table, tmp_path / "b.parquet"), height="height").rows
    assert list(rows["duplicate"]) == [True, True, False, True, True, False]
    assert rows["building_id"].nunique() == 2


def test_read_footprints_hashed_id_is_independent_of_format_and_order(tmp_path):
    before = read_source(write_table(generate_houses(), tmp_path / "a.shp")).rows["building_id"]
    after = read_source(write_table(generate_houses(40)[::-1], tmp_path / "b.geojson")).rows[
        "building_id"
    ]
    assert list(after[::-1][:30]) == list(before)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["007", " 8 ", "=A1"], ["007", "8", "=A1"]),
        ([1.0, 100012345678.0, 3], ["1", "100012345678", "3"]),
    ],
)
def test_read_footprints_id_column_is_kept_as_text(tmp_path, cells, expected):
    path = write_table(generate_houses(3, ref=cells), tmp_path / "b.gpkg")
    assert list(read_source(path, id="ref").rows["building_id"]) == expected


@pytest.mark.parametrize("suffix", ["gpkg", "parquet"])
def test_read_footprints_large_integer_ids_with_null_stay_exact(tmp_path, suffix):
    table = generate_houses(3, ref=pd.array([2**60 + 1, None, 2**60 + 3], "Int64"))
    ids = read_source(write_table(table, tmp_path / f"b.{suffix}"), id="ref").rows["building_id"]
    assert [ids[0], ids[2]] == [str(2**60 + 1), str(2**60 + 3)]


def test_read_footprints_default_id_column_is_used_only_if_unique(tmp_path):
    key = write_table(generate_houses(3, ID=["a", "b", "c"]), tmp_path / "key.gpkg")
    kind = write_table(generate_houses(3, ID=["a", "a", "a"]), tmp_path / "kind.gpkg")
    assert list(read_source(key).rows["building_id"]) == ["a", "b", "c"]
    assert list(read_source(kind).rows["building_id"]) == list(
        read_source(key, id=False).rows["building_id"]
    )


def test_read_footprints_heights_with_units_are_parsed(tmp_path):
    cells = ["12", "12,5", " 7.5 M", "40'", "650 cm", "N/A", None, "tall"]
    rows = read_source(
        write_table(generate_houses(8, height=cells), tmp_path / "b.gpkg"), height="height"
    ).rows
    np.testing.assert_allclose(rows["height_m"], [12, 12.5, 7.5, 12.192, 6.5, *[np.nan] * 3])
    assert list(rows["height_unreadable"]) == [False] * 7 + [True]


def test_read_footprints_missing_column_raises_with_suggestion(tmp_path):
    with pytest.raises(InputError, match=r"the column 'hieght' is missing\. Did you mean 'height'"):
        read_source(write_table(generate_houses(), tmp_path / "b.gpkg"), height="hieght")


@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "shp", "parquet"])
def test_read_geometry_empty_file_raises(tmp_path, suffix):
    path = write_table(generate_houses()[:0], tmp_path / f"b.{suffix}")
    with pytest.raises(InputError, match="is empty: it has no rows"):
        read_source(path, height="height")
    path.write_bytes(b"")
    with pytest.raises(InputError, match=r"is empty \(0 bytes\)"):
        read_source(path)


@pytest.mark.parametrize("suffix", ["gpkg", "geojson", "shp", "fgb", "parquet"])
def test_read_geometry_truncated_file_raises(tmp_path, suffix):
    path = write_table(generate_houses(2000), tmp_path / f"b.{suffix}")
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * 0.95)])
    with pytest.raises(InputError, match="cannot be read as geodata"):
        read_source(path)


def test_read_footprints_lines_raise(tmp_path):
    with pytest.raises(
        InputError, match=r"none of its 3 rows is a usable polygon \(found: linestring"
    ):
        read_source(write_table(generate_streets(), tmp_path / "b.gpkg"))


def test_read_geometry_plain_parquet_raises(tmp_path):
    pd.DataFrame({"height": [3]}).to_parquet(tmp_path / "b.parquet")
    with pytest.raises(InputError, match="Write it as GeoParquet"):
        read_source(tmp_path / "b.parquet")


def test_read_geometry_over_row_limit_raises(tmp_path, monkeypatch):
    monkeypatch.setattr(vectors, "MAX_ROWS", 29)
    with pytest.raises(InputError, match="over 29 rows"):
        read_source(write_table(generate_houses(), tmp_path / "b.gpkg"))


def test_hash_files_changed_sidecar_or_vrt_target_changes_hash(tmp_path):
    path = write_table(generate_houses(), tmp_path / "b.shp")
    vrt = tmp_path / "all.vrt"
    vrt.write_text(
        '<OGRVRTDataSource><OGRVRTLayer name="b">'
        '<SrcDataSource relativeToVRT="1">b.shp</SrcDataSource></OGRVRTLayer></OGRVRTDataSource>'
    )
    assert_houses(read_source(vrt, height="height"))
    before = {hash_files([path]), hash_files([vrt])}
    write_table(generate_houses(height=np.full(30, 9.0)), path)
    assert not before & {hash_files([path]), hash_files([vrt])}


def test_read_geometry_osm_returns_only_buildings_and_drivable_streets(tmp_path):
    corners = [(0, 0), (1, 0), (1, 1), (0, 1)]
    nodes = "".join(
        f'<node id="{i}" lon="{7 + x / 1e4}" lat="{45 + y / 1e4}"/>'
        for i, (x, y) in enumerate(corners, 1)
    )
    ways = "".join(
        f'<way id="{i}">{"".join(f"<nd ref={str(n)!r}/>" for n in refs)}'
        f'<tag k="{key}" v="{value}"/><tag k="height" v="9 m"/></way>'
        for i, refs, key, value in [
            (1, [1, 2, 3, 4, 1], "building", "yes"),
            (2, [1, 2, 3, 1], "landuse", "grass"),
            (3, [1, 2], "highway", "residential"),
            (4, [3, 4], "highway", "footway"),
        ]
    )
    path = tmp_path / "town.osm"
    path.write_text(f'<?xml version="1.0"?><osm version="0.6">{nodes}{ways}</osm>')
    rows = read_source(path, height="height").rows
    assert rows[["building_id", "height_m"]].to_numpy().tolist() == [["way/1", 9]]
    streets = read_source(path, "streets")
    assert (len(streets.rows), streets.from_osm) == (1, True)


def test_read_geometry_tile_outside_projection_raises(tmp_path):
    write_table(generate_houses(), tmp_path / "a.gpkg")
    write_table(generate_houses().to_crs(4326).translate(10, 20), tmp_path / "b.gpkg")
    with pytest.raises(
        InputError, match=r"b\.gpkg: the buildings lie near 63\.6.*not true to scale"
    ):
        read_source(tmp_path / "*.gpkg")


@pytest.mark.parametrize("lonlat", [(3.88, 43.6), (-4.25, 55.86), (49.9, 10.4)])
def test_features_swapped_axes_in_valid_range_raise(tmp_path, lonlat):
    local_crs = f"+proj=aeqd +lon_0={lonlat[0]} +lat_0={lonlat[1]}"
    shapes = [
        shapely.affinity.rotate(shapely.box(n * 20, 0, n * 20 + 9, 12), n * 7) for n in range(60)
    ]
    footprints = gpd.GeoSeries(shapes, crs=local_crs).to_crs(4326)
    footprints.to_file(tmp_path / "right.geojson")
    footprints.transform(lambda xy: xy[:, ::-1]).to_file(tmp_path / "swapped.geojson")
    assert api.features(tmp_path / "right.geojson")["area"].mean() == pytest.approx(108, rel=0.01)
    with pytest.raises(InputError, match="latitude first"):
        api.features(tmp_path / "swapped.geojson")


@pytest.mark.parametrize("missing_suffix", ["shx", "dbf", "prj"])
def test_features_shapefile_without_sidecar_raises(tmp_path, missing_suffix):
    path = tmp_path / "b.shp"
    generate_houses().to_file(path)
    path.with_suffix(f".{missing_suffix}").unlink()
    with pytest.raises(InputError, match="no CRS" if missing_suffix == "prj" else missing_suffix):
        api.features(BuildingSource(path=str(path), height="height"))


@pytest.mark.parametrize(
    ("column", "crs", "levels", "evidence"),
    [
        ("Height (ft)", 2154, 9, "named so"),
        ("roof", "+proj=utm +zone=31 +units=us-ft", 9, "its coordinates are"),
        ("roof", 2154, 3, "a storey"),
    ],
)
def test_read_footprints_heights_possibly_in_feet_require_unit(
    tmp_path, column, crs, levels, evidence
):
    table = generate_houses(**{column: 30.0}, levels=levels).to_crs(crs)
    path = write_table(table, tmp_path / "b.parquet")
    settings = {"path": str(path), "height": column, "levels": "levels"}
    with pytest.raises(InputError, match=f"may be feet, since .*{evidence}"):
        read_footprints([path], BuildingSource(**settings), None)
    result = read_footprints([path], BuildingSource(**settings, height_unit="ft"), None)
    assert result.rows["height_m"].mean() == pytest.approx(9.144)
