"""A model's out-of-fold outputs, and the rows of them that an evaluation scored."""

from pathlib import Path

import pandas as pd

from urbanlens.evaluation.verdict import Scenario
from urbanlens.workspace.store import Workspace

_OUTPUTS_FILE = "out_of_fold.parquet"
_SCORED_FILE = "test.parquet"
_HOLDOUT_ROLES = {3: Scenario.BLOCKS.value, 4: Scenario.GAPS.value}


def write_out_of_fold(model_directory: Path, outputs: pd.DataFrame) -> None:
    """Write a model's out-of-fold outputs.

    Args:
        model_directory: The directory of the `models` artifact.
        outputs: The outputs of cross-validation. The index is not stored.
    """
    outputs.to_parquet(model_directory / _OUTPUTS_FILE, index=False)


def read_out_of_fold(workspace: Workspace, version: str) -> pd.DataFrame:
    """Read the table that `write_out_of_fold` stored with a model.

    Args:
        workspace: The open workspace.
        version: The model version.
    """
    return pd.read_parquet(workspace.get_directory("models", version) / _OUTPUTS_FILE)


def write_scored_rows(evaluation_directory: Path, rows: pd.DataFrame) -> None:
    """Write the rows that an evaluation scored.

    Args:
        evaluation_directory: The directory of the `evaluations` artifact.
        rows: A table with the columns that `read_scored_rows` returns.
    """
    rows.to_parquet(evaluation_directory / _SCORED_FILE, index=False)


def read_scored_rows(workspace: Workspace, evaluation: str) -> pd.DataFrame | None:
    """Read the rows that an evaluation scored.

    Args:
        workspace: The open workspace.
        evaluation: The key of the evaluation.

    Returns:
        The columns `region`, the id, `scenario`, `truth` and `challenger`; None if no model was
        fitted or the evaluation's files are damaged.
    """
    path = workspace.get_directory("evaluations", evaluation) / _SCORED_FILE
    if not (path.exists() and workspace.is_intact("evaluations", evaluation)):
        return None
    rows = pd.read_parquet(path)
    if "role" in rows:  # Evaluation version 2 scored a fixed holdout, which its model never saw.
        rows["scenario"] = rows.pop("role").map(_HOLDOUT_ROLES)
    return rows
