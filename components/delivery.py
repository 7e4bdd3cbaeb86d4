"""The components that end a run: the release, an experiment and the report."""

from kfp.dsl import HTML, Dataset, Input, Output, PipelineTaskFinalStatus

from urbanlens.components.definition import component


@component
def release(workspace: str, run_id: str, targets: str) -> str:
    """Stage the targets as a release, test it, and put it in service.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        targets: The keys of all models' targets, separated by commas.

    Returns:
        The id of the release in service, or an empty string if there is none.
    """
    from urbanlens.steps.release import create_release

    target_keys = targets.replace(",", " ").split()
    return create_release(workspace, run_id, target_keys)


@component
def experiment(
    workspace: str, run_id: str, name: str, snapshot: Input[Dataset], page: Output[HTML]
) -> None:
    """Run one experiment on the published features.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        name: The name of the experiment.
        snapshot: The `Snapshot` of the published features.
        page: Receives the HTML report.
    """
    import shutil

    from urbanlens.components.artifacts import read_artifact
    from urbanlens.steps.experiment import run_experiment
    from urbanlens.workspace.records import Snapshot

    report_path = run_experiment(workspace, run_id, name, read_artifact(snapshot, Snapshot))
    shutil.copyfile(report_path, page.path)


@component
def report(
    workspace: str, run_id: str, config: str, status: PipelineTaskFinalStatus, page: Output[HTML]
) -> None:
    """Record the run's outcome and write its report, whether or not the run succeeded.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        config: The config as JSON, with absolute paths.
        status: Unused. It marks this component as an exit task for KFP.
        page: Receives the HTML report.
    """
    import shutil

    from urbanlens.steps.report import write_report

    shutil.copyfile(write_report(workspace, run_id, config), page.path)
