"""Look up a model's stored predictions by id or by location.

Rows are stored as JSON, and results are assembled from those bytes without parsing them.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson
import shapely

from urbanlens.arrays import HashArray, IntArray
from urbanlens.errors import InputError
from urbanlens.modeling.spec import get_model_spec
from urbanlens.workspace.prediction_index import Box, PredictionIndex, RenderedRow, hash_ids
from urbanlens.workspace.records import Release
from urbanlens.workspace.store import Workspace

_NEARBY_DEGREES = 0.04


class _TargetPredictions(NamedTuple):
    """One target's predictions.

    The `render_` methods append members to a stored JSON object by removing its closing brace.
    """

    predictions: PredictionIndex
    regions: list[str]
    months: list[bytes]
    """The month of the predictions of each of `regions`."""

    def render_results(self, row_indices: IntArray, geometry: bool = True) -> list[bytes]:
        """Render rows as the JSON objects of a lookup, with or without their geometry."""
        rows = self._read_rows(row_indices)
        if not geometry:
            template = b'%b,"month":"%b","found":true}'
            return [template % (properties[:-1], month) for (properties, _), month in rows]
        template = b'%b,"month":"%b","found":true,"geometry":%b}'
        return [template % (properties[:-1], month, shape) for (properties, shape), month in rows]

    def render_features(self, row_indices: IntArray) -> list[bytes]:
        """Render rows as GeoJSON features."""
        rows = self._read_rows(row_indices)
        template = b'{"type":"Feature","properties":%b,"month":"%b"},"geometry":%b}'
        return [template % (properties[:-1], month, shape) for (properties, shape), month in rows]

    def _read_rows(self, row_indices: IntArray) -> Iterator[tuple[RenderedRow, bytes]]:
        months = [self.months[index] for index in self.predictions.regions[row_indices].tolist()]
        return zip(self.predictions.read(row_indices), months, strict=True)


class PredictionLookup:
    """The stored predictions of all targets of one model in one release.

    Args:
        workspace: The workspace that stores the predictions.
        release: The release.
        name: The model's name.

    Attributes:
        directories: The directory of each target's predictions.
        id_column: The name of the column that identifies a building or a zone.
        regions: The names of the regions of all targets.
    """

    def __init__(self, workspace: Workspace, release: Release, name: str) -> None:
        targets = release.get_targets(name)
        self.directories = tuple(
            workspace.get_directory("predictions", target.predictions) for target in targets
        )
        self._targets = []
        for target, directory in zip(targets, self.directories, strict=True):
            regions = target.snapshot.names
            months = [release.get_month(target.regions[region]).encode() for region in regions]
            self._targets.append(_TargetPredictions(PredictionIndex(directory), regions, months))
        self.id_column = get_model_spec(name).unit.id_column
        self.regions = list(
            dict.fromkeys(region for target in self._targets for region in target.regions)
        )

    def find_by_id(
        self, ids: Sequence[str], region: str | None, geometry: bool = True
    ) -> list[bytes]:
        """Look up rows by id.

        Args:
            ids: The ids of buildings or zones.
            region: The region to search, or None for all regions.
            geometry: Whether to include each row's geometry.

        Returns:
            JSON objects in the order of `ids`: one for each target that has the id, or one with
            `found` false.

        Raises:
            InputError: If `region` is unknown, or is None and an id is in several regions.
        """
        self._validate_region(region)
        results_by_id = self.find_by_key(hash_ids(ids), region, ids, geometry)
        return [
            result
            for entity_id, results in zip(ids, results_by_id, strict=True)
            for result in results or [orjson.dumps({self.id_column: entity_id, "found": False})]
        ]

    def find_by_key(
        self, keys: HashArray, region: str | None, ids: Sequence[str] = (), geometry: bool = True
    ) -> list[list[bytes]]:
        """Look up rows by the hash of their id.

        Args:
            keys: The hashes of the ids, shape (id_count,).
            region: The region to search, or None for all regions.
            ids: The ids, for the error message. Required if `region` is None.
            geometry: Whether to include each row's geometry.

        Returns:
            For each key, a JSON object from each target that has it.

        Raises:
            InputError: If `region` is None and an id is in several regions.
        """
        results: list[list[bytes]] = [[] for _ in keys]
        for target in self._targets:
            key_indices, row_indices = target.predictions.find(keys)
            if region is None:
                _reject_ambiguous_ids(target, ids, key_indices, row_indices)
            else:
                region_index = target.regions.index(region) if region in target.regions else -1
                is_in_region = target.predictions.regions[row_indices] == region_index
                key_indices = key_indices[is_in_region]
                row_indices = row_indices[is_in_region]
            rendered = target.render_results(row_indices, geometry)
            for key_index, result in zip(key_indices.tolist(), rendered, strict=True):
                results[key_index].append(result)
        return results

    def find_at_point(self, lon: float, lat: float) -> list[bytes]:
        """Look up the row whose geometry contains a point. If several do, the smallest is used.

        Args:
            lon: The longitude in degrees.
            lat: The latitude in degrees.

        Returns:
            A JSON object from each target that has a row at the point.
        """
        results = []
        for target in self._targets:
            row_indices = target.predictions.query_box((lon, lat, lon, lat))
            areas = shapely.area(target.predictions.read_geometries(row_indices))
            results += target.render_results(row_indices[np.argsort(areas)[:1]])
        return results

    def read_page(self, box: Box, limit: int, start: int) -> tuple[list[bytes], int | None]:
        """Read one page of the rows that intersect a box.

        Pages are ordered by key, so a cursor remains valid after the release changes.

        Args:
            box: West, south, east and north, in degrees.
            limit: The maximum number of ids.
            start: The lowest key to include.

        Returns:
            The GeoJSON features, and the first key of the next page, or None on the last page.
        """
        matches = []
        for target in self._targets:
            row_indices = target.predictions.query_box_from_key(box, start, limit + 1)
            matches.append((target, row_indices, target.predictions.keys[row_indices]))
        keys = np.unique(np.concatenate([row_keys for _, _, row_keys in matches]))
        features = []
        for target, row_indices, row_keys in matches:
            features += target.render_features(row_indices[np.isin(row_keys, keys[:limit])])
        next_key = int(keys[limit]) if len(keys) > limit else None
        return features, next_key

    def find_regions_near(self, shape: shapely.Geometry, region: str | None) -> list[str]:
        """List the regions that have a row within 0.04 degrees (a few kilometres) of a geometry.

        Args:
            shape: A geometry in longitude and latitude.
            region: The only region to consider, or None for all regions.

        Returns:
            The names of the regions.

        Raises:
            InputError: If `region` is unknown.
        """
        self._validate_region(region)
        target = self._targets[0]
        row_indices = target.predictions.query_bounds(shape.buffer(_NEARBY_DEGREES).bounds)
        region_indices = np.unique(target.predictions.regions[row_indices])
        names = [target.regions[index] for index in region_indices]
        return [name for name in names if region is None or name == region]

    def build_overview(self) -> dict[str, Any]:
        """Build a `ModelOverview`: the extent, and the middle row of each region as an example."""
        target = max(self._targets, key=lambda target: len(target.predictions))
        row_regions = np.asarray(target.predictions.regions)
        examples = []
        for region_index in np.unique(row_regions):
            row_indices = np.flatnonzero(row_regions == region_index)
            middle_row = row_indices[[len(row_indices) // 2]]
            point = shapely.point_on_surface(target.predictions.read_geometries(middle_row)[0])
            row = orjson.loads(target.render_results(middle_row)[0])
            examples.append(
                {"region": row["region"], "id": row[self.id_column], "lon": point.x, "lat": point.y}
            )
        return {"bbox": target.predictions.extent if examples else None, "examples": examples}

    def _validate_region(self, region: str | None) -> None:
        if region is not None and region not in self.regions:
            raise InputError(f"region: {region!r} is not one of {', '.join(self.regions)}.")


def _reject_ambiguous_ids(
    target: _TargetPredictions, ids: Sequence[str], key_indices: IntArray, row_indices: IntArray
) -> None:
    """Raise `InputError` if an id matches rows in several regions. `key_indices` is sorted."""
    repeated_indices = key_indices[1:][key_indices[1:] == key_indices[:-1]]
    if len(repeated_indices) == 0:
        return
    key_index = repeated_indices[0]
    region_indices = target.predictions.regions[row_indices[key_indices == key_index]]
    regions = " and ".join(target.regions[index] for index in region_indices)
    raise InputError(f"region: the id {ids[key_index]!r} is in {regions}. Name one.")
