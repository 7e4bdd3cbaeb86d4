"""The expectation suites of tables, rasters and photos.

Each `build_*_suite` function takes a source's settings and the `[quality]` settings, and returns
its checks in order. A row is quarantined with the reason of the first check that it fails.
"""

from urbanlens.config import AerialSource, Quality, Source, ThermalSource
from urbanlens.config.sources import LabelSource
from urbanlens.validation.checks import (
    Check,
    FailureAction,
    exclude_if,
    expect_min,
    quarantine_if,
    quote_heading,
    require_total,
)

AREA_ROW_CHECKS = (
    exclude_if("other_area", "not one of the region's areas"),
    exclude_if("duplicate", "a second row for its area"),
)
"""The first checks of any table that has one row for each area."""

_AREA_COVERAGE_CHECK = require_total(
    "covered",
    "a table has rows for only {observed:.0%} of the region's areas. Check that it is complete, "
    "and that its codes and the boundaries are of the same year.",
    min_value=0.75,
)
_UPRN_FORMAT_CHECK = quarantine_if("no_uprn", "not a UPRN")


def build_deprivation_suite(source: Source, quality: Quality) -> list[Check]:
    """Build the checks of the reading that `read_deprivation` returns."""
    return [*AREA_ROW_CHECKS, quarantine_if("no_rank", "no rank"), _AREA_COVERAGE_CHECK]


def build_census_suite(source: Source, quality: Quality) -> list[Check]:
    """Build the checks of the reading that `read_census` returns."""
    return [
        *AREA_ROW_CHECKS,
        quarantine_if("negative", "a count below zero"),
        quarantine_if("empty", "no numbers"),
        _AREA_COVERAGE_CHECK,
    ]


def build_uprn_suite(source: Source, quality: Quality) -> list[Check]:
    """Build the checks of the reading that `read_uprns` returns."""
    return [
        _UPRN_FORMAT_CHECK,
        quarantine_if("unplaced", "no coordinates"),
        exclude_if("duplicate", "a second row for its UPRN"),
        require_total(
            "in_region",
            "none of these UPRNs lies in the region. Check that they are of this town, and that "
            "crs is that of their coordinates.",
            min_value=1,
        ),
    ]


def build_residential_uprn_suite(source: Source, quality: Quality) -> list[Check]:
    """Build the checks of the reading that `read_residential_uprns` returns."""
    return [
        _UPRN_FORMAT_CHECK,
        exclude_if("duplicate", "a second row for its UPRN"),
        require_total("in_region", "none of these is among the region's UPRNs.", min_value=1),
    ]


def build_certificate_suite(source: Source, quality: Quality) -> list[Check]:
    """Build the checks of the reading that `read_certificates` returns."""
    return [
        quarantine_if("band_unreadable", "the band is not A to G"),
        quarantine_if("no_band", "no band"),
        quarantine_if("no_date", "no plausible lodgement date"),
        exclude_if("centroid", "located only by its postcode's centroid"),
        exclude_if("unplaced", "no UPRN and no coordinates"),
        exclude_if("unknown_uprn", "its UPRN is not among the region's"),
        exclude_if("no_footprint", "in no footprint"),
        exclude_if("duplicate", "a copy of another certificate"),
        require_total(
            "in_region",
            "no certificate could be joined to a footprint ({reasons}). Check that the "
            "certificates, the UPRNs and the buildings are of one town.",
            min_value=1,
        ),
    ]


def build_postcode_suite(source: Source, quality: Quality) -> list[Check]:
    """Build the checks of the reading that `read_postcodes` returns."""
    return [
        exclude_if("ended", "no longer in use"),
        exclude_if("duplicate", "a second row for its postcode"),
        require_total("in_region", "none of its postcodes in use lies in the region.", min_value=1),
    ]


def build_photo_suite(source: Source, quality: Quality) -> list[Check]:
    """Build the checks of the reading that `read_photos` returns."""
    return [
        quarantine_if("missing", "no such file"),
        quarantine_if("unreadable", "not a whole image, or too large"),
        Check(expect_min("width", 64), FailureAction.QUARANTINE, "under 64 pixels"),
        quarantine_if("unplaced", "no position"),
        exclude_if("outside", "outside the region"),
        exclude_if("duplicate", "a copy of another photo"),
        require_total(
            "in_region",
            "no photo is of use ({reasons}). Each needs a latitude and a longitude in the region, "
            "in the table or in its EXIF. Paths in a table are relative to the table.",
            min_value=1,
        ),
    ]


def build_raster_suite(source: AerialSource | ThermalSource, quality: Quality) -> list[Check]:
    """Build the checks of the reading that `read_rasters` returns."""
    return [
        quarantine_if("unreadable", "not a whole raster"),
        quarantine_if("unplaced", "not georeferenced"),
        exclude_if("outside", "outside the region"),
        exclude_if("blank", "all nodata"),
        require_total(
            "in_region",
            "it covers none of the region ({reasons}). Check that it is of this town, and its crs.",
            min_value=1,
        ),
        require_total(
            "not_degrees",
            "values of a size around {observed:g} are not temperatures in kelvin or Celsius. Set "
            'scale, offset or nodata on this source; or unit = "relative" if they are not degrees.',
            max_value=0,
        ),
        require_total(
            "resolution_m",
            "a pixel is {observed:,.4g} m across, too coarse to show a building. Use finer "
            f"imagery, or raise max_resolution on this source from {source.max_resolution:g}.",
            max_value=source.max_resolution,
        ),
    ]


def build_label_suite(source: LabelSource, quality: Quality) -> list[Check]:
    """Build the checks of the reading that `read_labels` returns."""
    checks = [
        quarantine_if("no_id", "no id"),
        exclude_if("unknown_id", "not the id of one of the region's buildings"),
        exclude_if("blank", "no label"),
        exclude_if("duplicate", "a second row for its building"),
        require_total(
            "conflicts",
            "{observed:.0f} building ids have several rows with different values of "
            f"{quote_heading(source.column)}. Keep one row for each building.",
            max_value=0,
        ),
    ]
    if not source.shared:
        reason = (
            "no row has a label for one of the region's buildings ({reasons}). Check that the "
            f"column {quote_heading(source.id)} holds the same ids as the buildings' id column."
        )
        checks.append(require_total("in_region", reason, min_value=1))
    return checks
