"""The data behind one target's section of a run's report."""

import pkgutil
from dataclasses import dataclass
from functools import cached_property

import geopandas as gpd
import pandas as pd

from urbanlens.evaluation.verdict import Scenario
from urbanlens.modeling.spec import ModelSpec, get_model_spec
from urbanlens.reports import figures
from urbanlens.workspace import tables
from urbanlens.workspace.out_of_fold import read_scored_rows
from urbanlens.workspace.prediction_index import Box
from urbanlens.workspace.records import (
    BuildingsRecord,
    EvaluationRecord,
    ModelRecord,
    RegionSnapshot,
    Release,
    ServedRegion,
    Snapshot,
)
from urbanlens.workspace.store import Workspace

MAX_MAPS = 12
_MAX_MAPPED_BUILDINGS = 150_000


@dataclass
class ReportSection:
    """One target's section of the report. Templates and `report_context` receive it.

    Attributes:
        workspace: The workspace that stores the model.
        name: The target's name.
        evaluation: The target's latest evaluation, which may be of a refused challenger.
        release: The run's release, or None if no release contains the target.
    """

    workspace: Workspace
    name: str
    evaluation: EvaluationRecord
    release: Release | None

    @cached_property
    def model(self) -> ModelRecord:
        """The record of the evaluated model."""
        return self.workspace.read_model(self.evaluation.model)

    @property
    def snapshot(self) -> Snapshot:
        """The data of the released target, or else of the evaluation."""
        return (self.release.targets[self.name] if self.release else self.evaluation).snapshot

    @property
    def served_regions(self) -> dict[str, ServedRegion]:
        """The target's regions in the release, by name."""
        return self.release.targets[self.name].regions if self.release else {}

    @cached_property
    def test(self) -> pd.DataFrame | None:
        """The out-of-fold predictions on unseen blocks, or None if there are none."""
        rows = read_scored_rows(self.workspace, self.evaluation.key)
        if rows is None:
            return None
        block_rows = rows[rows["scenario"] == Scenario.BLOCKS]
        return None if block_rows.empty else block_rows

    @cached_property
    def details(self) -> dict[str, object]:
        """The result of the model's `report_context`: the values that its template shows."""
        reference = self.spec.report_context
        return dict(pkgutil.resolve_name(reference)(self)) if reference else {}

    @property
    def spec(self) -> ModelSpec:
        """The spec of the target's model."""
        return get_model_spec(self.name)

    @property
    def template_name(self) -> str:
        """The name of the model's template, or of the generic one if it has none."""
        if self.spec.report_context:
            return f"{self.spec.name}/report.html.jinja"
        return "model.html.jinja"

    @property
    def importance(self) -> str:
        """The feature importance chart, as a PNG data URL."""
        return figures.plot_importance(self.model.importance)

    @property
    def unmapped(self) -> int:
        """The number of regions that have no map, because there are over `MAX_MAPS`."""
        return len(self.snapshot.regions[MAX_MAPS:])

    def read_geometries(self, role: str, id_column: str) -> dict[str, gpd.GeoSeries]:
        """Read a source's geometries in the first `MAX_MAPS` regions.

        Args:
            role: The source's role, such as `buildings` or `zones`.
            id_column: The column to use as the index.

        Returns:
            By region, the geometries in metres. A region is omitted if the source is missing or
            damaged. For a very large region, only the largest city's buildings are read.
        """
        geometries = {}
        for region in self.snapshot.regions[:MAX_MAPS]:
            record = self.workspace.read_buildings(region.buildings)
            if role in record.sources and self.workspace.is_intact("sources", record.sources[role]):
                box = self._find_map_bounds(region, record) if role == "buildings" else None
                table = tables.read_source_table(self.workspace, record.sources[role], box)
                geometries[region.region] = table.set_index(id_column).geometry
        return geometries

    def _find_map_bounds(self, region: RegionSnapshot, record: BuildingsRecord) -> Box | None:
        """Return the largest city's bounds if the region is too large to map, or else None."""
        if record.count < _MAX_MAPPED_BUILDINGS or len(record.cities) < 2:
            return None
        rows = tables.read_subjects(self.workspace, Snapshot(regions=[region]), columns=["city"])
        shapes = tables.read_source_table(self.workspace, record.sources["boundary"]).geometry
        box: Box = shapes.iloc[rows["city"].mode()[0]].bounds
        return box
