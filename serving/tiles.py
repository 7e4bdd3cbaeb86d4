"""Vector tiles of a model's predictions, each made when a map first asks for it."""

import sys
from base64 import b64decode, b64encode
from functools import lru_cache
from pathlib import Path
from subprocess import PIPE, Popen
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import orjson
import shapely

from urbanlens.errors import UnavailableError
from urbanlens.workspace.answers import Answers, Box

_RECORDED_PROBABILITIES = {"low": 0.0, "high": 1.0}
_BUILDING_ZOOMS, _ZONE_ZOOMS = range(12, 16), range(6, 14)
_KEPT = 128
MAX_TILE_BUILDINGS = 25_000  # about 2 s of CPU


class Tiles:
    """Another process makes them, one at a time, since GDAL would hold the GIL for seconds.

    It reads a line for each and writes one, and ends with its input.
    """

    def __init__(self) -> None:
        self.get = lru_cache(_KEPT)(self._make)
        self._maker: Any = None

    def _make(self, name: str, folders: tuple[Path, ...], z: int, x: int, y: int) -> bytes:
        """Gzipped, or empty."""
        if z not in (_ZONE_ZOOMS if name == "wellbeing" else _BUILDING_ZOOMS) or max(x, y) >> z:
            return b""
        if self._maker is None or self._maker.poll() is not None:
            self._maker = Popen(["nice", sys.executable, "-m", __name__], stdin=PIPE, stdout=PIPE)
        self._maker.stdin.write(orjson.dumps([name, folders, z, x, y], default=str) + b"\n")
        self._maker.stdin.flush()
        if not (line := self._maker.stdout.readline()):
            raise UnavailableError("The tile could not be made. The service's log says why.")
        return b64decode(line)


def _made(name: str, folders: list[str], z: int, x: int, y: int) -> bytes:
    import pyarrow as pa
    import pyogrio

    box = _box(z, x, y)
    found = []
    for answers in map(Answers, map(Path, folders)):
        indices = answers.near(box)
        if name != "wellbeing":  # The keys are hashes, so the lowest are a uniform sample.
            indices = np.sort(indices[np.argsort(answers.keys[indices])[:MAX_TILE_BUILDINGS]])
        found += answers.read(indices)
    if not found:
        return b""
    rows = [orjson.loads(row.properties) for row in found]
    shapes = shapely.from_geojson([row.geometry for row in found])
    table = {
        "value": pa.array([_get_best_value(name, row) for row in rows], pa.float64()),
        "outcome": pa.array([row.get("outcome") for row in rows], pa.string()),
        "geometry": shapely.to_wkb(shapes),
    }
    with TemporaryDirectory() as scratch:
        pyogrio.write_arrow(
            pa.table(table),
            f"{scratch}/tiles",
            layer=name,
            driver="MVT",
            geometry_name="geometry",
            geometry_type="Unknown",
            crs="EPSG:4326",
            dataset_options={"MINZOOM": z, "MAXZOOM": z, "MAX_SIZE": 2_000_000},
        )
        file = Path(scratch, f"tiles/{z}/{x}/{y}.pbf")
        return file.read_bytes() if file.exists() else b""


def _get_best_value(name: str, row: dict[str, Any]) -> Any:
    """Return the known value of a building if its predictions have one, or else the estimate."""
    if name == "height":
        return row.get("height_best_m", row["height_m"])
    if row.get("efficiency_source") == "recorded":
        return _RECORDED_PROBABILITIES[row["efficiency_best"]]
    return row["p_high" if name == "energy" else "decile"]


def _box(z: int, x: int, y: int) -> Box:
    across, down = np.array([[x, x + 1], [y + 1, y]]) / 2 ** (z - 1) - 1
    (west, east), (south, north) = 180 * across, np.degrees(np.arctan(np.sinh(-np.pi * down)))
    return west, south, east, north


if __name__ == "__main__":
    for asked in sys.stdin.buffer:
        print(b64encode(_made(*orjson.loads(asked))).decode(), flush=True)
