"""The peak memory and the CPU time of the most expensive requests within the service's limits.

python -m benchmarks.request_limits PROJECT [PATTERN]

PROJECT holds a finished run, such as `urbanlens demo`. Routes of models that it lacks are skipped,
and so are the cases whose names do not contain PATTERN. The exit status is 1 if a target is missed.
"""

import json
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path

import geopandas as gpd
import numpy as np
import pandas as pd
import psutil
import shapely
from PIL import Image

from tests.commands import serving
from tests.polygons import make_comb, make_star, make_zigzag_ring
from urbanlens import api
from urbanlens.serving import schemas
from urbanlens.serving.guards import MAX_JSON_BYTES, MAX_UPLOAD_BYTES
from urbanlens.serving.heights import MAX_COVERED_BUILDINGS
from urbanlens.serving.photo_headers import MAX_BUFFERED_PIXELS

MAX_MEMORY_BYTES, MAX_CPU_SECONDS = 2.5e9, 5


@dataclass
class Case:
    name: str
    path: str
    options: dict = field(default_factory=dict)
    """For `httpx.Client.request`. Without a body the method is GET."""
    client_count: int = 1


def list_lookup_cases(project, models) -> Iterator[Case]:
    for model in models:
        table = api.predictions(model, project)
        id_field = f"{table.columns[0]}s"
        largest = table.iloc[table.count_coordinates().argmax(), 0]
        body = {id_field: [largest] * schemas.MAX_IDS}
        yield Case("10,000 times the largest geometry", f"/v1/{model}", {"json": body})
        query = {"bbox": "-180,-90,180,90", "limit": schemas.MAX_IDS}
        yield Case("A page of 10,000", f"/v1/{model}/features", {"params": query})
        if model != "wellbeing":
            ids = list(table.iloc[: schemas.MAX_LIVE_IDS, 0])
            yield Case("1,000 ids", f"/v1/live/{model}", {"json": {id_field: ids}})
            body = {id_field: ids[: schemas.MAX_EXPLAINED_IDS], "explain": True}
            yield Case("20 ids, explained", f"/v1/live/{model}", {"json": body})
    if (path := Path(project, "uprns.csv")).exists():
        uprns = pd.read_csv(path)["UPRN"][: schemas.MAX_UPRNS].tolist()
        yield Case("1,000 UPRNs", "/v1/uprn", {"json": {"uprns": uprns}})


