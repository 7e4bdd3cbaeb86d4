"""Run the pipeline and experiments on this machine, get the status, and serve."""

from pathlib import Path

from urbanlens import months
from urbanlens.config import DEFAULT_CONFIG_NAME, Config
from urbanlens.errors import InputError, UrbanlensError
from urbanlens.lifecycle.month_check import check_month
from urbanlens.lifecycle.status import Status, get_status
from urbanlens.pipelines.local.launcher import ProgressCallback, run_locally
from urbanlens.steps.experiment import (
    ExperimentResults,
    find_model_for_experiment,
    read_experiment_results,
)
from urbanlens.workspace.runs import RetrainPolicy, RunRecord
from urbanlens.workspace.store import Workspace


def run(
    config: str | Path = DEFAULT_CONFIG_NAME,
    *,
    month: str | None = None,
    retrain: RetrainPolicy = "auto",
    allow_future: bool = False,
    progress: ProgressCallback = lambda step: None,
) -> Status:
    """Run the pipeline on this machine.

    Args:
        config: The config file, or its directory.
        month: The run's month as YYYY-MM. By default, the current month in UTC.
        retrain: When to train: `auto`, `always` or `never`.
        allow_future: Whether `month` may be later than the current month.
        progress: Called with a step's record when the step starts, advances and ends.

    Returns:
        The status after the run. A refusal by the gate is reported here, and is not raised.

    Raises:
        InputError: If the config, the month or the data are invalid.
        UrbanlensError: If a step fails for another reason.
    """
    settings = Config.load(config)
    month = months.parse_month(month)
    # The pipeline checks this too, but would record a mistyped month as a failed run.
    check_month(Workspace(settings.workspace), month, allow_future)
    record = _run_pipeline(
        settings, progress, month=month, retrain=retrain, allow_future=allow_future
    )
    return _read_status(settings, record)


def experiment(
    name: str,
    config: str | Path = DEFAULT_CONFIG_NAME,
    *,
    month: str | None = None,
    progress: ProgressCallback = lambda step: None,
) -> ExperimentResults:
    """Run one of the papers' experiments. It shares stored work with runs, and releases nothing.

    Args:
        name: The experiment's name, which starts with its model's, as in `height-models`.
        config: The config file, or its directory.
        month: The month of the data as YYYY-MM. By default, the current month in UTC.
        progress: Called with a step's record when the step starts, advances and ends.

    Returns:
        The table of results, and the paths of its CSV file and of the HTML report.

    Raises:
        InputError: If `name` is unknown, its model is not configured, or the data are invalid.
        UrbanlensError: If a step fails for another reason.
    """
    settings = Config.load(config)
    model_name = find_model_for_experiment(name).name
    configured_models = settings.models.get_configured()
    if model_name not in configured_models:
        raise InputError(f"{name} needs the config to have a table [models.{model_name}].")
    single_model = type(settings.models)(**{model_name: configured_models[model_name]})
    settings = settings.model_copy(update={"models": single_model})
    record = _run_pipeline(settings, progress, month=month or "", experiment=name)
    return read_experiment_results(record)


def status(config: str | Path = DEFAULT_CONFIG_NAME) -> Status:
    """Read the state of the workspace.

    Args:
        config: The config file, or its directory.

    Returns:
        The release in service, each model's verdicts and scores, the age of the data, drift, and
        the last run. `status --json` prints the same object.
    """
    return _read_status(Config.load(config))


def serve(
    config: str | Path = DEFAULT_CONFIG_NAME, *, host: str = "127.0.0.1", port: int = 3000
) -> None:
    """Serve the current release, and each later one, over HTTP until interrupted.

    Args:
        config: The config file, or its directory.
        host: The address to listen on. Any but a loopback address requires `URBANLENS_API_KEYS`.
        port: The TCP port to listen on.

    Raises:
        InputError: If the address cannot be bound, or requires API keys that are not set.
        UrbanlensError: If the service exits with an error.
    """
    from urbanlens.serving.launch import start_service

    with start_service(Workspace(Config.load(config).workspace).root, host, port) as server:
        if server.wait() != 0:
            raise UrbanlensError("The service stopped. See its output for the cause.")


def _run_pipeline(config: Config, progress: ProgressCallback, **options: str | bool) -> RunRecord:
    """Run the pipeline to its end, and raise the error of a failed run or report."""
    record = run_locally(config, progress, **options)
    outcome = record.outcome
    assert outcome is not None
    if outcome.bad_input:
        raise InputError(outcome.error)
    error = outcome.error or next((step.error for step in record.list_steps("report")), None)
    if error:
        raise UrbanlensError(f"{error}\nThe runner's log is {record.log}")
    return record


def _read_status(config: Config, last_run: RunRecord | None = None) -> Status:
    return get_status(Workspace(config.workspace), config.models.list_targets(), last_run)
