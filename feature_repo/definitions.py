"""Feast entities, feature views and feature services. A view is immutable, and for one region."""

import json
from pathlib import Path

from feast import Entity, FeatureService, FeatureView, Field, FileSource, ValueType
from feast.data_format import ParquetFormat
from feast.types import Array, Float32, String

from urbanlens.features.views import VECTOR_FIELD
from urbanlens.workspace.records import FeaturesRecord


def create_entity(record: FeaturesRecord) -> Entity:
    """Create the entity whose join key is the id column of `record`."""
    name = record.entity.removesuffix("_id")
    return Entity(name=name, join_keys=[record.entity], value_type=ValueType.STRING)


def create_feature_view(name: str, source_path: Path, record: FeaturesRecord) -> FeatureView:
    """Create the feature view of a stored feature table.

    The features form one array field, which Feast stores and reads over ten times as fast as 152
    scalar fields. The field's tags name the encoder or the columns.

    Args:
        name: The name of the view and of its source.
        source_path: The absolute path of the Parquet file.
        record: The record of the stored features.

    Returns:
        The view, which is not yet registered.
    """
    if record.encoder:
        tags = {"encoder": record.encoder}
    else:
        tags = {"columns": json.dumps(record.columns)}
    return FeatureView(
        name=name,
        entities=[create_entity(record)],
        online=record.is_online,
        schema=[
            Field(name=record.entity, dtype=String),
            Field(name=VECTOR_FIELD, dtype=Array(Float32), tags=tags),
        ],
        source=FileSource(
            name=name,
            path=str(source_path),
            file_format=ParquetFormat(),
            timestamp_field="event_timestamp",
        ),
    )


def create_feature_service(view: FeatureView) -> FeatureService:
    """Create a feature service with the name and the features of `view`."""
    return FeatureService(name=view.name, features=[view])
