"""The expectation suites of footprints, streets, boundaries and areas.

The `build_*_suite` functions have the signature that `validation.suites` describes.
"""

import math

import great_expectations.expectations as gxe

from urbanlens.config import BuildingSource, Quality, Source
from urbanlens.geo.complexity import DENSE_EDGES, SELF_INTERSECTIONS
from urbanlens.limits import MAX_ID_LENGTH
from urbanlens.sources.areas import AREAS
from urbanlens.sources.boundary import BOUNDARY
from urbanlens.sources.footprints import FOOTPRINTS
from urbanlens.sources.geometry import MAX_DISTANCE_KM, STACKED_REASON, GeometryRules
from urbanlens.sources.streets import STREETS
from urbanlens.validation.checks import (
    Check,
    FailureAction,
    exclude_if,
    expect_false,
    expect_max,
    quarantine_if,
    quote_heading,
    require_total,
)

MAX_HEIGHT_M = 850
MAX_LEVELS = 170


def build_building_suite(source: BuildingSource, quality: Quality) -> list[Check]:
    """Build the checks of the reading that `read_footprints` returns."""
    checks = [
        *_build_geometry_checks(FOOTPRINTS),
        quarantine_if("long_id", f"an id of over {MAX_ID_LENGTH:,} characters"),
        quarantine_if("repeated_id", "id of another building"),
    ]
    if source.height:
        checks += _build_height_checks(source.height, source.height_unit, quality.max_bad_share)
        checks += _build_numeric_label_checks("height", "height_m", source.height, MAX_HEIGHT_M)
    if source.levels:
        checks += _build_level_checks(source.levels)
        checks += _build_numeric_label_checks("levels", "levels", source.levels, MAX_LEVELS)
    if source.energy_band:
        checks += _build_band_checks(source.energy_band)
    return checks


def build_street_suite(source: Source, quality: Quality) -> list[Check]:
    """Build the checks of the reading that `read_streets` returns."""
    return [*_build_geometry_checks(STREETS), exclude_if("undrivable", "not drivable")]


def build_boundary_suite(source: Source, quality: Quality) -> list[Check]:
    """Build the checks of the reading that `read_boundary` returns."""
    return _build_geometry_checks(BOUNDARY)


def build_area_suite(source: Source, quality: Quality) -> list[Check]:
    """Build the checks of the reading that `read_areas` returns."""
    return [
        # Areas are published in national files, so a distant one is not an error.
        *_build_geometry_checks(AREAS, distance_action=FailureAction.EXCLUDE),
        quarantine_if("no_code", "no code"),
        quarantine_if("long_id", f"a code of over {MAX_ID_LENGTH:,} characters"),
        exclude_if("another_part", "joined to the first row with its code"),
        require_total(
            "repeated",
            "{observed:.0%} of its rows repeat the code of another. Set code to the column that "
            "tells these areas apart.",
            max_value=0.75,
        ),
        require_total(
            "covered",
            "only {observed:.0%} of the buildings lie in one of these areas. Check that they are "
            "of this town, and their crs.",
            min_value=0.5,
        ),
    ]


def _build_geometry_checks(
    rules: GeometryRules, distance_action: FailureAction = FailureAction.QUARANTINE
) -> list[Check]:
    checks = [
        Check(
            gxe.ExpectColumnValuesToNotBeNull(column="geometry_type"),
            FailureAction.QUARANTINE,
            "no geometry",
        ),
        Check(
            gxe.ExpectColumnValuesToBeInSet(column="geometry_type", value_set=rules.type_names),
            FailureAction.QUARANTINE,
            f"not a {rules.family.lower()}",
        ),
        Check(
            expect_max("vertices", rules.max_vertices),
            FailureAction.QUARANTINE,
            f"over {rules.max_vertices:,} vertices",
        ),
        Check(
            expect_max("distance_km", MAX_DISTANCE_KM),
            distance_action,
            f"over {MAX_DISTANCE_KM} km from the rest",
        ),
    ]
    if rules.family == "Polygon":
        checks += [quarantine_if("collapsed", "no area"), *_build_complexity_checks(rules)]
    else:
        checks.append(quarantine_if("collapsed", "no length"))
    return [*checks, exclude_if("duplicate", "duplicate geometry")]


