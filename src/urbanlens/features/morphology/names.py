"""The names of the 152 urban-form features, by group and in the column order of the models."""

# Increment this when a definition changes. Stored features and the models fitted on them record it.
VERSION = 2

RADII = (50, 200, 500)  # metres


def _add_radius_suffixes(*names: str) -> tuple[str, ...]:
    return tuple(f"{name}_{radius}" for radius in RADII for name in names)


def _add_statistic_suffixes(*names: str) -> tuple[str, ...]:
    return tuple(f"{name}_{statistic}" for name in names for statistic in ("mean", "sd"))


FEATURE_GROUPS = {
    "building": (
        "area",
        "perimeter",
        "phi",
        "longest_axis",
        "elongation",
        "convexity",
        "orientation",
        "corners",
        "touches",
        "shared_wall",
    ),
    "block": (
        "block_buildings",
        *_add_statistic_suffixes("block_member_area"),
        "block_area",
        "block_perimeter",
        "block_longest_axis",
        "block_elongation",
        "block_convexity",
        "block_orientation",
        "block_corners",
    ),
    "buildings around": _add_radius_suffixes(
        "buildings",
        "built_area",
        *_add_statistic_suffixes("area", "elongation", "convexity", "orientation"),
        "blocks",
        *_add_statistic_suffixes("block_buildings", "block_area", "block_orientation"),
        "block_member_area_mean",
    ),
    "nearest street": (
        "junction_distance",
        "street_distance",
        "street_length",
        "street_width",
        "street_width_sd",
        "street_openness",
        "street_betweenness",
        "street_closeness",
        "street_closeness_local",
    ),
    "streets around": _add_radius_suffixes(
        "junctions",
        "street_inside_length_sum",
        *_add_statistic_suffixes("street_inside_length"),
        "street_length_sum",
        *_add_statistic_suffixes("street_width"),
        "street_betweenness_max",
        "street_betweenness_mean",
        "street_closeness_local_max",
        "street_closeness_local_mean",
    ),
    "street blocks": (
        "face_area",
        "face_phi",
        *_add_radius_suffixes(
            "faces", *_add_statistic_suffixes("face_area", "face_phi"), "face_orientation_sd"
        ),
    ),
    "city": (
        "city_area",
        "city_phi",
        "city_buildings",
        *_add_statistic_suffixes("city_footprint"),
        "city_detached",
        "city_blocks_2_5",
        "city_blocks_6_10",
        "city_blocks_11_20",
        "city_blocks_over_20",
        "city_junctions",
        "city_street_length_sum",
        "city_street_length_mean",
        "city_faces",
        *_add_statistic_suffixes("city_face_area"),
    ),
}

FEATURE_NAMES = tuple(name for group in FEATURE_GROUPS.values() for name in group)
