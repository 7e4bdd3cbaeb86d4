"""Predict heights on request, with the feature and model code of the batch pipeline."""

from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import shapely
from pyproj import CRS

from urbanlens.arrays import FloatArray, IntArray
from urbanlens.errors import InputError
from urbanlens.features.morphology.layout import Layout
from urbanlens.features.morphology.names import FEATURE_NAMES
from urbanlens.features.stored_cities import load_cities
from urbanlens.geo.crs import LONLAT, reproject
from urbanlens.geo.rings import repair_polygons
from urbanlens.lifecycle.dependencies import list_region_dependencies
from urbanlens.models.height.estimator import HeightRegressor
from urbanlens.models.height.input_columns import compute_prediction_features
from urbanlens.models.height.labels import DIAGNOSTIC_COLUMNS
from urbanlens.models.height.neighbours import Neighbours
from urbanlens.models.height.schemas import Footprint
from urbanlens.models.height.stored_neighbours import load_neighbours
from urbanlens.serving.jobs import rank_contributions
from urbanlens.serving.live import LiveContext, Row, group_by_region, load_usable_model_record
from urbanlens.sources.footprints import FOOTPRINTS
from urbanlens.workspace import tables
from urbanlens.workspace.records import Snapshot

if TYPE_CHECKING:
    from urbanlens.features.morphology.new_footprints import CityContext

MAX_COVERED_BUILDINGS = 2000
"""The limit for a footprint's bounding box. Each of them is measured, with its neighbours."""
_MAX_DIAMETER_M = 2000
_MAX_EXTENT_DEGREES = 0.1
_MIN_AREA_M2 = 0.1
_MAX_BUILDING_DISTANCE_M = 2000
_CITY_CACHE_SIZE = 4
_INVALID_SIZE_MESSAGE = (
    f"geometry: it must have an area, be in degrees, and be under {_MAX_DIAMETER_M} m across."
)


class _LoadedRegion(NamedTuple):
    building_ids: pd.Index
    city_indices: IntArray
    neighbours: Neighbours
    height_to: str | None
    storey_height: float
    crs: CRS
    model: HeightRegressor


class LiveHeightPredictor:
    """Predicts heights for one release, and caches its regions and models on first use.

    Args:
        context: The loaded release and its online feature store.
    """

    def __init__(self, context: LiveContext) -> None:
        self._context = context
        self._workspace = context.loaded.workspace
        self._target = context.loaded.release.targets["height"]
        self._verdicts = self._workspace.get_region_verdicts(self._target)
        self._snapshots = {region.region: region for region in self._target.snapshot.regions}
        self._get_model = cache(self._load_model)
        self._get_region = cache(self._load_region)
        self._get_city_context = lru_cache(_CITY_CACHE_SIZE)(self._load_city_context)

    def update_rows(self, rows: list[Row], explain: bool = False) -> None:
        """Overwrite the stored estimates of existing buildings with ones from online features.

        Args:
            rows: Stored predictions with `region` and `building_id`. They are modified in place.
            explain: Whether to add an `explanation` to each row.
        """
        for region_name, indices in group_by_region(rows).items():
            region = self._get_region(region_name)
            region_rows = [rows[index] for index in indices]
            streams = self._context.read_online_features(self._target, region_name, region_rows)
            _, form = streams["form"]
            positions = np.array(
                [region.building_ids.get_loc(row["building_id"]) for row in region_rows]
            )
            layout = region.neighbours.layout[positions]
            _write_estimates(region_rows, region, form, layout, positions[:, None], explain)

    def predict_footprint(self, request: Footprint) -> Row:
        """Estimate the height of a footprint that is not in the data, among the stored buildings.

        Args:
            request: The footprint in longitude and latitude, and optionally its region.

        Returns:
            A row with the fields of `schemas.NewHeight`.

        Raises:
            InputError: The footprint has no area, is too large or too complex, or is too far from
                every building.
        """
        geometry = request.shape
        _check_extent(geometry)
        # Only the envelope is cheap to process before the complexity has been checked.
        region_name, position = self._find_nearest_building(geometry.envelope, request.region)
        region = self._get_region(region_name)
        footprint = _prepare_footprint(geometry, region.crs)
        _check_covered_buildings(footprint, region.neighbours.layout["xy"])
        city_context = self._get_city_context(region_name, int(region.city_indices[position]))
        form, layout, replaced_positions = city_context.measure_footprint(footprint)
        row = {
            "region": region_name,
            "month": self._context.loaded.release.month,
            "model_version": self._target.regions[region_name].model,
            "validation": self._verdicts[region_name].validation,
            "replaces": list(region.building_ids[replaced_positions]),
            "features": dict(zip(FEATURE_NAMES, form[0].tolist(), strict=True)),
        }
        _write_estimates([row], region, form, layout, replaced_positions[None], request.explain)
        return row | {"height_best_m": row["height_m"], "height_source": "estimated"}

    def _find_nearest_building(
        self, geometry: shapely.Geometry, requested_region: str | None
    ) -> tuple[str, int]:
        """Return the region name and the position of the building nearest to `geometry`."""
        lookup = self._context.loaded.get_lookup("height")
        candidates = []
        for region_name in lookup.find_regions_near(geometry, requested_region):
            region = self._get_region(region_name)
            centroid = shapely.get_coordinates(reproject(geometry.centroid, LONLAT, region.crs))
            distance_m, position = region.neighbours.find_nearest(centroid)
            candidates.append((distance_m, region_name, position))
        distance_m, region_name, position = min(candidates, default=(np.inf, "", -1))
        if distance_m > _MAX_BUILDING_DISTANCE_M:
            raise InputError(
                f"geometry: it is over {_MAX_BUILDING_DISTANCE_M} m from every building. Give "
                "longitude first."
            )
        return region_name, position

    def _load_region(self, region_name: str) -> _LoadedRegion:
        workspace = self._workspace
        snapshot = self._snapshots[region_name]
        version = self._target.regions[region_name].model
        trained_on = load_usable_model_record(workspace, version).snapshot
        self._verify_region(region_name)
        columns = ["building_id", "city", "height_to", "storey_height"]
        rows = tables.read_subjects(workspace, Snapshot(regions=[snapshot]), columns=columns)
        return _LoadedRegion(
            building_ids=pd.Index(rows["building_id"]),
            city_indices=rows["city"].to_numpy(),
            neighbours=load_neighbours(workspace, snapshot, trained_on),
            height_to=rows["height_to"].iloc[0],
            storey_height=rows["storey_height"].iloc[0],
            crs=CRS(workspace.read_buildings(snapshot.buildings).frame.crs),
            model=self._get_model(version),
        )

    def _load_model(self, version: str) -> HeightRegressor:
        model = HeightRegressor.load(self._workspace.get_directory("models", version))
        model.booster.set_param({"nthread": 1})
        return model

    def _load_city_context(self, region_name: str, city_index: int) -> "CityContext":
        from urbanlens.features.morphology.new_footprints import CityContext

        self._verify_region(region_name)
        (city,) = load_cities(self._workspace, self._snapshots[region_name], [city_index])
        return CityContext(*city[:-1])

    def _verify_region(self, region_name: str) -> None:
        self._workspace.verify(list_region_dependencies(self._workspace, self._target, region_name))


