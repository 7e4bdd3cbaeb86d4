"""The context of one wellbeing outcome's section of the report."""

from urbanlens.models.wellbeing import figures
from urbanlens.reports.sections import ReportSection
from urbanlens.workspace.predictions import read_predictions


def build_report_context(section: ReportSection) -> dict[str, object]:
    """Build the values that `report.html.jinja` reads.

    Args:
        section: The evaluation and the release of the target `wellbeing.OUTCOME`.

    Returns:
        The name of the `outcome`, the `maps` of each released region, and the figure `allocation`,
        which is None without test rows.
    """
    outcome = section.name.partition(".")[2]
    maps = _plot_region_maps(section, outcome)
    test_rows = section.test
    allocation = None
    if test_rows is not None:
        allocation = figures.plot_allocation(test_rows.assign(decile_observed=test_rows["truth"]))
    return {"outcome": outcome, "maps": maps, "allocation": allocation}


def _plot_region_maps(section: ReportSection, outcome: str) -> dict[str, str]:
    if not section.release:
        return {}
    table = read_predictions(section.workspace, section.release, "wellbeing")
    predictions = table.drop_columns("geometry").to_pandas()
    predictions = predictions[predictions["outcome"] == outcome]
    maps = {}
    for region, geometries in section.read_geometries("zones", "code").items():
        zones = predictions[predictions["region"] == region]
        if len(zones):
            maps[region] = figures.plot_decile_maps(geometries[zones["zone_id"]].to_numpy(), zones)
    return maps
