"""The config and the input files of the demo project."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from urbanlens.demo import rasters, registers
from urbanlens.demo.panoramas import write_panoramas
from urbanlens.demo.town import SyntheticTown, generate_town
from urbanlens.demo.traits import generate_traits, generate_zones

CONFIG = """\
# A synthetic town. Its scores say nothing about accuracy on real ones.
workspace = "workspace"

[regions.synthetic_town]
buildings = { path = "buildings.gpkg", id = "id", height = "height", use = "use" }
streets = "streets.parquet"
boundary = "boundary.geojson"
certificates = { path = "certificates.csv", uprns = "uprns.csv" }
census = { areas = "zones.gpkg", code = "code", tables = ["tenure.csv"] }
zones = { path = "zones.gpkg", code = "code", deprivation = "deprivation.csv" }
aerial = "aerial/*.tif"
thermal = "thermal/*.tif"
photos = "photos.csv"
synthetic = true

[models.height]
gate = { max_mae = 2.5 }

[models.energy]
high_bands = "ABC"
gate = { min_f1 = 0.60 }
# Small and untrained, so that the demo is quick and downloads nothing. That is enough for plain
# colours. For real imagery, remove this line.
backbone = { name = "resnet10t", pretrained = false, image_size = 64 }

[models.wellbeing]
backbone = { name = "resnet10t", pretrained = false, image_size = 64 }

[models.wellbeing.outcomes.income]
path = "outcomes.csv"
column = "median_income"
better = "higher"
gate = { max_mae = 2.0 }

[models.wellbeing.outcomes.health]
path = "outcomes.csv"
column = ["Bad health", "Very bad health"]
of = "All people"
better = "lower"
"""
FILES = [
    "buildings.gpkg",
    "streets.parquet",
    "boundary.geojson",
    "zones.gpkg",
    "tenure.csv",
    "deprivation.csv",
    "outcomes.csv",
    "uprns.csv",
    "certificates.csv",
    "aerial",
    "thermal",
    "photos",
    "photos.csv",
]


def write_files(output_directory: Path, town: SyntheticTown | None = None) -> None:
    """Write the entries of `FILES` that do not exist yet.

    Args:
        output_directory: An existing directory.
        town: The town to write. By default it is the result of `generate_town()`.
    """
    buildings, streets, boundary = town or generate_town()
    rng = np.random.default_rng(1)
    zones = generate_zones(buildings, rng)
    traits = generate_traits(buildings, zones, rng)
    dwellings = registers.generate_dwellings(buildings, traits["efficiency"])
    writers: dict[str, Callable[[Path], None]] = {
        "buildings.gpkg": buildings.to_file,
        "streets.parquet": streets.to_parquet,
        "boundary.geojson": boundary.to_crs("EPSG:4326").to_file,
        "zones.gpkg": zones[["code", "geometry"]].to_file,
        "tenure.csv": partial(registers.write_census, zones),
        "deprivation.csv": partial(registers.write_deprivation, zones),
        "outcomes.csv": partial(registers.write_outcomes, zones),
        "uprns.csv": partial(registers.write_uprns, dwellings),
        "certificates.csv": partial(registers.write_certificates, dwellings),
        "aerial": partial(rasters.write_aerial, buildings, traits["roof"]),
        "thermal": partial(rasters.write_thermal, buildings, traits["insulation"]),
        "photos.csv": partial(write_panoramas, buildings, traits["walls"], streets, zones),
    }
    for name, write in writers.items():
        path = output_directory / name
        if not path.exists():
            write(path)
