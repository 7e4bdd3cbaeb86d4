"""The process in which KFP's local runner executes the pipeline.

It runs in a new process group, and reads the pipeline's arguments from stdin as one line of JSON.
"""

import json
import os
import signal
import sys
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

from urbanlens.config import Config
from urbanlens.pipelines.local.fork_server import redirect_task_interpreter


def main() -> None:
    """Run the pipeline with the arguments on stdin."""
    arguments = json.loads(sys.stdin.readline())
    Thread(target=_kill_group_on_stdin_close, daemon=True).start()
    config = Config.model_validate_json(arguments["config"])
    with TemporaryDirectory() as directory:
        os.environ["TMPDIR"] = directory  # KFP does not delete the directory of a task's source.
        # The server starts first, so that its imports overlap with those of KFP.
        redirect_task_interpreter(directory, _list_preloaded_modules(config))
        _run_pipeline(config, arguments, directory)


def _run_pipeline(config: Config, arguments: dict[str, Any], pipeline_root: str) -> None:
    from kfp import local

    from urbanlens.pipelines.monthly import build_experiment_pipeline, build_local_pipeline

    if "experiment" in arguments:
        pipeline = build_experiment_pipeline(config)
    else:
        pipeline = build_local_pipeline(config)
    local.init(local.SubprocessRunner(use_venv=False), pipeline_root=pipeline_root)
    pipeline(**arguments)


def _list_preloaded_modules(config: Config) -> list[str]:
    """Return the slow modules that several tasks of a run with `config` would import."""
    modules = [
        "urbanlens.datasets.dataset",
        "urbanlens.feature_repo.store",
        "feast.infra.offline_stores.duckdb",
        "ibis.backends.duckdb",
        "xgboost",
        "urbanlens.reports.sections",
    ]
    if len(config.regions) > 2:
        modules += ["urbanlens.validation.quarantine", "urbanlens.features.morphology.extraction"]
    if any(settings.backbones for settings in config.models.get_configured().values()):
        modules.append("urbanlens.features.imagery.encoders")
    return modules


def _kill_group_on_stdin_close() -> None:
    """Stdin closes when the launcher dies, even by SIGKILL, and no task may outlive it."""
    os.read(sys.stdin.fileno(), 1)
    os.killpg(os.getpgrp(), signal.SIGKILL)


if __name__ == "__main__":
    main()
