"""From files to a release, for 200,000 buildings and for two million: real towns on a grid.

python -m benchmarks.country
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from benchmarks.processes import measure_process_tree
from benchmarks.towns import LABELS, get_source_paths
from urbanlens.config import BuildingSource, Source
from urbanlens.sources.regions import read_geometry
from urbanlens.workspace.runs import list_runs
from urbanlens.workspace.store import Workspace

_TOWNS, _SPACING_M, _ACROSS = ["vichy", "berlin", "paris", "lyon"], 20_000, 11
_CONFIG = """
[regions.country]
buildings = { path = "buildings.parquet", height = "height" }
streets = "streets.parquet"
boundary = "boundary.parquet"
[models.height]
"""


def read_centred_town(town):
    """Its footprints, heights and streets, round the origin."""
    files = get_source_paths(town)
    source = BuildingSource(path=files["buildings"], **LABELS[town])
    reading = read_geometry("buildings", source, [Path(source.path)], None)
    ways = read_geometry(
        "streets", Source(path=files["streets"]), [Path(files["streets"])], reading.projection
    )
    middle = shapely.total_bounds(reading.geometries).reshape(2, 2).mean(axis=0)
    shapes = (
        shapely.transform(s.geometries[s.is_distinct], lambda xy: xy - middle)
        for s in (reading, ways)
    )
    return *shapes, reading.rows["height_m"].fillna(3 * reading.rows["levels"])[
        reading.is_distinct
    ].to_numpy()


def write_country(directory, count):
    towns, parts, total = [read_centred_town(town) for town in _TOWNS], [], 0
    while total < count:
        footprints, streets, heights = towns[len(parts) % len(towns)]
        place = np.array(divmod(len(parts), _ACROSS)) * _SPACING_M + [600_000, 6_500_000]
        moved = [
            shapely.transform(s, place.__add__) for s in (footprints[: count - total], streets)
        ]
        parts.append(
            (*moved, [shapely.box(*shapely.total_bounds(moved[0]))], heights[: count - total])
        )
        total += len(moved[0])
    *layers, heights = (np.concatenate(reading) for reading in zip(*parts, strict=True))
    for name, shapes in zip(["buildings", "streets", "boundary"], layers, strict=True):
        columns = {"height": heights} if name == "buildings" else {}
        gpd.GeoDataFrame(columns, geometry=shapes, crs=2154).to_parquet(
            directory / f"{name}.parquet"
        )
    (directory / "urbanlens.toml").write_text(_CONFIG)


def measure_run(count, directory):
    """Each step's seconds from its first start to its last end, and the peak in GB."""
    write_country(directory, count)
    workspace, peaks = Workspace(directory / "workspace"), Counter()

    def watch(size):
        for step in (step for run in list_runs(workspace) for step in run.list_steps()):
            if step.seconds is None:
                peaks[step.step] = max(peaks[step.step], size / 1e9)

    seconds, peak = measure_process_tree(
        [sys.executable, "-m", "urbanlens", "run", directory], watch
    )
    steps = pd.DataFrame(map(dict, list_runs(workspace)[0].list_steps()))
    steps["ended"] = steps["started"] + pd.to_timedelta(steps["seconds"], "s")
    by_step = steps.groupby("step", sort=False)
    spans = (by_step["ended"].max() - by_step["started"].min()).dt.total_seconds()
    table = pd.DataFrame({"seconds": spans, "GB": spans.index.map(peaks)})
    table.loc["all"] = seconds, peak / 1e9
    print(f"{count:,} buildings\n{table.round(1)}", flush=True)
    return seconds - spans["publish"], peak


def main():
    measurements = []
    for count in 200_000, 2_000_000:
        with tempfile.TemporaryDirectory() as directory:
            measurements.append(measure_run(count, Path(directory)))
    (small, _), (large, peak) = measurements
    print(f"Without the online store, {large / small:.1f} times as long.")
    sys.exit(int(large > 12 * small or peak > 6e9))


if __name__ == "__main__":
    main()
