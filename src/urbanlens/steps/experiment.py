"""Run an experiment, and store its tables and its report in the run's directory."""

from __future__ import annotations

import pkgutil
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from urbanlens.config import suggest_name
from urbanlens.context import record_step
from urbanlens.errors import InputError
from urbanlens.modeling.spec import ModelSpec, list_model_specs
from urbanlens.workspace.records import Snapshot
from urbanlens.workspace.runs import RunRecord

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class ExperimentResults:
    """The main table of an experiment, and the paths of its CSV file and HTML report."""

    table: pd.DataFrame
    csv: Path
    report: Path


def find_model_for_experiment(name: str) -> ModelSpec:
    """Return the spec of the model that has the experiment `name`, or raise InputError."""
    owners = {experiment: spec for spec in list_model_specs() for experiment in spec.experiments}
    if name not in owners:
        raise InputError(f"There is no experiment {name!r}. {suggest_name(name, list(owners))}")
    return owners[name]


def run_experiment(workspace: str, run_id: str, name: str, snapshot: Snapshot) -> Path:
    """Run an experiment that a model's spec declares.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        name: The name of the experiment.
        snapshot: The regions, with the keys of their stored tables.

    Returns:
        The path of the HTML report.

    Raises:
        InputError: No installed model has the experiment.
    """
    with record_step(workspace, run_id, "experiment", name) as step:
        from urbanlens.io.spreadsheets import write_csv
        from urbanlens.reports.page import render_experiment_report

        reference = find_model_for_experiment(name).experiments[name]
        result = pkgutil.resolve_name(reference)(step, snapshot)
        write_csv(result.table, _get_results_path(step.run))
        for title, table in result.extra_tables.items():
            file_stem = "-".join(re.findall("[a-z]+", title.lower()))
            write_csv(table, step.run.directory / f"{file_stem}.csv")
        step.run.report.write_text(render_experiment_report(step.run, result), encoding="utf-8")
        step.finish(result.summary)
        return step.run.report


def read_experiment_results(run: RunRecord) -> ExperimentResults:
    """Read the results that `run_experiment` stored for `run`."""
    import pandas as pd

    path = _get_results_path(run)
    return ExperimentResults(pd.read_csv(path), path, run.report)


def _get_results_path(run: RunRecord) -> Path:
    return run.directory / "results.csv"
