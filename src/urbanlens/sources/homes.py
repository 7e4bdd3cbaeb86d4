"""The attributes that other sources give a building: its band, its residential use and its zone."""

from collections.abc import Mapping

import pandas as pd

from urbanlens.sources.areas import find_area_codes
from urbanlens.sources.points import find_containing_footprints


def describe_homes(
    buildings: pd.DataFrame,
    footprints: pd.DataFrame,
    sources: Mapping[str, pd.DataFrame],
    month: str,
) -> pd.DataFrame:
    """Add each building's energy band, residential use, zone and deprivation.

    Args:
        buildings: The subset of `footprints` to describe.
        footprints: The kept rows of all the region's buildings.
        sources: The kept rows of the region's other sources, by role.
        month: The month as `YYYY-MM`. Certificates lodged later are ignored.

    Returns:
        A copy of `buildings` with `band`, `residential` (NA if unknown), `zone_id`,
        `deprivation_rank` and `deprivation_decile`. A non-residential building has no band.
    """
    table = buildings.rename(columns={"home": "residential"})
    ids = table["building_id"]
    if "residential_uprns" in sources:
        uprns = sources["uprns"].merge(sources["residential_uprns"])
        indices = find_containing_footprints(uprns, footprints)
        is_listed = ids.isin(footprints["building_id"].iloc[indices[indices >= 0]])
        table["residential"] = (is_listed | table["residential"].fillna(False)).astype("boolean")
    if "certificates" in sources:
        bands = compute_recorded_bands(sources["certificates"], month)
        bands = bands.reindex(ids).set_axis(table.index)
        table["band"] = bands.fillna(table["band"])
        # Flats above a shop are homes, whatever the building's main use.
        if table["residential"].notna().any():
            table.loc[bands.notna(), "residential"] = True
    table["band"] = table["band"].mask(~table["residential"].fillna(True))

    zone_ids = find_area_codes(sources["zones"], table) if "zones" in sources else None
    table["zone_id"] = pd.Series(zone_ids, table.index, "string")
    deprivation = sources.get("deprivation", pd.DataFrame(columns=["code", "rank", "decile"]))
    for measure in "rank", "decile":
        values = table["zone_id"].map(deprivation.set_index("code")[measure])
        table[f"deprivation_{measure}"] = values.astype(float)
    return table


def compute_recorded_bands(certificates: pd.DataFrame, month: str) -> pd.Series:
    """Compute each building's modal band over the latest certificates of its dwellings.

    Args:
        certificates: The kept rows of the certificates.
        month: The month as `YYYY-MM`. Certificates lodged later are ignored.

    Returns:
        The band, indexed by building id. A tie goes to the worse band.
    """
    latest = _select_latest_certificates(certificates, month)
    counts = latest.groupby(["building_id", "band"], observed=True).size().reset_index(name="count")
    modal = counts.sort_values(["count", "band"]).drop_duplicates("building_id", keep="last")
    return pd.Series(modal["band"].array, modal["building_id"].astype(object))


def build_dwelling_table(
    footprints: pd.DataFrame, sources: Mapping[str, pd.DataFrame], month: str
) -> pd.DataFrame:
    """List the UPRNs that lie in a footprint.

    Args:
        footprints: The kept rows of the region's buildings.
        sources: The kept rows of `certificates`, and optionally of `uprns`, by role.
        month: The month as `YYYY-MM`. Certificates lodged later are ignored.

    Returns:
        `uprn` and `building_id`, with `band` and `lodged` of the latest certificate, if any.
    """
    latest = _select_latest_certificates(sources["certificates"], month).query("uprn > 0")
    frames = [latest[["uprn", "building_id", "band", "lodged"]].astype({"building_id": object})]
    if "uprns" in sources:
        uncertified = sources["uprns"][~sources["uprns"]["uprn"].isin(latest["uprn"])]
        indices = find_containing_footprints(uncertified, footprints)
        building_ids = footprints["building_id"].to_numpy()[indices]
        frames.append(uncertified[["uprn"]].assign(building_id=building_ids)[indices >= 0])
    return pd.concat(frames)


def _select_latest_certificates(certificates: pd.DataFrame, month: str) -> pd.DataFrame:
    lodged = certificates[certificates["lodged"] <= pd.Period(month).end_time]
    return lodged.sort_values(["lodged", "band"]).drop_duplicates("dwelling", keep="last")
