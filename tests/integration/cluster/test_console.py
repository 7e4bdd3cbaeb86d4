"""Commands that reach the volume through `kubectl exec`. No pod runs here, so that is a script."""

import os
import sys

import pytest

from tests.commands import run_command
from urbanlens import api

KUBECTL = """#!{python}
import subprocess, sys
command = sys.argv[sys.argv.index("--") + 1 :]
given = sys.stdin.buffer.read()
if command[0] == "urbanlens":
    command = [sys.executable, "-m", *command]
    given = given.replace(b'"/data', b'"' + {volume!r}.encode())
command = [part.replace("=/data", "=" + {volume!r}) for part in command]
sys.exit(subprocess.run(command, input=given).returncode)
"""


@pytest.fixture
def volume(town, tmp_path, monkeypatch):
    """It has the workspace, and `town` has only the files."""
    (volume := tmp_path / "volume").mkdir()
    (town / "workspace").rename(volume / "workspace")
    (tmp_path / "kubectl").write_text(KUBECTL.format(python=sys.executable, volume=str(volume)))
    (tmp_path / "kubectl").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    return volume


def test_cluster_option_runs_commands_in_the_console(town, volume):
    assert "heights: released, MAE" in run_command("status", "--cluster", cwd=town).stdout
    run_command("report", "--cluster", cwd=town)
    assert "<html" in (town / "report.html").read_text()
    assert "Would remove" in run_command("prune", "--cluster", "--dry-run", cwd=town).stdout
    refused = run_command("accept", "$(a) b", "--cluster", "--reason=-x", cwd=town, status=2)
    assert "No run $(a) b was stopped" in refused.stderr
    assert not (town / "workspace").exists()


def test_upload_config_copies_only_its_sources(town, volume):
    (town / "private.txt").touch()
    assert api.upload(town) == 3
    copied = {file.name: file.read_bytes() for file in volume.glob("*.*")}
    names = "boundary.geojson", "buildings.gpkg", "streets.parquet"
    assert copied == {name: (town / name).read_bytes() for name in names}
