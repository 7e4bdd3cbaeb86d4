"""The real towns that benchmarks and tests use, where `URBANLENS_TEST_DATA` says they are."""

import os
import sys
from pathlib import Path

import tomli_w

LABELS = {
    "montpellier": {"height": "height", "height_to": "ridge"},
    "vichy": {"height": "height", "height_to": "gutter"},
    "paris": {"height": "hauteur", "height_to": "gutter"},
    "lyon": {"height": "HAUTEUR", "height_to": "gutter"},
    "tokyo": {"height": "height"},
    "bielefeld": {"height": "height"},
    "berlin": {"levels": "levels"},
}


def get_data_directory():
    if not os.getenv("URBANLENS_TEST_DATA"):
        sys.exit("Set URBANLENS_TEST_DATA; see docs/contributing.md.")
    return Path(os.environ["URBANLENS_TEST_DATA"]).absolute()


def get_source_paths(town):
    """The path of each of its sources, by role."""
    directory = get_data_directory() / "towns" / town
    roles = "buildings", "streets", "boundary"
    return {role: str(file) for role in roles for file in directory.glob(f"{role}.*")}


def write_config(directory, towns):
    """A config with a region for each town, and default settings."""
    regions = {town: get_source_paths(town) for town in towns}
    for town, region in regions.items():
        region["buildings"] = {"path": region["buildings"], **LABELS[town]}
    config = {"regions": regions, "models": {"height": {}}}
    Path(directory, "urbanlens.toml").write_text(tomli_w.dumps(config))
