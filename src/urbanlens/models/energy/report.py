"""The context of the energy model's section of the report."""

import numpy as np
import pandas as pd

from urbanlens.evaluation.metrics import encode_confusion
from urbanlens.models.energy import figures
from urbanlens.models.energy.calibration import compute_reliability_curve
from urbanlens.models.energy.zone_export import read_energy_zones
from urbanlens.reports.sections import ReportSection

_MIN_CORRELATION_ZONES = 3


def build_report_context(section: ReportSection) -> dict[str, object]:
    """Build the values that `report.html.jinja` reads.

    Args:
        section: The model's evaluation and release.

    Returns:
        The figures `confusion` and `calibration`, which are None without test rows, and `regions`,
        with the figures and correlations of each released region that has zones.
    """
    context: dict[str, object] = {"confusion": None, "calibration": None, "regions": {}}
    test_rows = section.test
    if test_rows is not None:
        y_true = test_rows["truth"].to_numpy()
        totals = encode_confusion(y_true, test_rows["challenger"].to_numpy()).sum(axis=0)
        curve = compute_reliability_curve(y_true, test_rows["p_high"].to_numpy())
        context["confusion"] = figures.plot_confusion_matrix(totals.reshape(2, 2))
        context["calibration"] = figures.plot_calibration(curve)
    zones = read_energy_zones(section.workspace, section.release) if section.release else None
    if zones is not None:
        regions = {}
        for region, geometries in section.read_geometries("zones", "code").items():
            region_zones = zones[zones["region"] == region].set_index("zone_id")
            if len(region_zones):
                regions[region] = _build_region_context(region_zones, geometries)
        context["regions"] = regions
    return context


def _build_region_context(zones: pd.DataFrame, geometries: pd.Series) -> dict[str, object]:
    ranked_zones = zones.dropna(subset="deprivation_rank")
    correlations = {}
    for kind in ("predicted", "recorded"):
        pairs = ranked_zones[[f"share_high_{kind}", "deprivation_rank"]].dropna()
        if len(pairs) >= _MIN_CORRELATION_ZONES and pairs.std().gt(0).all():
            correlations[kind] = (np.corrcoef(pairs.T)[0, 1], len(pairs))
    return {
        "maps": figures.plot_zone_maps(geometries[zones.index].to_numpy(), zones),
        "boxplots": figures.plot_deprivation_boxplots(ranked_zones) if len(ranked_zones) else None,
        "correlations": correlations,
    }
