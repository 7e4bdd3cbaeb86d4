"""The experiment `wellbeing-transfer`, which reproduces Figure 4 of the wellbeing paper."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from urbanlens.context import StepContext
from urbanlens.datasets.dataset import load_run_dataset
from urbanlens.errors import InputError
from urbanlens.models.wellbeing import figures
from urbanlens.models.wellbeing.experiments import methods
from urbanlens.models.wellbeing.settings import WellbeingSettings
from urbanlens.reports.page import ExperimentReport
from urbanlens.workspace.records import Snapshot


def run_experiment(step: StepContext, snapshot: Snapshot) -> ExperimentReport:
    """Score a base model in other regions, with and without fine-tuning.

    The base model is `start_from`, or else it is trained on the first region of the config.

    Args:
        step: The context of the running step.
        snapshot: The data to use.

    Returns:
        The scores by region, variant and outcome, with a figure of the mean MAE.

    Raises:
        InputError: If there are too few regions or labelled zones.
    """
    settings = step.get_settings("wellbeing")
    assert isinstance(settings, WellbeingSettings)
    dataset = load_run_dataset(step, "wellbeing", snapshot)
    labelled = dict(list(dataset.select_labelled_rows().groupby("region")))
    regions = {name: labelled[name] for name in step.plan.config.regions if name in labelled}
    min_region_count = 1 if settings.base else 2
    if len(regions) < min_region_count:
        raise InputError(
            "wellbeing-transfer needs two regions with photos and outcomes, of which the first is "
            "used for training; or one, and start_from under [models.wellbeing]."
        )
    score_tables = []
    with TemporaryDirectory() as temporary_directory:
        if settings.base:
            base_description = f"Model {settings.base.model}"
            base_directory = step.workspace.get_directory("models", str(settings.base.model))
        else:
            source_region = next(iter(regions))
            source_rows = regions.pop(source_region)
            base_description = f"A model of {source_region}"
            base_directory = Path(temporary_directory)
            fit = methods.create_fit_function(settings)
            fit(source_rows, dataset.retrieve_inputs(source_rows)).save(base_directory)
        for region, rows in regions.items():
            inputs = dataset.retrieve_inputs(rows)
            for variant, outputs in methods.run_transfers(rows, inputs, settings, base_directory):
                step.report_progress(f"{region}, {variant}")
                scores = methods.compute_score_table(outputs)[["outcome", "mae", "r", "zones"]]
                score_tables.append(pd.DataFrame({"region": region, "training": variant, **scores}))
    table = pd.concat(score_tables, ignore_index=True)
    region_summary = "1 region" if len(regions) == 1 else f"{len(regions)} regions"
    return ExperimentReport(
        title="Wellbeing: transfer to another region",
        summary=f"{region_summary}, in {len(score_tables)} ways",
        method=(
            f"{base_description} is used unchanged, and tuned on a share of each region's places. "
            "For comparison, a model is trained from scratch on four fifths of them. All are "
            "scored on five folds by zone. A share that covers fewer than three zones leaves the "
            "model untuned."
        ),
        table=table,
        figures={"Error by use of local data": figures.plot_transfer(table)},
    )
