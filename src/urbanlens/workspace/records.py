"""The schemas of the artifacts' records. A record refers to other artifacts by their keys."""

from collections.abc import Container
from datetime import date, datetime
from typing import Any, Self

from pydantic import BaseModel, model_validator

from urbanlens.config import get_model_name
from urbanlens.evaluation.verdict import RegionVerdict, Verdict
from urbanlens.modeling.spec import ZONES, get_model_spec
from urbanlens.validation.summary import SourceSummary

EVALUATION_VERSION = 3


class RegionFrame(BaseModel):
    """A region's projection and grid of blocks, which are fixed at its first run."""

    region: str
    crs: str
    """The projected CRS, as WKT."""
    block_size: int
    """The side length of a cross-validation block, in metres."""


class ZoneGrid(BaseModel):
    """The block size of a region's zones in metres, fixed at the first run of a zone model."""

    block_size: int


class SourceRecord(BaseModel):
    """The record of a validated source."""

    summary: SourceSummary
    crs: str
    """The projection of the kept rows, as WKT."""
    fingerprint: str
    """A hash of the files."""
    shapes: str
    """A hash of the kept geometries and ids, which is all that features depend on."""
    extent: tuple[float, float, float, float] | None = None
    """The bounds of the buildings or zones, rounded to kilometres."""
    months: list[str] = []
    """The months in which the source's certificates were lodged."""


class SourceFirstSeen(BaseModel):
    """The date since which a source has had its content. The key is its fingerprint."""

    since: date


class BuildingsRecord(BaseModel):
    """The buildings and zones of a region that get predictions: those inside its boundary."""

    frame: RegionFrame
    sources: dict[str, str]
    """The key of each source, by role."""
    count: int = 0
    cities: list[str] = []
    """The names of the boundary's rows. A building's `city` is an index into this list."""
    groups: list[list[int]] = [[0]]
    """The indices of the cities that each task measures."""
    known: dict[str, str] = {}
    """For each target that has labels here, a hash of them and of which rows have them."""
    homes: str = ""
    """A hash that identifies the possibly residential buildings, which get image features."""
    with_band: int = 0
    """The number of buildings that have an energy band."""
    places: str = ""
    """A hash of the photo locations, if a model predicts zones."""
    locations: int = 0

    def has_rows_for(self, target: str) -> bool:
        """Return whether the region has buildings, or zones with photos, for `target`."""
        return bool(self.locations if get_model_spec(target).unit == ZONES else self.count)


class FeaturesRecord(BaseModel):
    """The record of a feature view: one stream of features for one region."""

    stream: str
    entity: str = "building_id"
    encoder: str | None = None
    columns: list[str] = []
    """The feature names. The list is empty for an embedding."""
    width: int = 0
    rows: int = 0
    known_since: datetime
    """The start of the month that first computed them, which is their event time in Feast."""

    @property
    def is_online(self) -> bool:
        """Whether the view is materialised online. Requests look up only buildings."""
        return self.entity == "building_id"


class EncoderRecord(BaseModel):
    """The record of an image encoder."""

    origin: str
    """The source of the weights."""


class RegionSnapshot(BaseModel):
    """A region's name, and the key of the `buildings` artifact that a run ingested for it."""

    region: str
    buildings: str


class PreparedRegion(BaseModel):
    """A region, and the keys of its computed feature views."""

    region: RegionSnapshot
    views: list[str]
    to_embed: bool = False
    """Whether any view of image embeddings is still missing."""


class Snapshot(BaseModel):
    """The state of a set of regions in one run."""

    regions: list[RegionSnapshot]

    @property
    def names(self) -> list[str]:
        """The names of the regions, in order."""
        return [region.region for region in self.regions]

    def get_region(self, name: str) -> RegionSnapshot:
        """Return the region called `name`, or raise ValueError."""
        return self.regions[self.names.index(name)]

    def select(self, names: Container[str]) -> "Snapshot":
        """Return the snapshot of the regions in `names`, in their present order."""
        return Snapshot(regions=[region for region in self.regions if region.region in names])


class ModelRecord(BaseModel):
    """The record of a trained model."""

    name: str
    version: int
    feature_version: int = 0
    question: str = ""
    """Any setting that defines the labels, such as the bands that count as high."""
    snapshot: Snapshot
    streams: dict[str, str | None] = {"form": None}
    """The input streams. An image stream maps to the key of its encoder."""
    views: dict[str, dict[str, str]] | None = None
    """By region and stream, the views that it was fitted on. 0.1.0 did not record them."""
    base: str | None = None
    """The version of the model that this one was fine-tuned from."""
    month: str = ""
    settings: dict[str, Any] = {}
    code: dict[str, str] = {}
    """The versions of the packages that trained the model, and a hash of the source code."""
    description: str = ""
    importance: dict[str, float] = {}
    fitted: bool = True
    """Whether training succeeded. If false, `description` gives the reason."""


