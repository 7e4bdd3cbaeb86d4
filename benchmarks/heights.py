"""Time `urbanlens features` and a whole first run beside the peer, each as a whole process.

    python -m benchmarks.heights [TOWN ...]

It prints a table, and exits with 1 if a target is missed.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.towns import get_source_paths

TARGETS = {"vichy": 5, "montpellier": 20, "tokyo": 20}  # times faster than the peer
MAX_GB = 1.5
REPEATS = 3
URBANLENS = [sys.executable, "-m", "urbanlens"]


class Cost(NamedTuple):
    seconds: float
    gigabytes: float
    """Of the largest process."""


def measure_command(*command):
    began = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {command}")
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(time.perf_counter() - began, usage.ru_maxrss * unit / 1e9)


def format_row(job, ours, peer, target):
    ratio = peer.seconds / ours.seconds
    met = ratio >= target and ours.gigabytes < MAX_GB
    verdict = target if met else f"{target}, MISSED"
    print(
        f"| {job} | {ours.seconds:.1f} s | {peer.seconds:.0f} s | {ratio:.1f} | "
        f"{verdict} | {ours.gigabytes:.2f} GB | {peer.gigabytes:.2f} GB |",
        flush=True,
    )
    return met


def compare_with_peer(town, scratch):
    files = get_source_paths(town)
    buildings, streets, output = files["buildings"], files["streets"], scratch / "features.parquet"
    boundary = ["--boundary", files["boundary"]] if "boundary" in files else []
    script = [sys.executable, "-W", "ignore", "-m", "benchmarks.peer"]
    peer = measure_command(*script, buildings, streets, *boundary, "-o", output)

    inputs = [buildings, "--streets", streets, *boundary]
    runs = [measure_command(*URBANLENS, "features", *inputs, "-o", output) for _ in range(REPEATS)]
    ours = Cost(statistics.median(run.seconds for run in runs), max(run.gigabytes for run in runs))
    yield format_row(f"{town}, features", ours, peer, TARGETS.get(town, 1))

    if town == "montpellier":
        measure_command(*URBANLENS, "init", scratch, "--buildings", *inputs)
        yield format_row(
            f"{town}, files to release", measure_command(*URBANLENS, "run", scratch), peer, 1
        )


def main():
    print("| Job | urbanlens | Peer's features | Ratio | Target | Memory | Peer's memory |")
    print("|---" * 7 + "|")
    met = []
    for name in sys.argv[1:] or TARGETS:
        with tempfile.TemporaryDirectory() as scratch:
            met += compare_with_peer(name, Path(scratch))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
