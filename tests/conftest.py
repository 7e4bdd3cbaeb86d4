"""Fixtures and hooks that all tests share."""

import gc
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from tests import forking
from tests.changes import FAST_TREES, edit_buildings, edit_config, get_month_offset
from tests.commands import run_command
from urbanlens import api
from urbanlens.demo.town import generate_town

UNIT_TEST_DIRECTORY = Path(__file__).with_name("unit")

GEOMETRY_FILES = {
    "buildings": "buildings.gpkg",
    "streets": "streets.parquet",
    "boundary": "boundary.geojson",
}

SMALL_CONFIG = f"""
[regions.town]
buildings = {{ path = "buildings.gpkg", height = "height" }}
streets = "streets.parquet"

[models.height]
{FAST_TREES}
"""

_FORKING_INTERPRETER = pytest.StashKey[str]()

# No client may probe a cloud's metadata address.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")
os.environ.pop("URBANLENS_API_KEYS", None)

gc.set_threshold(200_000)  # The command uses the same threshold.

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes minutes, and runs only in `make test-slow`")
    config.addinivalue_line(
        "markers", "unforked: start real interpreters instead of using the session's fork server"
    )


def pytest_collection_modifyitems(items):
    """Run the tests that need the demo first, and the unit tests last.

    xdist's work stealing gives the start of the list to the first worker, so the others do not wait
    for the demo. Short tests at the end let all workers finish together.
    """
    demo_modules = {item.path for item in items if "demo" in getattr(item, "fixturenames", ())}
    items.sort(key=lambda item: (item.path not in demo_modules, _is_unit_test(item)))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Select the interpreter for a test and its fixtures; see tests/forking.py."""
    if _is_unit_test(item) or item.get_closest_marker("unforked") or sys.platform != "linux":
        sys.executable = forking.PYTHON
        return
    if _FORKING_INTERPRETER not in item.config.stash:
        stack = ExitStack()
        item.config.add_cleanup(stack.close)
        item.config.stash[_FORKING_INTERPRETER] = stack.enter_context(forking.start_fork_server())
    sys.executable = item.config.stash[_FORKING_INTERPRETER]


def _is_unit_test(item):
    return item.path.is_relative_to(UNIT_TEST_DIRECTORY)


@pytest.fixture(scope="session")
def real_data():
    """The directory of the real test data."""
    directory = os.getenv("URBANLENS_TEST_DATA")
    if not directory:
        pytest.skip("URBANLENS_TEST_DATA is not set; see docs/contributing.md")
    return Path(directory).absolute()


@pytest.fixture(scope="session")
def build_once(tmp_path_factory):
    """A function that builds a directory once for all xdist workers. Tests must not modify it.

    It takes the directory's name and `build(directory) -> str`, and returns the directory and that
    string.
    """
    root = tmp_path_factory.getbasetemp()
    if os.getenv("PYTEST_XDIST_WORKER"):
        root = root.parent

    def get_or_build(name, build):
        directory = root / name
        result_path = root / f"{name}.txt"
        with FileLock(root / f"{name}.lock"):
            if not result_path.exists():
                directory.mkdir(exist_ok=True)
                result_path.write_text(build(directory))
        return directory, result_path.read_text()

    return get_or_build


@pytest.fixture(scope="session")
def demo(build_once):
    """The directory of a finished `urbanlens demo`, and the command's stdout.

    It runs in real interpreters, as it does for a user, so that no missing import is masked.
    """

    def build(directory):
        return run_command("demo", directory, forked=False).stdout

    return build_once("ma ville's [été] python3", build)


@pytest.fixture
def whole_town(demo, tmp_path):
    """A writable copy of the demo, with all three models."""
    return Path(shutil.copytree(demo[0], tmp_path / "town"))


@pytest.fixture(scope="session")
def height_town(build_once):
    """The demo's 3,649 buildings, with a config from `init` and a release of the height model."""

    def build(directory):
        buildings, streets, boundary = generate_town()
        paths = {role: directory / name for role, name in GEOMETRY_FILES.items()}
        buildings.to_file(paths["buildings"])
        streets.to_parquet(paths["streets"])
        boundary.to_crs(4326).to_file(paths["boundary"])
        config = api.init(directory, **paths)
        edit_config(directory, "[models.height]", f"[models.height]\n{FAST_TREES}")
        return api.run(config).release

    return build_once("heights", build)[0]


@pytest.fixture
def town(height_town, tmp_path):
    """A writable copy of `height_town`."""
    return Path(shutil.copytree(height_town, tmp_path / "town"))


@pytest.fixture(scope="session")
def released_small_town(build_once):
    """707 buildings with a release of the height model. This is the cheapest town to run again."""

    def build(directory):
        buildings, streets, _ = generate_town(blocks_across=7)
        buildings.to_file(directory / "buildings.gpkg")
        streets.to_parquet(directory / "streets.parquet")
        (directory / "urbanlens.toml").write_text(SMALL_CONFIG)
        return api.run(directory).release

    return build_once("small", build)[0]


@pytest.fixture
def small_town(released_small_town, tmp_path):
    """A writable copy of `released_small_town`."""
    return Path(shutil.copytree(released_small_town, tmp_path / "town"))


@pytest.fixture
def two_releases(released_small_town, build_once, tmp_path):
    """A writable small town whose second release has one building less and another model."""

    def build(directory):
        shutil.copytree(released_small_town, directory, dirs_exist_ok=True)
        edit_buildings(directory, lambda buildings: buildings[1:])
        status = api.run(directory, month=get_month_offset(1), allow_future=True, retrain="always")
        return status.release

    return Path(shutil.copytree(build_once("two releases", build)[0], tmp_path / "town"))


@pytest.fixture
def small_disk(tmp_path):
    """The mount point of an empty 60 MB file system."""
    mount_point = tmp_path / "disk"
    mount_point.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=60m", "tmpfs", mount_point]
    if subprocess.run(command, check=False).returncode:
        pytest.skip("mounting a tmpfs needs root")
    yield mount_point
    subprocess.run(["umount", "--lazy", mount_point], check=True)
