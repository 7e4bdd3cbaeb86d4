"""Stop a run before training if its inputs differ too much from those of the release in service."""

from collections.abc import Iterator

from urbanlens.context import StepContext, record_step
from urbanlens.errors import DamagedFileError
from urbanlens.lifecycle.input_changes import Inputs, find_input_changes
from urbanlens.lifecycle.stops import stop_run
from urbanlens.workspace.journal import read_journal
from urbanlens.workspace.records import Snapshot
from urbanlens.workspace.runs import RunRecord, Stop, list_runs


def check_inputs(workspace: str, run_id: str, snapshot: Snapshot) -> None:
    """Compare the run's inputs with those of the release in service. Experiments are not checked.

    Args:
        workspace: The path of the workspace.
        run_id: The id of the run.
        snapshot: The regions, with the keys of their stored tables.

    Raises:
        InputError: A change exceeds its limit and has not been accepted.
    """
    with record_step(workspace, run_id, "check") as step:
        if step.parent is None or step.run.is_experiment:
            step.finish("there is no release to compare with")
            return
        inputs = _list_inputs(step, snapshot)
        served = {name: target.snapshot for name, target in step.parent.targets.items()}
        changes = find_input_changes(step, served, inputs)
        if not changes:
            step.finish(f"no large change since release {step.parent.id}")
            return
        for run, stop in _list_accepted_stops(step):
            # The operator accepted those inputs, and no further change to them.
            if _has_same_inputs(step, stop, inputs):
                step.finish(f"the changes of run {run.id} are accepted", accepted=run.id)
                return
        step.run.write(Stop(changes=changes, inputs=inputs))
        stop_run(step, changes)


def _has_same_inputs(step: StepContext, stop: Stop, inputs: Inputs) -> bool:
    """Return whether `inputs` are close to those of a stop. False if those have been pruned."""
    try:
        return not find_input_changes(step, stop.inputs, inputs)
    except DamagedFileError:
        return False


def _list_inputs(step: StepContext, snapshot: Snapshot) -> Inputs:
    inputs: Inputs = {}
    for name, settings in step.plan.config.models.get_configured().items():
        inputs |= dict.fromkeys(settings.gates, step.select_regions(name, snapshot))
    return inputs


def _list_accepted_stops(step: StepContext) -> Iterator[tuple[RunRecord, Stop]]:
    """Yield the stops accepted since the pointer last moved, so that none outlives a rollback."""
    journal = read_journal(step.workspace)
    for run in list_runs(step.workspace):
        acceptance = run.acceptance
        if acceptance is None or (journal and journal[-1].time > acceptance.time):
            continue
        if stop := run.stop:
            yield run, stop
