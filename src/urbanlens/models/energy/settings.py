"""The settings of the config table `[models.energy]`."""

import re
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field, field_validator

from urbanlens.config.gates import F1Gate
from urbanlens.config.models import BANDS, DEFAULT_BACKBONE, Backbone, ModelSettings
from urbanlens.config.sources import Region
from urbanlens.config.tables import AnyCase, OneOrMore

IMAGE_SOURCES = ("facade", "aerial", "thermal")

_Source = Literal["facade", "aerial", "thermal", "form", "census"]
_SourceList = Annotated[list[Annotated[_Source, AnyCase]], OneOrMore, Field(min_length=1)]


def _join_band_list(value: object) -> object:
    """Convert `["A", "B"]` to "A B", and pass any other type through."""
    return " ".join(map(str, value)) if isinstance(value, list) else value


class EnergySettings(ModelSettings):
    """The settings of the energy model.

    Attributes:
        gate: The minimum macro F1 for a release.
        high_bands: The bands of the high class: consecutive letters from A.
        sources: The feature sets that the model may read.
        preset: "paper" replaces the defaults of the following settings with those in `PAPER`.
        backbone: The image encoder.
        training: Whether the backbone is frozen or fine-tuned.
        estimator: The kind of classifier. "best" selects it by macro F1 on the validation rows.
        stream_dropout: The probability of hiding a stream from the joint layers in training.
        shortcut: Whether the joint layers learn a residual on the streams' logits, rather than
            the output itself.
        max_epochs: Maximum number of epochs of the network.
        batch_size: Rows per training step. By default, it depends on the data and the device.
        backbone_learning_rate: The learning rate of the encoders in end-to-end training.
    """

    NAME = "energy"
    PAPER = {
        "backbone": "swin_base_patch4_window7_224.ms_in1k",
        "training": "end-to-end",
        "estimator": "network",
        "stream_dropout": 0,
        "shortcut": False,
    }

    gate: F1Gate = F1Gate()
    high_bands: Annotated[str, BeforeValidator(_join_band_list)] = "ABC"
    sources: _SourceList = list(get_args(_Source))
    preset: Annotated[Literal["paper"] | None, AnyCase] = None
    backbone: Backbone = DEFAULT_BACKBONE
    training: Annotated[Literal["frozen", "end-to-end"], AnyCase] = "frozen"
    estimator: Annotated[Literal["best", "network", "trees"], AnyCase] = "best"
    stream_dropout: float = Field(0.2, ge=0, le=0.9)
    shortcut: bool = True
    max_epochs: int = Field(40, ge=1, le=1000)
    batch_size: int | None = Field(None, ge=2, le=65_536)
    backbone_learning_rate: float = Field(3e-5, gt=0, le=1)

    @property
    def streams(self) -> list[str]:
        """The names of the feature sets that the model may read."""
        return list(self.sources)

    @property
    def backbones(self) -> dict[str, Backbone]:
        """The backbone of each image source. The trees read no images."""
        if self.estimator == "trees":
            return {}
        backbone = self.backbone.with_default_pooling("head" if self.preset else "stages")
        return {source: backbone for source in self.sources if source in IMAGE_SOURCES}

    @property
    def end_to_end(self) -> bool:
        """Whether training fine-tunes the backbones."""
        return self.training == "end-to-end"

    @property
    def question(self) -> str:
        """The setting that defines the labels, which is `high_bands`."""
        return self.high_bands

    def has_labels(self, region: Region) -> bool:
        """Return whether `region` has certificates, or a band column in its footprints."""
        return bool(region.certificates or (region.buildings and region.buildings.energy_band))

    @field_validator("high_bands")
    @classmethod
    def _parse_high_bands(cls, value: str) -> str:
        """Normalise a list or a range, such as "c, b, a" or "A-C", to "ABC"."""
        bands = re.sub(r"[\s,]", "", value.upper())
        if range_match := re.fullmatch(r"A(?:-|–|TO)([A-G])", bands):
            bands = BANDS[: BANDS.index(range_match[1]) + 1]
        bands = "".join(sorted(bands))
        if not (bands and BANDS[:-1].startswith(bands)):
            raise ValueError(f'{value!r} is not a run of bands from A to F at most, such as "ABC".')
        return bands
