"""Detection of source files that change between validation and embedding."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from tests.regions import BOTTOM, LEFT, validate_region, write_raster
from urbanlens.config import Config
from urbanlens.errors import InputError
from urbanlens.features.imagery.subjects import read_chips
from urbanlens.workspace.store import Workspace


def write_tile(path, pixel_value):
    write_raster(path, np.full((3, 50, 50), pixel_value, np.uint8), LEFT - 20, BOTTOM + 30)


def ingest_and_create_reader(directory, aerial, monkeypatch):
    """Validate and store the sources. Return a function that reads the first house's chip."""
    sources = validate_region(directory, aerial=aerial)
    workspace = Workspace.create(directory / "workspace")
    for source in sources.values():
        source.store()
    buildings = SimpleNamespace(sources={role: source.key for role, source in sources.items()})
    monkeypatch.setattr(workspace, "read_buildings", lambda key: buildings)
    step = SimpleNamespace(workspace=workspace, plan=SimpleNamespace(config=Config.load(directory)))
    region = SimpleNamespace(region="town", buildings="")
    subjects = pd.DataFrame({"building_id": ["h0"]})
    return lambda: dict(read_chips(step, region, "aerial", subjects))["h0"]


def test_read_chips_tile_added_after_validation_raises(tmp_path, monkeypatch):
    (tmp_path / "tiles").mkdir()
    write_tile(tmp_path / "tiles/b.tif", 100)
    read_chip = ingest_and_create_reader(tmp_path, "tiles", monkeypatch)
    assert (read_chip() == 100).all()
    write_tile(tmp_path / "tiles/a.tif", 50)
    with pytest.raises(InputError, match="tiles: its files have changed"):
        read_chip()


def test_read_chips_workspace_inside_tile_directory_is_not_a_change(tmp_path, monkeypatch):
    write_tile(tmp_path / "b.tif", 100)
    assert (ingest_and_create_reader(tmp_path, ".", monkeypatch)() == 100).all()
