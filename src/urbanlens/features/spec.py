"""The declaration of each feature set. A model reads feature sets as its streams."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from urbanlens.features.morphology import names
from urbanlens.workspace.records import BuildingsRecord, SourceRecord

_Sources = Mapping[str, SourceRecord]


@dataclass(frozen=True, kw_only=True)
class FeatureSetSpec:
    """The declaration of a feature set.

    Attributes:
        name: The name by which models select it as a stream.
        version: Incremented whenever the same sources would give different values.
        source: The role of the source that a region needs in order to have this feature set.
        entity: The id column. A row describes a building, or a place where photos were taken.
        get_key_inputs: Takes this spec, a region's buildings record and its source records by role.
            Returns everything that determines the region's values other than the version and the
            encoder, or None if the region has no rows.
        builder: The `module:function` that stores a view, given `(step, region, view_key)`. It is
            None for imagery, whose views are all computed by an encoder.
    """

    name: str
    version: int = 1
    source: str
    entity: Literal["building_id", "place_id"] = "building_id"
    get_key_inputs: Callable[["FeatureSetSpec", BuildingsRecord, _Sources], object]
    builder: str | None = None

    @property
    def is_imagery(self) -> bool:
        """Whether the vectors are embeddings of images."""
        return self.builder is None


def _get_layout_hashes(sources: _Sources) -> dict[str, str]:
    return {role: sources[role].shapes for role in ("buildings", "boundary") if role in sources}


def _get_form_inputs(spec: FeatureSetSpec, record: BuildingsRecord, sources: _Sources) -> object:
    streets = sources.get("streets")
    street_inputs = (streets.shapes, streets.summary.from_osm) if streets else None
    return _get_layout_hashes(sources), street_inputs


def _get_census_inputs(spec: FeatureSetSpec, record: BuildingsRecord, sources: _Sources) -> object:
    return _get_layout_hashes(sources), record.sources["census"], record.sources["census_tables"]


def _get_image_inputs(spec: FeatureSetSpec, record: BuildingsRecord, sources: _Sources) -> object:
    if spec.entity == "place_id":
        return (record.sources[spec.source], record.places) if record.places else None
    subject_inputs = _get_layout_hashes(sources), record.homes
    return (record.sources[spec.source], subject_inputs) if record.homes else None


_SPECS = [
    FeatureSetSpec(
        name="form",
        version=names.VERSION,
        source="buildings",
        get_key_inputs=_get_form_inputs,
        builder="urbanlens.features.form_view:store_form_view",
    ),
    FeatureSetSpec(
        name="census",
        source="census",
        get_key_inputs=_get_census_inputs,
        builder="urbanlens.features.tabular.census:store_census_view",
    ),
    FeatureSetSpec(name="facade", source="photos", get_key_inputs=_get_image_inputs),
    FeatureSetSpec(name="aerial", source="aerial", get_key_inputs=_get_image_inputs),
    FeatureSetSpec(name="thermal", source="thermal", get_key_inputs=_get_image_inputs),
    FeatureSetSpec(
        name="street", source="photos", entity="place_id", get_key_inputs=_get_image_inputs
    ),
    FeatureSetSpec(
        name="overhead", source="aerial", entity="place_id", get_key_inputs=_get_image_inputs
    ),
]
FEATURE_SETS = {spec.name: spec for spec in _SPECS}
