"""Time the reading of certificates and chips beside their peers, on generated files.

    python -m benchmarks.energy [certificates] [chips]

Each side runs in a process of its own, and is timed from after its imports. It prints a table, and
exits with 1 if a target is missed.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
import shapely
from pyarrow import csv

from benchmarks.rasters import generate_footprints, list_windows, open_mosaic, write_orthophoto
from benchmarks.towns import get_data_directory
from urbanlens.config import CertificateSource, Quality
from urbanlens.features.imagery.chips import extract_chips
from urbanlens.features.imagery.mosaic import Mosaic
from urbanlens.parallel import WORKER_COUNT
from urbanlens.sources.certificates import read_certificates
from urbanlens.sources.points import Extent
from urbanlens.sources.rasters import read_rasters
from urbanlens.validation.quarantine import run_suite

CERTIFICATES, FOOTPRINTS = 2_000_000, 20_000


def create_mosaic(source, buildings):
    files, extent = [Path(source.path)], Extent(buildings.crs, tuple(buildings.total_bounds))
    reading = read_rasters(files, source, extent, buildings)
    return Mosaic(files, source, run_suite("aerial", source, reading, Quality()).kept)


def write_certificates(directory):
    """England's 92 real columns, for 1.4 million dwellings. All lie in 500,000 footprints."""
    real = pd.read_csv(
        get_data_directory() / "epc/england_bulk.csv", dtype=str, keep_default_na=False
    )
    generator = np.random.default_rng(0)
    lines = (
        real.assign(UPRN="{0}", BUILDING_REFERENCE_NUMBER="{1}").to_csv(index=False).splitlines()
    )
    with (directory / "epc.csv").open("w") as file:
        print(lines[0], file=file)
        for n, dwelling in enumerate(generator.integers(1_400_000, size=CERTIFICATES).tolist()):
            uprn = "" if n % 20 == 0 else 10**10 + dwelling
            print(lines[1 + n % len(real)].format(uprn, 10**9 + dwelling), file=file)


def read_certificates_with_urbanlens(directory):
    buildings = generate_footprints(500_000)
    xy = np.resize(shapely.get_coordinates(buildings.centroid), (1_400_000, 2))
    uprns = pd.DataFrame({"uprn": 10**10 + np.arange(len(xy)), "x": xy[:, 0], "y": xy[:, 1]})
    source = CertificateSource(path=str(directory / "epc.csv"))
    extent = Extent(buildings.crs, tuple(buildings.total_bounds))
    yield
    reading = read_certificates([directory / "epc.csv"], source, extent, buildings, uprns)
    assert run_suite("certificates", source, reading, Quality()).summary.kept > 0.9 * CERTIFICATES


def read_certificates_with_peer(directory):
    """It only parses. urbanlens also joins the rows to footprints, and validates them."""
    columns = ["CURRENT_ENERGY_RATING", "LODGEMENT_DATE", "LODGEMENT_DATETIME", "UPRN"]
    options = csv.ConvertOptions(include_columns=[*columns, "BUILDING_REFERENCE_NUMBER"])
    yield
    assert len(csv.read_csv(directory / "epc.csv", convert_options=options)) == CERTIFICATES


def extract_chips_with_urbanlens(directory):
    buildings = generate_footprints(FOOTPRINTS)
    yield
    mosaic = open_mosaic(directory / "aerial.tif", buildings)
    assert sum(1 for _ in extract_chips(mosaic, buildings.geometry.to_numpy())) == FOOTPRINTS


def extract_chips_with_peer(directory):
    """Each core reads one contiguous run of the windows, through its own handle."""
    buildings, path = generate_footprints(FOOTPRINTS), directory / "aerial.tif"
    yield
    windows = list_windows(path, buildings)

    def read_windows(indices):
        with rasterio.open(path) as raster:
            return sum(raster.read(window=windows[index]).size > 0 for index in indices)

    with ThreadPoolExecutor(WORKER_COUNT) as pool:
        counts = pool.map(read_windows, np.array_split(range(FOOTPRINTS), WORKER_COUNT))
        assert sum(counts) == FOOTPRINTS


# What each is called, its peer, how many times faster it must be, and the most memory in GB.
JOBS = {
    "certificates": (f"{CERTIFICATES:,} certificates", "Arrow, the needed columns", 2, 2),
    "chips": (f"{FOOTPRINTS:,} chips", "Windowed reads in block order", 2, np.inf),
}
WRITERS = {"certificates": write_certificates, "chips": write_orthophoto}


def measure_job(side, directory):
    """A side is a generator that yields once it is ready. Seconds, and the process's peak GB."""
    steps = side(directory)
    next(steps)
    began = time.perf_counter()
    next(steps, None)
    return time.perf_counter() - began, resource.getrusage(
        resource.RUSAGE_SELF
    ).ru_maxrss * 1024 / 1e9


def run_in_subprocess(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    print("| Job | urbanlens | Peer | Its time | Ratio | Target | Memory | Peer's memory |")
    print("|---" * 8 + "|")
    missed = False
    for name in sys.argv[1:] or JOBS:
        job, peer, target, max_gigabytes = JOBS[name]
        with tempfile.TemporaryDirectory() as directory:
            run_in_subprocess(WRITERS[name], Path(directory))
            (ours, our_gb), (theirs, their_gb) = (
                run_in_subprocess(measure_job, globals()[f"{side}_{name}"], Path(directory))
                for side in ("our", "peer")
            )
        miss = theirs / ours < target or our_gb > max_gigabytes
        missed |= miss
        print(
            f"| {job} | {ours:.1f} s | {peer} | {theirs:.1f} s | {theirs / ours:.1f} | "
            f"{target}{', MISSED' * miss} | {our_gb:.2f} GB | {their_gb:.2f} GB |",
            flush=True,
        )
    sys.exit(missed)


if __name__ == "__main__":
    main()