def _write_estimates(
    rows: list[Row],
    region: _LoadedRegion,
    form: FloatArray,
    layout: Layout,
    excluded: IntArray,
    explain: bool,
) -> None:
    """Predict buildings of one region, and write the public outputs into `rows`."""
    model = region.model
    columns = compute_prediction_features(
        form, region.height_to, region.neighbours, layout, excluded, model.metadata.paper
    )
    outputs = model.compute_outputs(columns, rows[0]["region"], region.storey_height)
    for name in outputs.keys() - DIAGNOSTIC_COLUMNS:
        for row, value in zip(rows, outputs[name].tolist(), strict=True):
            row[name] = value
    if explain:
        for row, (names, values) in zip(rows, model.compute_contributions(columns), strict=True):
            row["explanation"] = rank_contributions(names, values)


def _check_extent(geometry: shapely.Geometry) -> None:
    west, south, east, north = geometry.bounds
    if not (0 < east - west <= _MAX_EXTENT_DEGREES and 0 < north - south <= _MAX_EXTENT_DEGREES):
        raise InputError(_INVALID_SIZE_MESSAGE)


def _prepare_footprint(geometry: shapely.Geometry, crs: CRS) -> shapely.Geometry:
    """Project a footprint to `crs`, check its complexity, repair it and check its size."""
    footprint = reproject(geometry, LONLAT, crs)
    reason = FOOTPRINTS.find_excess_complexity(np.array([footprint]))[0]
    if reason:
        raise InputError(f"geometry: it is too complex: {reason}. Simplify it.")
    footprint = repair_polygons(footprint)
    has_area = footprint.area >= _MIN_AREA_M2
    if not (has_area and shapely.minimum_bounding_radius(footprint) <= _MAX_DIAMETER_M / 2):
        raise InputError(_INVALID_SIZE_MESSAGE)
    return footprint


def _check_covered_buildings(footprint: shapely.Geometry, centroids: FloatArray) -> None:
    lower, upper = np.reshape(footprint.bounds, (2, 2))
    covered_count = ((lower <= centroids) & (centroids <= upper)).all(axis=1).sum()
    if covered_count > MAX_COVERED_BUILDINGS:
        raise InputError(
            f"geometry: its bounding box covers {covered_count:,} buildings, and the limit is "
            f"{MAX_COVERED_BUILDINGS:,}. Send one building's footprint."
        )