def _build_complexity_checks(rules: GeometryRules) -> list[Check]:
    reasons = [DENSE_EDGES, SELF_INTERSECTIONS]
    if math.isfinite(rules.max_perimeter_m):
        reasons.append(rules.perimeter_reason)
    checks = [
        Check(
            gxe.ExpectColumnValuesToNotBeInSet(column="excess_complexity", value_set=[reason]),
            FailureAction.QUARANTINE,
            reason,
        )
        for reason in reasons
    ]
    return [*checks, quarantine_if("stacked", STACKED_REASON)]


def _build_band_checks(heading: str) -> list[Check]:
    quoted = quote_heading(heading)
    return [
        Check(
            gxe.ExpectColumnProportionOfNonNullValuesToBeBetween(
                column="band", min_value=0, strict_min=True
            ),
            FailureAction.STOP,
            f"the column {quoted} has no band from A to G. Is it the right column?",
        ),
        Check(
            expect_false("band_unreadable", mostly=0.5),
            FailureAction.STOP,
            f"{{observed:.0f}}% of {quoted} is not a band from A to G. Is it the right column?",
        ),
        Check(
            expect_false("band_unreadable"),
            FailureAction.DROP_LABEL,
            "energy band is not A to G",
            "band",
        ),
    ]


def _build_height_checks(heading: str, unit: str | None, max_bad_share: float) -> list[Check]:
    quoted = quote_heading(heading)
    # Some cities have heights only for their towers, so an explicit unit relaxes the limits.
    max_median_m = 60 if unit is None else 200
    max_height_m = 250 if unit is None else MAX_HEIGHT_M
    remedy = 'Set height_unit on this source, for example height_unit = "cm".'
    return [
        Check(
            gxe.ExpectColumnMedianToBeBetween(column="known_height_m", max_value=max_median_m),
            FailureAction.STOP,
            f"the median of {quoted} is {{observed:g}}, too much for heights in metres. "
            f"They look like centimetres, another unit, or elevations. {remedy}",
        ),
        Check(
            gxe.ExpectColumnMedianToBeBetween(column="known_height_m", min_value=1.5),
            FailureAction.STOP,
            f"the median of {quoted} comes to {{observed:g}} m, too little for buildings. "
            "Check the column, and height_unit.",
        ),
        Check(
            expect_max("known_height_m", max_height_m, mostly=1 - max_bad_share),
            FailureAction.STOP,
            f"{{observed:.0f}}% of {quoted} is over {max_height_m} m. Some heights look like "
            "centimetres, or like a code for missing data. Bring them all to one unit.",
        ),
    ]


def _build_level_checks(heading: str) -> list[Check]:
    quoted = quote_heading(heading)
    return [
        Check(
            gxe.ExpectColumnMedianToBeBetween(column="known_levels", max_value=40),
            FailureAction.STOP,
            f"the median of {quoted} is {{observed:g}}, too much for a number of storeys. "
            "If these are heights, name the column as height.",
        )
    ]


def _build_numeric_label_checks(
    label: str, column: str, heading: str, max_value: int
) -> list[Check]:
    """Check the parsed `column`, which the setting `label` maps to `heading` in the file."""
    quoted = quote_heading(heading)
    positive = gxe.ExpectColumnValuesToBeBetween(column=column, min_value=0, strict_min=True)
    return [
        # A range check would pass on an empty column.
        Check(
            gxe.ExpectColumnProportionOfNonNullValuesToBeBetween(
                column=f"known_{column}", min_value=0, strict_min=True
            ),
            FailureAction.STOP,
            f"the column {quoted} is empty, or has no number above zero. Name another, or "
            f"remove {label} from this source.",
        ),
        Check(
            expect_false(f"{label}_unreadable", mostly=0.5),
            FailureAction.STOP,
            f"{{observed:.0f}}% of {quoted} is not a number. Is this the right column?",
        ),
        Check(
            expect_false(f"{label}_unreadable"),
            FailureAction.DROP_LABEL,
            f"{label} is not a number",
            column,
        ),
        Check(positive, FailureAction.DROP_LABEL, f"{label} is zero or less", column),
        Check(
            expect_max(column, max_value),
            FailureAction.DROP_LABEL,
            f"{label} is over {max_value}",
            column,
        ),
    ]
