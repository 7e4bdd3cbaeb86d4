"""The peer of `benchmarks.serving`: BentoML, Feast with a field for each feature, and XGBoost."""

from datetime import UTC, datetime
from pathlib import Path

import bentoml
import numpy as np
import xgboost as xgb
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, RepoConfig, ValueType
from feast.types import Float32

from urbanlens.features.morphology.names import FEATURE_NAMES

_REFERENCES = [f"form:{name}" for name in FEATURE_NAMES]


def _store(directory):
    online = {"type": "sqlite", "path": str(directory / "online.db")}
    return FeatureStore(
        config=RepoConfig(
            project="plain",
            provider="local",
            registry=str(directory / "registry.db"),
            online_store=online,
            entity_key_serialization_version=3,
        )
    )


def prepare_service(directory, table, heights, trees):
    """`table` has `building_id` and the features."""
    table = table.assign(event_timestamp=datetime.now(UTC))
    table.to_parquet(file := directory / "form.parquet")
    building = Entity(name="building", join_keys=["building_id"], value_type=ValueType.STRING)
    schema = [Field(name=name, dtype=Float32) for name in FEATURE_NAMES]
    source = FileSource(path=str(file), timestamp_field="event_timestamp")
    view = FeatureView(name="form", entities=[building], schema=schema, source=source)
    (store := _store(directory)).apply([building, view])
    store.write_to_online_store("form", table)
    rows = xgb.DMatrix(table[list(FEATURE_NAMES)].to_numpy(), heights)
    xgb.train({"max_depth": 7, "eta": 0.06}, rows, trees).save_model(directory / "trees.ubj")


@bentoml.service(workers=1, logging={"access": {"enabled": False}})
class Plain:
    def __init__(self):
        self.store, self.trees = _store(Path.cwd()), xgb.Booster(model_file="trees.ubj")

    @bentoml.api(route="/v1/height")
    def height(self, building_ids: list[str]) -> list[float]:
        found = self.store.get_online_features(_REFERENCES, {"building_id": building_ids}).to_dict()
        features = np.array([found[name] for name in FEATURE_NAMES], np.float32).T
        return self.trees.inplace_predict(features).tolist()
