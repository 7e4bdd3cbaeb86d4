"""What the months after the first cost, on Montpellier.

python -m benchmarks.months
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import geopandas as gpd

from benchmarks.towns import get_source_paths, write_config
from tests.changes import edit_config, get_month_offset, list_artifacts


def measure_seconds(*arguments):
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def main():
    with tempfile.TemporaryDirectory() as name:
        directory, original = Path(name), get_source_paths("montpellier")["buildings"]
        write_config(directory, ["montpellier"])

        def run(month):
            return measure_seconds(
                "-m", "urbanlens", "run", name, "--month", get_month_offset(month), "--allow-future"
            )

        def size():
            return sum(file.stat().st_size for file in directory.rglob("*") if file.is_file())

        def data():
            return list_artifacts(
                directory, "sources", "buildings", "features", "models", "predictions"
            )

        feast, first = min(measure_seconds("-c", "import feast") for _ in range(2)), run(0)
        one, before = size(), data()
        quiet = sorted(run(month) for month in range(1, 13))[6]
        twelve, wrote = size(), data() != before
        buildings = gpd.read_parquet(original)
        buildings[buildings.index % 200 > 0].to_parquet(directory / "changed.parquet")
        edit_config(directory, original, "changed.parquet")
        edit_config(directory, "[models.height]", "[retrain]\nmax_age = 999\n[models.height]")
        changed = run(13)
    rows = {
        "A quiet month, against `import feast`": (quiet, feast, "s", 3),
        "Changed footprints, against the first run": (changed, first, "s", 0.6),
        "Disk after twelve quiet months, against after one": (twelve / 1e6, one / 1e6, "MB", 1.5),
    }
    print("| Measure | This | That | Ratio | Target |\n|---|---|---|---|---|")
    for label, (numerator, denominator, unit, max_ratio) in rows.items():
        verdict = f"{max_ratio}{', MISSED' * (numerator / denominator > max_ratio)}"
        print(
            f"| {label} | {numerator:.1f} {unit} | {denominator:.1f} {unit} "
            f"| {numerator / denominator:.2f} | {verdict} |"
        )
    sys.exit(
        wrote
        or any(
            numerator / denominator > max_ratio
            for numerator, denominator, _, max_ratio in rows.values()
        )
    )


if __name__ == "__main__":
    main()
