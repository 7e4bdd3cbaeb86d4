"""The experiment `wellbeing-cv`, which reproduces Table 1 of the wellbeing paper."""

from urbanlens.context import StepContext
from urbanlens.datasets.dataset import load_run_dataset
from urbanlens.models.wellbeing import figures
from urbanlens.models.wellbeing.experiments import methods
from urbanlens.models.wellbeing.settings import WellbeingSettings
from urbanlens.reports.page import ExperimentReport
from urbanlens.workspace.records import Snapshot


def run_experiment(step: StepContext, snapshot: Snapshot) -> ExperimentReport:
    """Cross-validate the model on five folds of individual zones.

    Args:
        step: The context of the running step.
        snapshot: The data to use.

    Returns:
        The scores of each outcome, with a figure of its predicted and observed deciles.

    Raises:
        InputError: If there are too few labelled zones.
    """
    settings = step.get_settings("wellbeing")
    assert isinstance(settings, WellbeingSettings)
    dataset = load_run_dataset(step, "wellbeing", snapshot)
    rows = dataset.select_labelled_rows()
    inputs = dataset.retrieve_inputs(rows)
    fit = methods.create_fit_function(settings)
    outputs = methods.cross_validate(rows, inputs, fit, methods.assign_zone_folds(rows))
    return ExperimentReport(
        title="Wellbeing: five folds by zone",
        summary=f"{methods.FOLD_COUNT} folds of {len(rows):,} zones",
        method=(
            "Each zone is predicted by a model that was fitted on the other four folds. Zones are "
            "assigned to folds individually, so their neighbours are in the training data. The "
            "gate's test on spatial blocks is stricter."
        ),
        table=methods.compute_score_table(outputs),
        figures={
            outcome: figures.plot_allocation(outcome_outputs)
            for outcome, outcome_outputs in outputs.groupby("outcome", sort=False)
        },
    )
