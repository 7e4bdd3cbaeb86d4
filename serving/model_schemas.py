"""The schemas that depend on which models are installed."""

import pkgutil
from enum import StrEnum
from typing import Any

from pydantic import BaseModel, ConfigDict, create_model

from urbanlens.modeling.spec import ModelSpec, list_model_specs
from urbanlens.serving.schemas import PredictionRow, ReleaseMetadata


class UntypedRow(PredictionRow):
    """A row of a model that declares no schema."""

    model_config = ConfigDict(extra="allow")


def get_row_schema(spec: ModelSpec) -> Any:
    """Return the pydantic model of a row of a model's predictions."""
    return pkgutil.resolve_name(spec.row_schema) if spec.row_schema else UntypedRow


def create_results_schema(spec: ModelSpec) -> type[BaseModel]:
    """Create the pydantic model of the response of `POST /v1/MODEL`."""
    results_type: Any = list[get_row_schema(spec)]  # type: ignore[misc]
    return create_model(
        f"{spec.name.title()}Results", __base__=ReleaseMetadata, results=results_type
    )


def _create_point_field(spec: ModelSpec) -> Any:
    """Return the type and the default of a model's field in `PointResult`."""
    row_schema = get_row_schema(spec)
    if spec.has_outcomes:
        return list[row_schema], []  # type: ignore[valid-type]
    return row_schema | None, None


ModelName = StrEnum("ModelName", {spec.name: spec.name for spec in list_model_specs()})  # type: ignore[misc]
PointResult = create_model(
    "PointResult", **{spec.name: _create_point_field(spec) for spec in list_model_specs()}
)
PointResponse = create_model("PointResponse", __base__=(ReleaseMetadata, PointResult))
