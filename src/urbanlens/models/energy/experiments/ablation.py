"""The experiment `energy-ablation`, which reproduces Tables 2 and 3 of the energy paper."""

from dataclasses import replace

from urbanlens.context import StepContext
from urbanlens.datasets.dataset import load_run_dataset
from urbanlens.features.imagery.subjects import load_pixels
from urbanlens.models.energy import figures
from urbanlens.models.energy.experiments.methods import run_ablation
from urbanlens.models.energy.settings import EnergySettings
from urbanlens.reports.page import ExperimentReport
from urbanlens.workspace.records import Snapshot


def run_experiment(step: StepContext, snapshot: Snapshot) -> ExperimentReport:
    """Train and score a model for each combination of sources, all on one split.

    Args:
        step: The context of the running step.
        snapshot: The data to use.

    Returns:
        The table of scores, with a bar chart of macro F1.

    Raises:
        InputError: If there are too few labelled buildings.
    """
    settings = step.get_settings("energy")
    assert isinstance(settings, EnergySettings)
    dataset = load_run_dataset(step, "energy", snapshot)
    rows = dataset.select_labelled_rows().reset_index(drop=True)
    inputs = dataset.retrieve_inputs(rows)
    tunable_streams = {}
    if settings.end_to_end:
        tunable_streams = {stream: dataset.streams[stream] for stream in inputs.tables}
    with load_pixels(step, snapshot, rows, tunable_streams) as pixels:
        table = run_ablation(rows, replace(inputs, pixels=pixels), settings, step.report_progress)
    model_count = len(table) - 1  # The first row is the constant baseline.
    test_count = table["test_rows"].iloc[0]
    return ExperimentReport(
        title="Energy efficiency: what each source adds",
        summary=f"{model_count} models, on {test_count:,} test buildings",
        method=(
            f"Each row is a separate model, trained {settings.training} on the same buildings. "
            f"All are scored on the {test_count:,} buildings of the held-out blocks that have "
            "every source. Precision, recall and F1 are means over the two classes. The paper's F1 "
            "is f1_low."
        ),
        table=table,
        figures={"Macro F1 by source": figures.plot_ablation(table)},
    )
