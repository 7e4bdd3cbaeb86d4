"""The settings of the config table `[models.wellbeing]`, and of an outcome's source."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from urbanlens.config.gates import Gate, MaeGate
from urbanlens.config.models import DEFAULT_BACKBONE, Backbone, BaseModelReference, ModelSettings
from urbanlens.config.sources import Region, Source
from urbanlens.config.tables import AnyCase, Days, Location, OneOrMore, SettingsTable

_OutcomeName = Annotated[str, StringConstraints(min_length=1, max_length=80)]


class OutcomeSource(Source):
    """The table of an outcome, as a source of one region.

    Attributes:
        columns: The columns whose sum is the outcome.
        of: The column by which the sum is divided, if the outcome is a share.
        better: The direction in which a zone is better off.
        shared: Whether the config has other regions, so that the table may have no rows for this
            one.
    """

    SPEC = "urbanlens.models.wellbeing.outcomes:OUTCOME_SOURCE"

    columns: list[str]
    of: str | None
    better: Literal["higher", "lower"]
    shared: bool


class Outcome(SettingsTable):
    """The settings of the config table `[models.wellbeing.outcomes.NAME]`.

    Attributes:
        path: The location of a table with one row per area.
        layer: The sheet or layer to read.
        column: The columns whose sum is the outcome.
        of: The column by which the sum is divided, if the outcome is a share.
        better: The direction in which a zone is better off.
        gate: Overrides the model's gate for this outcome.
        max_age: The number of days after which an unchanged table is reported as stale.
    """

    path: Location
    layer: str | None = None
    column: Annotated[list[str], OneOrMore, Field(min_length=1)]
    of: str | None = Field(None, min_length=1)
    better: Annotated[Literal["higher", "lower"], AnyCase]
    gate: MaeGate | None = None
    max_age: Days | None = None


class WellbeingSettings(ModelSettings):
    """The settings of the wellbeing model.

    Attributes:
        outcomes: The outcomes to predict, by name.
        gate: The default gate of the outcomes.
        preset: "paper" replaces the defaults of the following settings with those in `PAPER`.
        backbone: The image encoder.
        aerial: Whether the model also reads aerial imagery.
        shared: Whether the outcomes share one network, rather than having one each.
        shortcut: Whether a ridge regression on each zone's mean embedding is blended with the
            network.
        start_from: A stored model to fine-tune.
        max_epochs: Maximum number of epochs of each network.
    """

    NAME = "wellbeing"
    UNHASHED = ModelSettings.UNHASHED | {"outcomes", "start_from"}
    UNRECORDED = ModelSettings.UNRECORDED | {
        "start_from": {"workspace"},
        "outcomes": {"__all__": {"path"}},
    }
    PAPER = {"backbone": "vgg16.tv_in1k", "shared": False, "shortcut": False}

    outcomes: dict[_OutcomeName, Outcome] = Field(min_length=1, max_length=100)
    gate: MaeGate = MaeGate()
    preset: Annotated[Literal["paper"] | None, AnyCase] = None
    backbone: Backbone = DEFAULT_BACKBONE
    aerial: bool = False
    shared: bool = True
    shortcut: bool = True
    start_from: BaseModelReference | None = None
    max_epochs: int = Field(30, ge=1, le=1000)

    @property
    def streams(self) -> list[str]:
        """The names of the feature sets that the model reads."""
        return ["street", "overhead"] if self.aerial else ["street"]

    @property
    def backbones(self) -> dict[str, Backbone]:
        """The backbone of each stream."""
        backbone = self.backbone.with_default_pooling("head" if self.preset else "stages")
        return dict.fromkeys(self.streams, backbone)

    @property
    def base(self) -> BaseModelReference | None:
        """The stored model to fine-tune, if any."""
        return self.start_from

    @property
    def gates(self) -> dict[str, Gate]:
        """The gate of each target, by `wellbeing.OUTCOME`."""
        return {
            f"wellbeing.{name}": outcome.gate or self.gate
            for name, outcome in self.outcomes.items()
        }

    def with_base(self, base: BaseModelReference) -> "WellbeingSettings":
        """Return a copy that fine-tunes `base`."""
        return self.model_copy(update={"start_from": base})

    def has_labels(self, region: Region) -> bool:
        """Return whether `region` has both zones and photos."""
        return bool(region.zones and region.photos)

    def get_label_sources(self, region: Region, region_count: int) -> dict[str, Source]:
        """Return the source of each outcome for one region.

        Args:
            region: The region's settings.
            region_count: Number of regions in the config.

        Returns:
            The sources by `wellbeing.OUTCOME`. It is empty if the region has no zones.
        """
        if not region.zones:
            return {}
        return {
            f"wellbeing.{name}": OutcomeSource(
                **outcome.model_dump(exclude={"column", "gate"}),
                columns=outcome.column,
                shared=region_count > 1,
            )
            for name, outcome in self.outcomes.items()
        }
