"""Write a small generated town, run the installed urbanlens on it, and archive the result.

    python make_fixture.py DIRECTORY ARCHIVE.tar.xz

Run it with a released version, to store a workspace of that version's format. `format_1.tar.xz` is
from commit 54ce174, where `generate_town` is named `generate`: to rebuild it, change that import.
"""

import shutil
import sys
import tarfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely
from PIL import Image

from urbanlens import api
from urbanlens.demo.town import generate_town

ZONE_COUNT = 400
CONFIG = """\
[regions.town]
buildings = { path = "buildings.parquet", height = "height", energy_band = "band" }
streets = "streets.parquet"
synthetic = true

[regions.county]
zones = "zones.parquet"
photos = "photos.csv"
synthetic = true

[models.height]
max_trees = 30

[models.energy]
sources = ["form"]
estimator = "trees"

[models.wellbeing]
backbone = { name = "test_convnext", pretrained = false, image_size = 32 }
max_epochs = 1
outcomes.income = { path = "outcomes.csv", column = "income", better = "higher" }
"""


def write_town(directory, generator):
    """Write buildings whose energy band follows from their area, and their streets."""
    buildings, streets, _ = generate_town(blocks_across=7)
    size_rank = buildings.area.rank(pct=True) + generator.normal(0, 0.1, len(buildings))
    buildings["band"] = np.where(size_rank > 0.5, "C", "E")
    buildings.drop(columns="use").to_parquet(directory / "buildings.parquet")
    streets.to_parquet(directory / "streets.parquet")


def write_county(directory, generator):
    """Write zones with one photo each, whose brightness encodes the zone's income."""
    x, y = 500 * np.array(np.divmod(np.arange(ZONE_COUNT), 20)) + [[300_000], [600_000]]
    codes = [f"Z{index:03}" for index in range(ZONE_COUNT)]
    boxes = shapely.box(x, y, x + 500, y + 500)
    zones = gpd.GeoDataFrame({"code": codes}, geometry=boxes, crs=27700)
    zones.to_parquet(directory / "zones.parquet")
    income = generator.permutation(ZONE_COUNT)
    pd.DataFrame({"code": codes, "income": income}).to_csv(directory / "outcomes.csv", index=False)
    (directory / "photos").mkdir()
    for code, value in zip(codes, income, strict=True):
        pixels = (generator.integers(0, 20, (2, 2, 3)) + value // 2).astype(np.uint8)
        Image.fromarray(pixels).resize((64, 64), 0).save(directory / f"photos/{code}.png")
    points = zones.centroid.to_crs(4326)
    photos = {"file": [f"photos/{code}.png" for code in codes], "lon": points.x, "lat": points.y}
    pd.DataFrame(photos).to_csv(directory / "photos.csv", index=False)


def main(directory, archive):
    directory.mkdir(parents=True)
    generator = np.random.default_rng(0)
    write_town(directory, generator)
    write_county(directory, generator)
    (directory / "urbanlens.toml").write_text(CONFIG)
    status = api.run(directory)
    (directory / "status.json").write_text(status.model_dump_json())
    for model in status.models:
        api.export(model, directory, output=directory / f"{model}-export.parquet")
    shutil.rmtree(directory / "workspace/feast")
    for path in [*directory.rglob("*.html"), *directory.rglob("*.log")]:
        path.unlink()
    with tarfile.open(archive, "w:xz") as output:
        output.add(directory, ".")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
