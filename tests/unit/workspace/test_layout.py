import re

import pytest

from urbanlens.errors import InputError
from urbanlens.lifecycle.pruning import prune_workspace
from urbanlens.workspace.runs import list_runs
from urbanlens.workspace.store import Workspace

KEY = "0123456789abcdef"
WORKSPACE_FILES = [
    f"encoders/{KEY}/weights.safetensors",
    f"embeddings/{KEY}-{KEY}/embeddings.npy",
    "releases/2027-01-0123abcd/record.json",
    "journal/20270108-112430-693582.json",
    "runs/any-id/steps/plan-0123abcd.json",
    "feast/registry.db",
    "feast/online.db-wal",
    f"feast/published/{KEY}.json",
    f"scratch/{KEY}{KEY}/values.parquet",
    f"scratch/{KEY}-fold-1.checkpoint",
    "models/.DS_Store",
]


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("{}")


def list_paths(root):
    return sorted(root.rglob("*"))


@pytest.mark.parametrize(
    ("user_file", "expected_path"),
    [
        ("scratch/notes/todo.txt", "scratch/notes"),
        ("models/resnet/weights.pt", "models/resnet"),
        ("features/areas.csv", "features/areas.csv"),
        ("runs/baseline/report.html", "runs/baseline"),
        ("journal/notes.json", "journal/notes.json"),
        ("feast/definitions.py", "feast/definitions.py"),
        ("sources", "sources"),
    ],
)
def test_create_directory_with_foreign_content_is_refused_unchanged(
    tmp_path, user_file, expected_path
):
    create_files(tmp_path, user_file, f"encoders/{KEY}/record.json")
    paths = list_paths(tmp_path)
    with pytest.raises(InputError, match=re.escape(f"contains {expected_path},")):
        Workspace.create(tmp_path)
    assert list_paths(tmp_path) == paths


def test_create_invalid_marker_and_foreign_content_is_refused(tmp_path):
    create_files(tmp_path, "workspace.json", "models/resnet/weights.pt")
    with pytest.raises(InputError, match="models/resnet"):
        Workspace.create(tmp_path)


@pytest.mark.parametrize(
    "files",
    [
        WORKSPACE_FILES,
        [*WORKSPACE_FILES, "workspace.json"],
        [f"encoders/{KEY}/record.json"],
        ["urbanlens.toml", "data/buildings.gpkg"],
    ],
    ids=["lost marker", "damaged marker", "uploaded encoder", "unrelated files"],
)
def test_create_directory_without_foreign_content_writes_marker(tmp_path, files):
    create_files(tmp_path, *files)
    Workspace.create(tmp_path)
    assert '"format": 1' in (tmp_path / "workspace.json").read_text()


def test_create_initialised_workspace_with_foreign_content_opens(tmp_path):
    Workspace.create(tmp_path)
    create_files(tmp_path, "models/resnet/weights.pt")
    assert Workspace.create(tmp_path).root == tmp_path


def test_prune_workspace_foreign_directories_deletes_only_artifacts(tmp_path):
    workspace = Workspace.create(tmp_path)
    user_files = ["models/resnet/weights.pt", f"embeddings/{KEY}/a.npy", "scratch/notes/todo.txt"]
    artifact_files = [f"models/{KEY}/a", f"embeddings/{KEY}-{KEY}/a", f"scratch/{KEY}{KEY}/a"]
    create_files(tmp_path, *user_files, *artifact_files)
    result = prune_workspace(workspace, keep=1, dry_run=False)
    assert result.removed == {"models": 1, "embeddings": 1}
    assert [
        name for name in user_files + artifact_files if (tmp_path / name).exists()
    ] == user_files


def test_repair_metadata_foreign_directory_gets_no_manifest(tmp_path):
    workspace = Workspace.create(tmp_path)
    create_files(tmp_path, "models/resnet/record.json", f"models/{KEY}/record.json")
    workspace.repair_metadata()
    assert [path.parent.name for path in tmp_path.glob("models/*/manifest.json")] == [KEY]


def test_list_runs_foreign_directory_is_omitted(tmp_path):
    workspace = Workspace.create(tmp_path)
    create_files(tmp_path, "runs/baseline/report.html", "runs/20270108-1/plan.json")
    assert [run.id for run in list_runs(workspace)] == ["20270108-1"]
