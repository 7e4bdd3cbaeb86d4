"""The base class of a model's settings, and the table `[models]`."""

from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializeAsAny,
    StringConstraints,
    ValidationInfo,
    create_model,
    model_validator,
)

from urbanlens.config.gates import Gate
from urbanlens.config.plugins import load_model_plugins
from urbanlens.config.sources import LabelSource, Region, Source
from urbanlens.config.tables import AnyCase, Location, OneOrMore, SettingsTable
from urbanlens.errors import InputError

Device = Annotated[Literal["auto", "cpu", "cuda"], AnyCase]

BANDS = "ABCDEFG"
"""The bands of an Energy Performance Certificate, best first."""


class Backbone(SettingsTable):
    """A timm model that turns an image into an embedding."""

    SHORTHAND_KEY = "name"

    name: str = Field(min_length=1)
    image_size: int | None = Field(None, ge=16, le=1024)
    """The input size in pixels. If unset, it is the backbone's native size, up to 256."""
    weights: Location | None = None
    """A .safetensors file, in place of the published weights."""
    pretrained: bool = True
    pooling: Annotated[Literal["stages", "head"] | None, AnyCase] = None
    """If unset, it is `head` under a paper's preset, and otherwise `stages`."""

    def with_default_pooling(self, default: str) -> "Backbone":
        """Return a copy whose `pooling` is `default` if it is unset."""
        return self.model_copy(update={"pooling": self.pooling or default})


DEFAULT_BACKBONE = Backbone(name="swin_tiny_patch4_window7_224.ms_in1k")


class BaseModelReference(SettingsTable):
    """A reference to a released model to fine-tune."""

    SHORTHAND_KEY = "workspace"

    workspace: Location
    model: Annotated[str | None, StringConstraints(pattern="^[0-9a-f]{16}$")] = None
    """The model version. If unset, it is the version in service in `workspace`."""


class ModelSettings(SettingsTable):
    """The base class of a table `[models.NAME]`. A subclass sets `NAME`, and a default `gate`."""

    NAME: ClassVar[str]
    PAPER: ClassVar[dict[str, object]] = {}
    """The defaults under `preset = "paper"`."""
    UNHASHED: ClassVar[set[str]] = {"backbone", "gate", "labels"}
    """The keys that are left out of a model's version. Files count by their content instead."""
    UNRECORDED: ClassVar[dict[str, Any]] = {"backbone": {"weights"}, "labels": {"path"}}
    """The paths and URLs that are left out of a model's card, in pydantic's `exclude` format."""

    device: Device = "auto"
    regions: Annotated[list[str], OneOrMore, Field(min_length=1)] | None = None
    """The regions to train on and predict. If unset, all that have rows for the model."""
    gate: Gate

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: Any) -> Any:
        if isinstance(values, dict) and str(values.get("preset")).strip().lower() == "paper":
            return cls.PAPER | values
        return values

    @property
    def streams(self) -> list[str]:
        """The names of the feature sets that the model reads."""
        return ["form"]

    @property
    def gates(self) -> dict[str, Gate]:
        """The gate of each target. A target is gated and released independently."""
        return {self.NAME: self.gate}

    @property
    def backbones(self) -> dict[str, Backbone]:
        """The backbone of each stream of images."""
        return {}

    @property
    def end_to_end(self) -> bool:
        """Whether a fit tunes the backbones, and so needs the images."""
        return False

    @property
    def question(self) -> str:
        """Any setting that defines the labels. Models that differ in it cannot be compared."""
        return ""

    @property
    def base(self) -> BaseModelReference | None:
        """The released model that a fit starts from."""
        return None

    def with_base(self, base: BaseModelReference) -> Self:
        """Return a copy that starts from `base`. It is called only if `self.base` is set."""
        raise NotImplementedError

    def get_label_sources(self, region: Region, region_count: int) -> dict[str, Source]:
        """Return the label sources that the model's table declares for a region, by target.

        Args:
            region: The region's settings.
            region_count: The number of regions in the config.
        """
        return {}

    def has_labels(self, region: Region) -> bool:
        """Return whether the config names any source of this model's labels for `region`."""
        return bool(self.get_label_sources(region, 1))


class LabelTableSettings(ModelSettings):
    """The settings of a model of buildings whose labels are in a table, by building id."""

    labels: LabelSource

    def get_label_sources(self, region: Region, region_count: int) -> dict[str, Source]:
        """Return the label table under the model's name, if the region has buildings.

        Args:
            region: The region's settings.
            region_count: The number of regions in the config, which share the table.
        """
        source = self.labels.model_copy(update={"shared": region_count > 1})
        return {self.NAME: source} if region.buildings else {}


def get_model_name(target: str) -> str:
    """Return the model of a target, which is named `MODEL` or `MODEL.OUTCOME`."""
    return target.partition(".")[0]


class Models(SettingsTable):
    """The table `[models]`. A subclass has an optional field for each installed model."""

    def get_configured(self) -> dict[str, ModelSettings]:
        """Return the settings of each model that has a table."""
        return {name: settings for name, settings in self if settings is not None}

    def check_not_empty(self) -> None:
        """Raise InputError if no model is configured."""
        if not self.get_configured():
            raise InputError(
                "The config declares no model. Add a table for one, such as "
                f"[models.{next(iter(load_model_plugins()))}]."
            )

    def list_targets(self) -> list[str]:
        """Return the target names of all configured models."""
        return [target for settings in self.get_configured().values() for target in settings.gates]


@cache
def _create_models_class() -> type[Models]:
    """Create the class on first use and not on import, because plug-ins import this module."""
    fields: dict[str, Any] = {
        name: (plugin.settings | None, None) for name, plugin in load_model_plugins().items()
    }
    return create_model("InstalledModels", __base__=Models, **fields)


def _validate_models(values: Any, info: ValidationInfo) -> Any:
    if isinstance(values, Models):
        return values
    if isinstance(values, dict):
        # A stored plan has a null for each model that was installed then.
        values = {name: table for name, table in values.items() if table is not None}
    return _create_models_class().model_validate(values, context=info.context)


InstalledModels = Annotated[SerializeAsAny[Models], BeforeValidator(_validate_models)]
