"""Compute the share of efficient buildings in each zone."""

import pandas as pd

from urbanlens.models.energy.labels import encode_efficiency, encode_high_bands


def aggregate_by_zone(zone_ids: pd.Series, outputs: pd.DataFrame, high_bands: str) -> pd.DataFrame:
    """Count the recorded and the predicted efficient buildings in each zone.

    As in the paper, only buildings without a band count as predicted, so the groups are disjoint.

    Args:
        zone_ids: The zone of each building.
        outputs: The columns `band_recorded` and `efficiency`, on the index of `zone_ids`.
        high_bands: The bands of the high class, such as "ABC".

    Returns:
        A table indexed by zone, with `n_buildings`, and with `n_KIND`, `n_KIND_high` and
        `share_high_KIND` for the kinds `recorded` and `predicted`.
    """
    recorded = encode_high_bands(outputs["band_recorded"], high_bands)
    predicted = encode_efficiency(outputs["efficiency"]).where(recorded.isna())
    columns = {"n_buildings": zone_ids.groupby(zone_ids).size()}
    for kind, labels in {"recorded": recorded, "predicted": predicted}.items():
        groups = labels.groupby(zone_ids)
        columns[f"n_{kind}"] = groups.count()
        columns[f"n_{kind}_high"] = groups.sum().astype(int)
        columns[f"share_high_{kind}"] = groups.mean()
    return pd.DataFrame(columns)