def list_location_cases(project) -> Iterator[Case]:
    buildings = api.predictions("height", project)
    crs = buildings.estimate_utm_crs()
    centroids = buildings.to_crs(crs).centroid.get_coordinates().to_numpy()
    centre = np.median(centroids, axis=0)
    lon, lat = (
        gpd.GeoSeries([shapely.Point(centre)], crs=crs).to_crs(4326).get_coordinates().iloc[0]
    )
    yield Case("A point", "/v1/point", {"params": {"lon": lon, "lat": lat}})
    x = int((lon / 360 + 0.5) * 2**12)
    y = int((0.5 - np.arcsinh(np.tan(np.radians(lat))) / (2 * np.pi)) * 2**12)
    yield Case("The central tile at zoom 12", f"/v1/tiles/height/12/{x}/{y}")

    # The largest square at the centre that is within the limit on covered buildings.
    distances = np.sort(np.abs(centroids - centre).max(axis=1))
    side = min(2 * distances[: int(0.9 * MAX_COVERED_BUILDINGS)][-1], 1400)
    grid = np.stack(np.meshgrid(np.arange(20), np.arange(19))).reshape(2, -1) * side / 20 + 1
    parts = shapely.MultiPolygon(list(shapely.box(*grid, *(grid + min(10, side / 30)))))
    tooth_count = int(9500 / side) - 1
    footprints = {
        "A house": shapely.box(0, 0, 10, 8),
        "A star of 1,999 vertices": make_star(1999),
        "A star with 945 self-intersections": make_star(45, radius_m=min(150, side / 2)),
        "The largest disc, of 1,997 vertices": shapely.Point(0, 0).buffer(side / 2, 499),
        "A sliver of 2 km": shapely.box(0, 0, 1990, 0.5),
        "A comb with a perimeter of 19 km": make_comb(tooth_count, side, side / tooth_count),
        "A comb of 499 teeth": make_comb(499, length_m=17, spacing_m=2.5),
        "1,980 vertices in zigzags of 1 cm": make_zigzag_ring(22, 90),
        "380 parts": parts,
        "380 holes": shapely.box(0, 0, side, side).difference(parts),
    }
    for name, shape in footprints.items():
        shift = centre - shape.envelope.centroid.coords[0]
        moved = gpd.GeoSeries([shape], crs=crs).translate(*shift).to_crs(4326)[0]
        body = {"geometry": moved.__geo_interface__, "explain": True}
        yield Case(name, "/v1/live/footprint", {"json": body})
    geometry = {"type": "Polygon", "coordinates": [[0] * (MAX_JSON_BYTES // 2 - 50)]}
    content = json.dumps({"geometry": geometry}, separators=(",", ":"))
    yield Case("1 MiB of invalid positions", "/v1/live/footprint", {"content": content})


def encode_photo(size, mode, image_format, **options):
    """Return a file that is small, is not blank, and must be rotated after decoding."""
    image, exif = Image.new(mode, size), Image.Exif()
    image.paste(Image.new(mode, (size[0] // 2, size[1]), 60_000 if "I" in mode else "white"))
    exif[0x0112] = 3
    image.save(stream := BytesIO(), image_format, exif=exif, **options)
    return stream.getvalue()


def list_photo_cases() -> Iterator[Case]:
    def encode_square(mode, image_format, **options):
        side = int((schemas.MAX_PIXELS if image_format == "JPEG" else MAX_BUFFERED_PIXELS) ** 0.5)
        return encode_photo((side, side), mode, image_format, **options)

    photos = {
        "tall PNGs": encode_photo((1400, 57_000), "1", "PNG"),
        "RGBA PNG panoramas": encode_photo((12_648, 6324), "RGBA", "PNG"),
        "progressive JPEGs": encode_square("RGB", "JPEG", progressive=True, subsampling=0),
        "WebPs": encode_square("RGBA", "WEBP", lossless=True, method=0),
        "32-bit TIFFs": encode_square("I", "TIFF", compression="tiff_deflate", strip_size=1 << 30),
    }
    path = "/v1/live/wellbeing/photos"
    for name, content in photos.items():
        count = min(schemas.MAX_PHOTOS, MAX_UPLOAD_BYTES // (len(content) + 200))
        yield Case(f"{count} {name}", path, {"files": [("photos", content)] * count})
    files = dict.fromkeys(["facade", "aerial"], photos["WebPs"])
    yield Case("2 WebPs", "/v1/live/energy/photos", {"files": files})
    padded = photos["RGBA PNG panoramas"].ljust(MAX_UPLOAD_BYTES // 4 - 1000, b"\0")
    yield Case("32 clients at once, 32 MiB each", path, {"files": [("photos", padded)] * 4}, 32)


def read_cpu_seconds(processes):
    """Return the CPU seconds so far outside the networks' worker, and in it."""
    seconds = {False: 0.0, True: 0.0}
    for process in processes:
        is_networks = "urbanlens-networks" in " ".join(process.cmdline())
        seconds[is_networks] += sum(process.cpu_times()[:2])
    return np.array([seconds[False], seconds[True]])


def measure_case(client, case):
    """Return the statuses, the peak of the service's summed PSS in bytes, and its CPU seconds."""
    method = "POST" if case.options.keys() - {"params"} else "GET"
    processes = psutil.Process().children(recursive=True)
    cpu_before, peak_bytes = read_cpu_seconds(processes), 0
    with ThreadPoolExecutor(case.client_count) as pool:
        futures = [
            pool.submit(client.request, method, case.path, timeout=180, **case.options)
            for _ in range(case.client_count)
        ]
        pending = futures
        while pending:
            pending = wait(futures, 0.02).not_done
            processes = psutil.Process().children(recursive=True)
            with suppress(psutil.NoSuchProcess):
                peak_bytes = max(peak_bytes, sum(p.memory_full_info().pss for p in processes))
    statuses = sorted({future.result().status_code for future in futures})
    return statuses, peak_bytes, *(read_cpu_seconds(processes) - cpu_before)


def main(project, pattern=""):
    missed = False
    with serving(project) as client:
        models = client.get("/v1/release").json()["models"]
        cases = [*list_lookup_cases(project, models), *list_location_cases(project)]
        if {"energy", "wellbeing"} <= models.keys():
            cases += list_photo_cases()
        time.sleep(3)  # until the service has begun to import Feast
        for case in cases:  # The first live request of a kind loads libraries, models and cities.
            if case.name in ("1,000 ids", "A house"):
                _, _, cpu_seconds, _ = measure_case(client, case)
                print(f"First request to {case.path}: {cpu_seconds:.1f} s of CPU")
        print("\n| Route | Request | Status | Peak memory | CPU | CPU of the networks |")
        print("|---" * 6 + "|")
        for case in (case for case in cases if pattern in case.name):
            statuses, peak_bytes, cpu_seconds, network_seconds = measure_case(client, case)
            missed |= peak_bytes > MAX_MEMORY_BYTES or cpu_seconds > MAX_CPU_SECONDS
            missed |= max(statuses) >= 500
            print(
                f"| `{case.path}` | {case.name} | {', '.join(map(str, statuses))} | "
                f"{peak_bytes / 1e9:.2f} GB | {cpu_seconds:.1f} s | {network_seconds:.1f} s |",
                flush=True,
            )
    sys.exit(int(missed))


if __name__ == "__main__":
    main(*sys.argv[1:])
