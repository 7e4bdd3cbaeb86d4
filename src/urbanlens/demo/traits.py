"""Latent variables of a synthetic town. Each generated source reveals only some of them."""

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from urbanlens.sources.areas import find_area_codes

_ZONE_SIZE_M = 80


def generate_zones(buildings: gpd.GeoDataFrame, rng: np.random.Generator) -> gpd.GeoDataFrame:
    """Generate the 80 m square zones that contain building centroids.

    Args:
        buildings: The footprints.
        rng: The source of the noise.

    Returns:
        The zones, with a `code` and the spatially correlated, approximately standard normal
        variables `social` (social renting) and `wealth`.
    """
    centroids = shapely.get_coordinates(buildings.centroid)
    x, y = _ZONE_SIZE_M * np.unique(centroids // _ZONE_SIZE_M, axis=0).T
    squares = shapely.box(x, y, x + _ZONE_SIZE_M, y + _ZONE_SIZE_M)
    social_trend = np.sin(x / 190) + np.cos(y / 240)
    wealth_trend = np.sin((x + y) / 330) + np.cos((x - y) / 280)
    return gpd.GeoDataFrame(geometry=squares, crs=buildings.crs).assign(
        code=[f"S01{index:06}" for index in range(len(squares))],
        social=0.7 * (social_trend + rng.normal(size=len(squares))),
        wealth=0.7 * (wealth_trend + rng.normal(size=len(squares))),
    )


def generate_traits(
    buildings: gpd.GeoDataFrame, zones: gpd.GeoDataFrame, rng: np.random.Generator
) -> pd.DataFrame:
    """Generate the latent variables of each building.

    Args:
        buildings: The footprints.
        zones: The result of `generate_zones`.
        rng: The source of the variables.

    Returns:
        The standard normal columns `walls`, `roof` and `insulation`, and `efficiency`. That is a
        scaled, noisy sum of five terms of equal variance: those three, social renting in the zone,
        and the rank of the footprint area.
    """
    traits = pd.DataFrame(
        rng.normal(size=(len(buildings), 3)),
        index=buildings.index,
        columns=["walls", "roof", "insulation"],
    )
    social = find_area_codes(zones, buildings).map(zones.set_index("code")["social"]).fillna(0)
    size = 3.46 * (buildings.area.rank(pct=True) - 0.5)  # √12 gives a uniform rank unit variance.
    noise = rng.normal(0, 0.5, len(buildings))
    return traits.assign(efficiency=(traits.sum(axis=1) + social + size + noise) / 2.3)
