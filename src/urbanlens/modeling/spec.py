"""The declaration of a model plug-in. Importing one must not import any heavy library."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from urbanlens.config.models import ModelSettings, get_model_name
from urbanlens.config.plugins import load_model_plugins
from urbanlens.errors import InputError

Reference = str
"""An object that is imported when it is needed, as `package.module:attribute`."""


class Unit(NamedTuple):
    """What a model's rows are."""

    table: str
    """The name of the stored table, and of the source that it is made from."""
    id_column: str


BUILDINGS = Unit("buildings", "building_id")
ZONES = Unit("zones", "zone_id")


class ScoreFormat(NamedTuple):
    """How `status` and the report show one of a verdict's metrics."""

    key: str
    label: str
    template: str = "{:.3f}"


class ExportSpec(NamedTuple):
    """A table that `export` offers besides the model's predictions."""

    reader: Reference
    """`(workspace, release) -> GeoDataFrame`."""
    identifying_column: str
    """A column that no other export has."""


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """All that urbanlens knows of a model. Only the first four fields are required."""

    settings: type[ModelSettings]
    """The class of the table `[models.NAME]`."""
    model: Reference
    """A subclass of `urbanlens.modeling.protocols.Model`."""
    score: ScoreFormat
    """The metric that the gate tests."""
    output_column: str
    """The estimate that is compared from month to month."""

    version: int = 1
    """Raise it when a stored model can no longer be loaded, or would predict differently."""
    unit: Unit = BUILDINGS
    has_outcomes: bool = False
    """Whether its targets are named `NAME.OUTCOME`, so that an id has a row for each."""
    order: int = 100
    """Models are listed by this, and then by name."""

    footprint_labels: tuple[str, ...] = ()
    """The columns of the buildings' table that hold its labels, if it has no source of its own."""
    label_parameters: tuple[str, ...] = ()
    """The settings of the buildings' source that change what those labels mean."""
    label_transform: Reference | None = None
    """`(values: Series) -> Series`, from the values of its own source to a region's labels."""
    missing_labels_message: str = "No region has its labels, so there is nothing to learn from."
    label_context: Reference | None = None
    """`(workspace, region, trained_on) -> context`, for inputs that are made from other rows'
    labels. The result becomes `ModelInputs.neighbours[region]`, with `len()` for its number of
    rows, and `hide_labels(mask)` for a copy without those rows' labels."""

    report_context: Reference | None = None
    """`(section) -> dict`, for the template `report.html.jinja` in the package of that function."""
    experiments: Mapping[str, Reference] = field(default_factory=dict)
    """`(step, snapshot) -> ExperimentReport`, by a name that starts with `NAME-`."""
    exports: Mapping[str, ExportSpec] = field(default_factory=dict)

    row_schema: Reference | None = None
    """A pydantic model of a row of its predictions, for the OpenAPI page."""
    routers: tuple[Reference, ...] = ()
    """FastAPI routers with its own routes. Stored predictions are served without any."""
    live_predictor: Reference | None = None
    """`(live_context) -> predictor`. Its `update_rows(rows)` must reproduce stored rows."""
    live_tolerance: float = 0
    """By how much a live `output_column` may differ from the stored one."""
    job_handler: Reference | None = None
    """A `urbanlens.serving.inference.JobHandler`, for work in the networks' process."""
    map_script: Reference | None = None
    """A JavaScript file that adds its layer to the map, as `package:file`."""
    map_value: Reference | None = None
    """`(row: dict) -> float`, by which the map colours a row. By default, `output_column`."""

    @property
    def name(self) -> str:
        """The name of the model, its entry point and its table in the config."""
        return self.settings.NAME


def list_model_specs() -> list[ModelSpec]:
    """Return the specs of the installed models, in the order of display."""
    return list(load_model_plugins().values())


def get_model_spec(target: str) -> ModelSpec:
    """Return the spec of a model, or of the model of a target."""
    name = get_model_name(target)
    if name not in load_model_plugins():
        raise InputError(f"The model {name!r} is not installed. Install the package that has it.")
    return load_model_plugins()[name]
