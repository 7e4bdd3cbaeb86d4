from concurrent.futures import ThreadPoolExecutor

import pytest

from urbanlens.config import Cluster
from urbanlens.errors import InputError, UrbanlensError
from urbanlens.lifecycle import deployment
from urbanlens.workspace import releases
from urbanlens.workspace.files import replace_atomically
from urbanlens.workspace.journal import JournalEntry
from urbanlens.workspace.records import RegionFrame, Release
from urbanlens.workspace.store import Workspace, compute_key

FRAME = RegionFrame(region="town", crs="", block_size=500)


@pytest.fixture
def workspace(tmp_path):
    return Workspace.create(tmp_path)


def test_create_artifact_failed_write_leaves_no_files(workspace):
    def write_partial_artifact():
        with workspace.create_artifact("frames", "k", FRAME) as directory:
            (directory / "partial").write_text("...")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        write_partial_artifact()
    assert not workspace.exists("frames", "k")
    assert not list((workspace.root / "scratch").iterdir())


def test_create_artifact_concurrently_stored_key_keeps_the_first_record(workspace):
    with workspace.create_artifact("frames", "k", FRAME.model_copy(update={"block_size": 90})):
        workspace.store_record("frames", "k", FRAME)
    assert workspace.read_record("frames", "k", RegionFrame) == FRAME


def test_replace_atomically_during_write_keeps_old_content(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text("new")
        assert path.read_text() == "old"
    assert [file.read_text() for file in tmp_path.iterdir()] == ["new"]


def test_compute_key_reordered_dict_gives_same_key():
    assert compute_key({"a": 1, "b": 2}) == compute_key({"b": 2, "a": 1})


def test_compute_key_changed_values_give_different_key():
    assert compute_key({"a": 1, "b": 2}) != compute_key({"a": 2, "b": 1})


def test_workspace_unsupported_format_is_refused(workspace):
    (workspace.root / "workspace.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="format 99"):
        Workspace(workspace.root)


def test_commit_release_concurrent_releases_of_one_parent_commits_exactly_one(workspace):
    staged = [
        Release(id=str(index), parent=None, month="2026-01", targets={}) for index in range(8)
    ]

    def commit(release):
        workspace.store_record("releases", release.id, release)
        deployment.commit_release(
            workspace, Cluster(), release, JournalEntry(action="release", release=release.id)
        )

    with ThreadPoolExecutor(8) as pool:
        futures = [pool.submit(commit, release) for release in staged]
    errors = [future.exception() for future in futures]
    assert sum(isinstance(error, UrbanlensError) for error in errors) == 7
    assert releases.get_current_id(workspace) == staged[errors.index(None)].id
