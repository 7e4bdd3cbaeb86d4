"""Compute the predictions of an unreleased model on request."""

import geopandas as gpd
import pandas as pd

from urbanlens.config import ModelSettings, get_model_name
from urbanlens.datasets.predictor import Predictor
from urbanlens.errors import InputError
from urbanlens.feature_repo.publishing import publish_views
from urbanlens.features.views import is_current, list_view_keys
from urbanlens.lifecycle.model_cards import list_evaluations
from urbanlens.modeling.protocols import create_model
from urbanlens.workspace.runs import list_runs
from urbanlens.workspace.store import Workspace


def predict_candidate(
    workspace: Workspace, name: str, settings: ModelSettings, version: str | None
) -> gpd.GeoDataFrame:
    """Predict every region that a model was evaluated on, whatever the gate decided.

    Args:
        workspace: Where the model was trained.
        name: The model's name, such as `height`.
        settings: The model's table in the config.
        version: The model's version; None for the latest challenger.

    Returns:
        The columns of an export, with `released` false on every row.

    Raises:
        InputError: The model does not exist or was not fitted, or its features are unavailable.
    """
    version = version or _find_latest_challenger(workspace, name)
    evaluations = {
        evaluation.target: evaluation
        for evaluation in list_evaluations(workspace, version)
        if get_model_name(evaluation.target) == name
    }
    if not evaluations:
        raise InputError(
            f"{workspace.root}: there is no {name} model {version}. `urbanlens status` names the "
            "latest challenger."
        )
    record = workspace.read_model(version)
    if not record.fitted:
        raise InputError(f"There is no {name} candidate. {record.description} Add labels.")
    views = list_view_keys(workspace, record.snapshot, record.streams)
    if not is_current(record) or not all(workspace.is_intact("features", key) for key in views):
        raise InputError(f"The features of model {version} are damaged or pruned. Run again.")
    publish_views(workspace, views)

    models = {target: create_model(target, settings) for target in evaluations}
    predictor = Predictor(workspace, settings, version, record.month)
    parts = []
    for region in record.snapshot.regions:
        for table in predictor.predict_region(region):
            for target, model in models.items():
                verdict = evaluations[target].verdict.regions.get(region.region)
                validation = verdict.validation if verdict else "none"
                parts.append(model.select_target_rows(table).assign(validation=validation))
    table = pd.concat(parts, ignore_index=True)
    table.insert(table.columns.get_loc("region"), "released", False)
    table.insert(table.columns.get_loc("model_version"), "month", record.month)
    return table


def _find_latest_challenger(workspace: Workspace, name: str) -> str:
    for run in list_runs(workspace):
        version = run.get_outputs("train", "model").get(name)
        if version and run.list_steps("evaluate") and workspace.exists("models", version):
            return version
    raise InputError(f"{workspace.root}: no {name} model has been trained. Use `urbanlens run`.")
