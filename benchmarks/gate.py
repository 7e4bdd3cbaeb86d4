"""Compare the gate's height scores with the true errors on labels that the run was not given.

    python -m benchmarks.gate [SCENARIO ...] [--towns TOWN ...] [--separate]

It prints a table, and exits with 1 if a reported error is over 20% below the true one, or if the
interval covers under 86% or over 94% of scattered or block-wise hidden heights.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import tomli_w

from benchmarks.towns import LABELS, get_source_paths
from urbanlens import api
from urbanlens.config import BuildingSource
from urbanlens.models.height.labels import MIN_AREA_M2, MIN_HEIGHT_M

THIRDS = {"west": (0, 1), "east": (0, -1), "south": (1, 1), "north": (1, -1)}
SCENARIOS = ["gaps", "blocks", *THIRDS]
HIDDEN_SHARE, BLOCK_SIZE_M = 0.2, 170
STOREY_HEIGHT_M = 3.0
MIN_COVERAGE_ROWS = 500


def read_town(town):
    """Return the footprints in metres, with `id` and the usable `truth` inside the boundary."""
    files = get_source_paths(town)
    path = files["buildings"]
    table = gpd.read_parquet(path) if path.endswith(".parquet") else gpd.read_file(path)
    table = table.to_crs(table.estimate_utm_crs())
    source = BuildingSource(path=path, **LABELS[town])
    y_true = pd.to_numeric(table[source.height or source.levels], errors="coerce")
    y_true *= STOREY_HEIGHT_M if source.levels else 1
    is_usable = (y_true >= MIN_HEIGHT_M) & (table.area >= MIN_AREA_M2)
    if "boundary" in files:
        boundary = gpd.read_file(files["boundary"]).to_crs(table.crs).union_all()
        is_usable &= table.centroid.within(boundary)
    columns = {"id": [f"b{index}" for index in range(len(table))], "truth": y_true.where(is_usable)}
    return gpd.GeoDataFrame(columns, geometry=table.geometry)


def select_hidden_rows(town, scenario):
    xy = town.centroid.get_coordinates().to_numpy()
    generator = np.random.default_rng(1)
    if scenario == "gaps":
        return generator.random(len(town)) < HIDDEN_SHARE
    if scenario == "blocks":
        blocks = np.unique(xy // BLOCK_SIZE_M, axis=0, return_inverse=True)[1]
        return (generator.random(blocks.max() + 1) < HIDDEN_SHARE)[blocks]
    axis, sign = THIRDS[scenario]
    offsets = sign * xy[:, axis]
    return offsets > np.quantile(offsets[town["truth"].notna()], 1 / 3)


def run_scenario(directory, towns, scenario):
    """Run one config of `towns`, and yield each one's reported and true scores."""
    regions, hidden = {}, {}
    for name, town in towns.items():
        is_hidden = select_hidden_rows(town, scenario)
        hidden[name] = town[is_hidden].dropna(subset="truth").set_index("id")["truth"]
        labelled = town.assign(height=town["truth"].mask(is_hidden)).drop(columns="truth")
        labelled.to_parquet(directory / f"{name}.parquet")
        buildings = {"path": f"{name}.parquet", "height": "height"}
        buildings |= {key: value for key, value in LABELS[name].items() if key == "height_to"}
        regions[name] = get_source_paths(name) | {"buildings": buildings}
    config = {"regions": regions, "models": {"height": {}}}
    (directory / "urbanlens.toml").write_text(tomli_w.dumps(config))
    (directory / "workspace/current.json").unlink(missing_ok=True)
    statuses = api.run(directory).models["height"].regions
    estimates = api.predictions("height", directory, candidate=True)
    for name, y_true in hidden.items():
        rows = estimates[estimates["region"] == name].join(y_true, on="building_id", how="inner")
        yield {
            "scenario": scenario,
            "town": name,
            "hidden": len(rows),
            "passed": statuses[name].passed,
            "blocks_mae": statuses[name].metrics["blocks_mae"],
            "reported_mae": statuses[name].metrics["mae"],
            "true_mae": (rows["height_m"] - rows["truth"]).abs().mean(),
            "no_interval": rows["height_low_m"].isna().mean(),
            "coverage": rows["truth"].between(rows["height_low_m"], rows["height_high_m"]).mean(),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=SCENARIOS)
    parser.add_argument("--towns", nargs="+", default=list(LABELS))
    parser.add_argument("--separate", action="store_true", help="A config for each town.")
    parser.add_argument("--directory", type=Path, help="Keeps features between benchmarks.")
    options = parser.parse_args()
    towns = {name: read_town(name) for name in options.towns}
    configs = [{name: town} for name, town in towns.items()] if options.separate else [towns]
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for scenario in options.scenarios:
            for config in configs:
                rows += run_scenario(options.directory or Path(scratch), config, scenario)
    table = pd.DataFrame(rows)
    table["ratio"] = table["reported_mae"] / table["true_mae"]
    print(table.round(3).to_string(index=False))
    calibrated = table[~table["scenario"].isin(THIRDS) & (table["hidden"] >= MIN_COVERAGE_ROWS)]
    sys.exit(
        int((table["ratio"] < 0.8).any() or not calibrated["coverage"].between(0.86, 0.94).all())
    )


if __name__ == "__main__":
    main()
