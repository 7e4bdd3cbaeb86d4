"""Compute a stored model's predictions for a region, in the schema of the export."""

from collections.abc import Iterator

import geopandas as gpd
import pandas as pd

from urbanlens.config import ModelSettings
from urbanlens.datasets.dataset import Dataset, load_dataset
from urbanlens.modeling.protocols import create_models
from urbanlens.workspace.dependencies import list_model_dependencies
from urbanlens.workspace.records import RegionSnapshot, Snapshot
from urbanlens.workspace.store import Workspace


class Predictor:
    """A stored model, which is verified and loaded.

    Args:
        workspace: Holds the model and the features.
        settings: The model's table in the config.
        version: The model's version.
        month: The month as of which features are retrieved, as YYYY-MM.
    """

    def __init__(
        self, workspace: Workspace, settings: ModelSettings, version: str, month: str
    ) -> None:
        workspace.verify(list_model_dependencies(workspace, version))
        self._workspace = workspace
        self._version = version
        self._month = month
        self._record = workspace.read_model(version)
        self._model = next(iter(create_models(settings).values()))
        self._fitted = self._model.load(workspace.get_directory("models", version))

    def predict_rows(self, snapshot: Snapshot, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the model's raw outputs, with the index of `rows`.

        Args:
            snapshot: The regions, with the keys of their stored tables.
            rows: A subset of the rows of `snapshot`.
        """
        return self._fitted.predict(rows, self._load_dataset(snapshot).retrieve_inputs(rows))

    def predict_region(
        self, region: RegionSnapshot, use_training_labels: bool = False
    ) -> Iterator[gpd.GeoDataFrame]:
        """Yield the rows of all the model's targets, in chunks. `validation` is empty.

        Args:
            region: The region to predict.
            use_training_labels: Whether the known values in the result are those that the model
                was trained with, and not the region's present ones.
        """
        model = self._model
        dataset = self._load_dataset(Snapshot(regions=[region]))
        labels = self._read_training_labels(region.region) if use_training_labels else None
        for rows in dataset.iterate_rows():
            if labels is not None:
                rows = rows.drop(columns=labels.columns).join(labels, on=model.id_column)
            outputs = self._fitted.predict(rows, dataset.retrieve_inputs(rows))
            outputs = model.add_known_values(rows, outputs, self._record.question)
            table = rows[[model.id_column]].join(outputs)
            table = table.assign(validation="", region=region.region, model_version=self._version)
            yield table.join(rows["geometry"]).set_geometry("geometry")

    def _load_dataset(self, snapshot: Snapshot) -> Dataset:
        settings = self._model.settings
        return load_dataset(self._workspace, settings, snapshot, self._month, self._version)

    def _read_training_labels(self, region: str) -> pd.DataFrame:
        rows = self._load_dataset(self._record.snapshot.select([region])).rows
        return rows.set_index(self._model.id_column).reindex(columns=self._model.label_columns)


def conform_columns(table: gpd.GeoDataFrame, template: pd.DataFrame) -> gpd.GeoDataFrame:
    """Return a table with the columns of a template. Missing columns are filled with nulls.

    Args:
        table: Predictions, which may have been stored with an earlier schema.
        template: A table with the required columns, in order.
    """
    missing = template.columns.difference(table.columns)
    return table.assign(**dict.fromkeys(missing))[template.columns]
