"""Modify a test town's sources, config and workspace between runs."""

import json
import shutil

import geopandas as gpd
import numpy as np
import pandas as pd

from urbanlens import months
from urbanlens.config import Config
from urbanlens.steps import plan
from urbanlens.workspace.checksums import write_manifest

FAST_TREES = "max_trees = 15\nparameters.eta = 0.25"


def get_month_offset(month_count):
    """Return the month that is `month_count` months after the current one, as YYYY-MM."""
    return str(pd.Period(months.parse_month(None)) + month_count)


def plan_test_run(directory, month_offset=1, run_id="99990000-test"):
    """Run the plan step in this process, and return the workspace path and run id for a step."""
    workspace = str(directory / "workspace")
    config_json = Config.load(directory).model_dump_json()
    plan.plan_run(workspace, run_id, config_json, get_month_offset(month_offset), "auto", True)
    return workspace, run_id


def edit_buildings(directory, transform):
    """Replace `buildings.gpkg` with `transform(buildings)`."""
    path = directory / "buildings.gpkg"
    transform(gpd.read_file(path)).to_file(path)


def edit_config(directory, old, new):
    """Replace the text `old`, which must occur in the config, with `new`."""
    path = directory / "urbanlens.toml"
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def shuffle_heights(buildings):
    """Return the buildings with their heights in a fixed random order."""
    return buildings.assign(height=np.random.default_rng(0).permutation(buildings["height"]))


def make_model_outdated(model_directory):
    """Record a model as fitted on an earlier version of the features."""
    path = model_directory / "record.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"feature_version": 0}))
    write_manifest(model_directory)


def forget_releases(directory):
    """Delete the release pointer and the journal, and keep the stored artifacts."""
    (directory / "workspace/current.json").unlink()
    shutil.rmtree(directory / "workspace/journal")


def list_artifacts(directory, *kinds):
    """Return the set of paths of the workspace's artifacts of the given kinds."""
    return {path for kind in kinds for path in (directory / "workspace").glob(f"{kind}/*")}
