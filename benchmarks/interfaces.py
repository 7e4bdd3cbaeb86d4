"""Every feature through each interface, with peak memory: a small town, a large one, and the demo.

python -m benchmarks.interfaces [LARGE]

LARGE is a number of buildings. The default is ten times Montpellier's.
"""

import math
import statistics
import sys
import tempfile
from pathlib import Path

import pandas as pd
import psutil

from benchmarks.country import write_country
from benchmarks.processes import measure_process_tree
from benchmarks.towns import write_config
from tests.changes import edit_config, get_month_offset
from tests.commands import COMMAND, serve_workspace
from urbanlens import api
from urbanlens.config import Config


def measure_commands(directory, files):
    """The pipeline runs as `run`. The rest work on what it leaves."""
    streets = (
        "--streets",
        files.streets.path,
        *(["--boundary", files.boundary.path] if files.boundary else []),
    )
    for name, *arguments in [
        ["--help"],
        ["features", files.buildings.path, *streets, "-o", "f.parquet"],
        ["validate"],
        ["run"],
        ["run, a quiet month", "--month", get_month_offset(1), "--allow-future"],
        *(["export, " + kind, "height", "-o", f"h.{kind}"] for kind in ("parquet", "gpkg", "csv")),
        *([name] for name in ("status", "history", "report", "metrics", "prune")),
        ["card", "height"],
    ]:
        yield (
            name,
            *measure_process_tree([*COMMAND, name.partition(",")[0], *arguments], cwd=directory),
        )


def measure_functions(directory, files):
    """Each in a new process, with its imports."""
    boundary = files.boundary and files.boundary.path
    for call in (
        f"features{files.buildings.path, files.streets.path, boundary}",
        "predictions('height')",
        "status()",
    ):
        script = f"from urbanlens import api; api.{call}"
        yield (
            f"api.{call.partition('(')[0]}",
            *measure_process_tree([sys.executable, "-c", script], cwd=directory),
        )


def measure_requests(directory):
    """The first call, and the median of five more."""
    with serve_workspace(directory) as client:
        models, heights = (
            client.get("/v1/release").json()["models"],
            api.predictions("height", directory),
        )
        sample = heights.sample(100, random_state=0)
        ids, shape = (
            {"json": {"building_ids": list(sample["building_id"])}},
            sample.geometry.iloc[0],
        )
        calls = {
            "/v1/height": ids,
            "/v1/point": {"params": {"lon": shape.centroid.x, "lat": shape.centroid.y}},
            "/v1/height/features": {"params": {"bbox": "-180,-90,180,90", "limit": 1000}},
            "/v1/live/height": ids,
            "/v1/live/footprint": {"json": {"geometry": shape.__geo_interface__}},
        }
        if "wellbeing" in models:
            photo = next(directory.glob("photos/*")).read_bytes()
            calls |= {
                "/v1/energy": ids,
                "/v1/wellbeing": {"json": {"zone_ids": [models["wellbeing"]["examples"][0]["id"]]}},
                "/v1/uprn": {
                    "json": {"uprns": list(pd.read_csv(directory / "uprns.csv")["UPRN"][:100])}
                },
                "/v1/live/energy": ids,
                "/v1/live/energy/photos": {"files": {"facade": photo}},
                "/v1/live/wellbeing/photos": {"files": {"photos": photo}},
            }
        for route, given in calls.items():
            method = "GET" if "params" in given else "POST"
            responses = (
                client.request(method, route, **given).raise_for_status() for _ in range(6)
            )
            first, *later_seconds = (response.elapsed.total_seconds() for response in responses)
            peak = sum(
                process.memory_full_info().pss
                for process in psutil.Process().children(recursive=True)
            )
            yield from [
                (f"{route}, first", first, peak),
                (route, statistics.median(later_seconds), peak),
            ]
        across = 0.5 + shape.centroid.x / 360
        down = 0.5 - math.asinh(math.tan(math.radians(shape.centroid.y))) / math.tau
        for z in 15, 14, 12:
            tile = client.get(f"/v1/tiles/height/{z}/{int(across * 2**z)}/{int(down * 2**z)}")
            yield f"a new tile, zoom {z}", tile.raise_for_status().elapsed.total_seconds(), peak


def main(large=630_000):
    def lyon(directory):
        write_config(directory, ["lyon"])
        edit_config(directory, "[models.height]", "[models.height]\ngate.max_mae = 9")

    inputs = {
        "Lyon": lyon,
        "large": lambda directory: write_country(directory, int(large)),
        "demo": api.demo,
    }
    measurements, feast = (
        {},
        min(measure_process_tree([sys.executable, "-c", "import feast"])[0] for _ in range(2)),
    )
    for name, write in inputs.items():
        with tempfile.TemporaryDirectory() as scratch:
            write(directory := Path(scratch))
            (files,) = Config.load(directory).regions.values()
            rows = (
                *measure_commands(directory, files),
                *measure_functions(directory, files),
                *measure_requests(directory),
            )
        measurements[name] = {
            job: f"{seconds:.3g} s, {peak / 1e9:.1f} GB" for job, seconds, peak in rows
        }
    print(pd.DataFrame(measurements).fillna("").to_string())
    print(f"import feast: {feast:.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
