"""The embed step of a month with 1% new photos, beside that of the first run.

    python -m benchmarks.new_photos [PHOTO_COUNT]

New York's photos are enlarged and repeated. Each copy has its own hash and position. Both times are
of the whole step, with its imports. It exits with 1 if the target is missed.
"""

import subprocess
import sys
import tempfile
from io import BytesIO
from pathlib import Path

import pandas as pd
from PIL import Image

from benchmarks.towns import get_data_directory
from tests.changes import get_month_offset
from tests.regions import write_config
from urbanlens.workspace.runs import list_runs
from urbanlens.workspace.store import Workspace

TARGET_SHARE = 0.05
_REFUSED_STATUS = 3


def write_photos(directory, source_directory, count):
    """Write `count` photos, and return the table that lists them."""
    sources = pd.read_csv(source_directory / "photos.csv")
    rows = []
    for first_index, source in enumerate(sources.itertuples()):
        encoded = BytesIO()
        Image.open(source_directory / source.file).resize((2048, 1536)).save(encoded, "JPEG")
        for copy_index, index in enumerate(range(first_index, count, len(sources))):
            # Decoders ignore bytes after the end of the image.
            (directory / f"{index}.jpg").write_bytes(encoded.getvalue() + str(index).encode())
            rows.append((f"{index}.jpg", source.lat + 2e-5 * copy_index, source.lon))
    return pd.DataFrame(rows, columns=["file", "lat", "lon"])


def run_month(directory, photos, month_index):
    """Run the pipeline on `photos`, and return the record of its embed step."""
    photos.to_csv(directory / "photos.csv", index=False)
    command = [sys.executable, "-m", "urbanlens", "run", directory]
    result = subprocess.run(
        [*command, "--month", get_month_offset(month_index), "--allow-future"], capture_output=True
    )
    assert result.returncode in (0, _REFUSED_STATUS), result.stdout + result.stderr
    (record,) = list_runs(Workspace(directory / "workspace"))[0].list_steps("embed")
    return record


def main():
    count = int(sys.argv[1]) if sys.argv[1:] else 4000
    source_directory = get_data_directory() / "imagery/new_york"
    zones = {"path": str(source_directory / "tracts.geojson"), "code": "tract"}
    path = str(source_directory / "outcomes.csv")
    outcomes = {"income": {"path": path, "column": "median_income", "better": "higher"}}
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        models = {"wellbeing": {"outcomes": outcomes, "max_epochs": 1}}
        write_config(directory, models, new_york={"zones": zones, "photos": "photos.csv"})
        photos = write_photos(directory, source_directory, count)
        first = run_month(directory, photos[photos.index % 100 > 0], 0)
        later = run_month(directory, photos, 1)
    share = later.seconds / first.seconds
    print("| Run | Embed step | Time |\n|---|---|---|")
    for label, record in ("First", first), ("Later", later):
        print(f"| {label} | {record.summary} | {record.seconds:.1f} s |")
    is_missed = share > TARGET_SHARE
    print(f"Share {share:.1%}, target {TARGET_SHARE:.0%}{', MISSED' if is_missed else ''}")
    sys.exit(is_missed)


if __name__ == "__main__":
    main()
