"""Aggregate the features' shares of the booster's gain by group and by spatial scale."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from urbanlens.features.morphology.names import FEATURE_GROUPS, RADII

# The groups of the features that are not in the paper, by the first word of their names.
_GROUP_BY_PREFIX = {
    "known": "known heights",
    "nearest": "next door",
    "touching": "next door",
    "open": "outlook",
    "front": "outlook",
    "faced": "outlook",
    "block": "block",
}
_SCALE_BY_GROUP = {"building": "the building", "city": "the city"}


def get_feature_group(name: str) -> str:
    """Return the report's label for the group of the feature `name`."""
    for group, names in FEATURE_GROUPS.items():
        if name in names:
            return group
    return _GROUP_BY_PREFIX.get(name.partition("_")[0], "building")


def get_feature_scale(name: str) -> str:
    """Return the report's label for the spatial scale of the feature `name`."""
    suffix = name.rpartition("_")[2]
    if suffix in map(str, RADII):
        return f"within {suffix} m"
    return _SCALE_BY_GROUP.get(get_feature_group(name), "next to it")


def sum_shares_by(
    get_category: Callable[[str], str], shares: Mapping[str, float]
) -> dict[str, float]:
    """Sum the features' shares within categories.

    Args:
        get_category: Maps a feature name to its category.
        shares: The share of gain of each feature.

    Returns:
        The total of each category, in descending order.
    """
    totals: defaultdict[str, float] = defaultdict(float)
    for name, share in shares.items():
        totals[get_category(name)] += share
    return dict(sorted(totals.items(), key=lambda item: item[1], reverse=True))