class EvaluationRecord(BaseModel):
    """The gate's verdict on one model version for one target."""

    key: str
    version: int = 2
    target: str = ""
    model: str
    settings: str
    """A hash of the model's table in the config."""
    snapshot: Snapshot
    verdict: Verdict

    @model_validator(mode="after")
    def _migrate_pooled_verdict(self) -> Self:
        """Derive region verdicts for version 2, which stored one verdict and a slice per region."""
        verdict = self.verdict
        if verdict.regions:
            return self
        slices = {score.value: score for score in verdict.slices if score.by == "region"}
        for name in self.snapshot.names:
            region = RegionVerdict(findings=verdict.findings)
            if score := slices.get(name):
                key = next(iter(verdict.metrics))
                scores = {key: score.score, f"constant_{key}": score.constant, "rows": score.rows}
                region.metrics = verdict.metrics if len(slices) == 1 else scores
                region.validation, region.row_count = "local", score.rows
            elif slices:
                region.validation = "transfer"
            verdict.regions[name] = region
        return self


class PredictionsRecord(BaseModel):
    """The record of one target's stored predictions."""

    model: str
    snapshot: Snapshot
    rows: int


class ServedRegion(BaseModel):
    """The model that serves a target in one region, and the evaluation that it passed there."""

    model: str
    evaluation: str
    stale_since: str | None = None
    """The month of the predictions, if the model could not read a later month's features."""
    labels_refused: bool = False
    """Whether a challenger with newer labels was refused. The training labels are then exported."""
    views: dict[str, str] | None = None
    """By stream, the views that its predictions were made from. 0.1.0 did not record them."""


class Target(BaseModel):
    """A release's predictions and model versions for one model, or for one of its outcomes."""

    name: str
    model: str
    """The newest of the regions' model versions. It serves requests that name no region."""
    evaluation: str
    """The key of the evaluation of `model`."""
    predictions: str
    snapshot: Snapshot
    """The released regions."""
    regions: dict[str, ServedRegion]
    rows: int

    @model_validator(mode="before")
    @classmethod
    def _migrate_single_model(cls, stored: Any) -> Any:
        """Assign the one model of a record without `regions` to every region of its snapshot."""
        if isinstance(stored, dict) and "regions" not in stored:
            names = Snapshot.model_validate(stored["snapshot"]).names
            return stored | {"regions": dict.fromkeys(names, stored)}
        return stored

    @property
    def stale_since(self) -> str | None:
        """The earliest month from which any region's predictions are carried forward, or None."""
        months = (served.stale_since for served in self.regions.values())
        return min(filter(None, months), default=None)

    def get_live_regions(self) -> dict[str, ServedRegion]:
        """Return the regions whose predictions are not carried forward from an earlier month."""
        return {name: served for name, served in self.regions.items() if not served.stale_since}

    def group_by_model(self) -> dict[str, Snapshot]:
        """Return the regions that each model version serves."""
        names: dict[str, set[str]] = {}
        for name, served in self.regions.items():
            names.setdefault(served.model, set()).add(name)
        return {version: self.snapshot.select(regions) for version, regions in names.items()}


class SourceDate(BaseModel):
    """The date of a source's last change, and its configured maximum age."""

    region: str
    source: str
    since: date
    max_age_days: int | None


class Drift(BaseModel):
    """The drift of a stream from the training data, or of estimates from the previous release."""

    target: str
    region: str
    of: str
    """A stream, or `predictions`."""
    distance: float
    column: str | None = None
    """The feature with the largest distance."""
    drifted: bool


class Release(BaseModel):
    """An immutable set of targets that are served together."""

    id: str
    parent: str | None
    month: str
    targets: dict[str, Target]
    data: list[SourceDate] = []
    drift: list[Drift] = []

    @property
    def models(self) -> list[str]:
        """The distinct model names of the targets."""
        return list(dict.fromkeys(map(get_model_name, self.targets)))

    def get_month(self, served: ServedRegion) -> str:
        """Return the month of a region's predictions."""
        return served.stale_since or self.month

    def get_targets(self, model: str) -> list[Target]:
        """Return the targets of the model called `model`."""
        return [target for name, target in self.targets.items() if get_model_name(name) == model]
