"""The height model's section of the HTML report."""

import pandas as pd

from urbanlens.models.height import figures
from urbanlens.models.height.importance import get_feature_group, sum_shares_by
from urbanlens.models.height.labels import get_known_height
from urbanlens.reports.sections import ReportSection
from urbanlens.workspace import tables


def build_report_context(section: ReportSection) -> dict[str, object]:
    """Build the variables of `report.html.jinja`.

    Args:
        section: The model, its evaluation and its release, if it has one.

    Returns:
        `maps` (an image for each region), `bands` (an image of the errors by height band, or None)
        and `group_shares` (the share of gain of each feature group).
    """
    bands = [score for score in section.evaluation.verdict.slices if score.by == "height band"]
    return {
        "maps": _plot_region_maps(section),
        "bands": figures.plot_band_errors(bands) if bands else None,
        "group_shares": sum_shares_by(get_feature_group, section.model.importance),
    }


def _plot_region_maps(section: ReportSection) -> dict[str, str]:
    """Map the released estimates, or the known heights if there is no release."""
    if section.release:
        title = "Predicted height"
        target = section.release.targets["height"]
        heights = tables.read_estimates(section.workspace, target).reset_index()
    else:
        title = "Known height"
        heights = tables.read_subjects(section.workspace, section.snapshot)
        heights["height_m"] = get_known_height(heights)
    scored = section.test
    if scored is None:
        scored = pd.DataFrame(columns=["region", "building_id", "challenger", "truth"], dtype=float)

    maps = {}
    for region, footprints in section.read_geometries("buildings", "building_id").items():
        region_heights = _select_region(heights, region)["height_m"]
        region_scored = _select_region(scored, region)
        errors = region_scored["challenger"] - region_scored["truth"]
        mapped_footprints = footprints[footprints.index.isin(region_heights.index)]
        maps[region] = figures.plot_height_maps(mapped_footprints, region_heights, errors, title)
    return maps


def _select_region(rows: pd.DataFrame, region: str) -> pd.DataFrame:
    return rows[rows["region"] == region].set_index("building_id")
