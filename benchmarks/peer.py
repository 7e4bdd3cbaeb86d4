"""The urban-form features as a careful user would write them without urbanlens.

It uses momepy, shapely's STRtree, sparse matrices and igraph, and shares no code with the package.
The benchmarks time it, and the tests use it as their oracle.

One shortcut is in its favour: `built_area` is not clipped to the disc, which in shapely would take
several times longer than all the rest.

    python -m benchmarks.peer BUILDINGS STREETS [--boundary FILE] -o OUT.parquet
"""

import argparse

import geopandas as gpd
import igraph
import momepy
import numpy as np
import pandas as pd
import shapely
from scipy import sparse

RADII = 50, 200, 500
TOUCH = 0.1
CHUNK = 5000  # discs at a time, which bounds the list of pairs


def compute_phi(polygons):
    xy, owner = shapely.get_coordinates(polygons.array, return_index=True)
    reach = ((xy - polygons.centroid.get_coordinates().to_numpy()[owner]) ** 2).sum(axis=1)
    return polygons.area / (np.pi * pd.Series(reach).groupby(owner).max().to_numpy())


def compute_shape_features(polygons):
    polygons = gpd.GeoSeries(polygons).reset_index(drop=True)
    parts = polygons.remove_repeated_points().explode(index_parts=False)
    return pd.DataFrame(
        {
            "area": polygons.area,
            "perimeter": polygons.length,
            "longest_axis": momepy.longest_axis_length(polygons),
            "elongation": momepy.elongation(polygons),
            "convexity": momepy.convexity(polygons),
            "orientation": momepy.orientation(polygons),
            "corners": momepy.corners(parts).groupby(level=0).sum(),
        }
    )


def compute_building_and_block_tables(footprints):
    """Both tables, and each building's block."""
    building_table = compute_shape_features(footprints).assign(phi=compute_phi(footprints))
    a, b = footprints.sindex.query(footprints, predicate="dwithin", distance=TOUCH)
    building_table["touches"] = np.bincount(a) - 1
    building_table["shared_wall"] = momepy.shared_walls(footprints)

    _, block = sparse.csgraph.connected_components(sparse.coo_array((np.ones(len(a)), (a, b))))
    members = building_table.area.groupby(block).agg(["size", "mean", "std"])
    order = np.argsort(block, kind="stable")
    union = shapely.geometrycollections(footprints.array[order], indices=block[order])
    joined, margin = members["size"].to_numpy() > 1, TOUCH / 2 + 1e-4
    grown = shapely.buffer(union[joined], margin, join_style="mitre")
    union[joined] = shapely.simplify(shapely.buffer(grown, -margin, join_style="mitre"), 1e-3)
    union[~joined] = shapely.get_geometry(union[~joined], 0)
    members.columns = ["buildings", "member_area_mean", "member_area_sd"]
    return building_table, members.join(compute_shape_features(union)).add_prefix("block_"), block


def split_segments(lines):
    """Segments between nodes, each pointing east, the longest first."""
    merged = shapely.get_parts(shapely.line_merge(shapely.union_all(lines.array)))
    for i, line in enumerate(merged):
        if list(line.coords)[::-1] < list(line.coords):
            merged[i] = line.reverse()
    return gpd.GeoSeries(merged[np.argsort(-shapely.length(merged), kind="stable")], crs=lines.crs)


def compute_centralities(segments):
    """The table of centralities, and the nodes."""
    tips = [shapely.get_coordinates(shapely.get_point(segments.array, k)) for k in (0, -1)]
    xy, ends = np.unique(np.hstack(tips).reshape(-1, 2), axis=0, return_inverse=True)
    ends, n, weights = ends.reshape(-1, 2), len(xy), segments.length.tolist()
    graph = igraph.Graph(n, ends.tolist())

    component = np.array(graph.components().membership)
    reached = np.bincount(component)[component] - 1
    closeness = np.nan_to_num(graph.closeness(weights=weights)) * reached / (n - 1)
    # igraph gives k / Σd and 1 / Σd, and so k.
    mean, total = (
        np.array(graph.closeness(weights=weights, cutoff=500, normalized=normalized))
        for normalized in (True, False)
    )
    local = np.nan_to_num(mean * (mean / total)) / (n - 1)
    table = {
        "betweenness": np.array(graph.edge_betweenness(weights=weights)) / (n * (n - 1) / 2),
        "closeness": closeness[ends].mean(axis=1),
        "closeness_local": local[ends].mean(axis=1),
    }
    return pd.DataFrame(table), gpd.GeoSeries(shapely.points(xy))


def compute_street_table(segments, footprints):
    profile = momepy.street_profile(segments.to_frame("geometry"), footprints.to_frame("geometry"))
    table, nodes = compute_centralities(segments)
    table["length"] = segments.length
    table[["width", "width_sd", "openness"]] = profile[["width", "width_deviation", "openness"]]
    return table.add_prefix("street_"), nodes


def find_nearest(footprints, targets):
    (building_table, other), distance = targets.sindex.nearest(footprints, return_distance=True)
    closest = pd.DataFrame({"other": other, "distance": distance}).groupby(building_table).min()
    return closest.other.to_numpy(), closest.distance.to_numpy()


def build_incidence_matrix(centres, targets, radius):
    """A sparse matrix with a one wherever a target reaches into the disc round a centre."""
    pairs = targets.sindex.query(centres, predicate="dwithin", distance=radius)
    return sparse.csr_array((np.ones(pairs.shape[1]), pairs), (len(centres), len(targets)))


def aggregate_columns(matrix, table, names):
    count = matrix.sum(axis=1)
    for name in names:
        values = table[name].to_numpy(float)
        total, squares = matrix @ values, matrix @ values**2
        with np.errstate(all="ignore"):
            variance = np.maximum(squares - total**2 / count, 0) / (count - 1)
            yield f"{name}_mean", total / count
        yield f"{name}_sd", np.where(count > 1, np.sqrt(np.abs(variance)), np.nan)


def aggregate_buildings(centres, rows, radius, footprints, building_table, blocks, block):
    near = build_incidence_matrix(centres, footprints, radius)
    near.data[near.indices == np.repeat(rows, np.diff(near.indptr))] = 0
    near.eliminate_zeros()
    yield "buildings", near.sum(axis=1)
    yield "built_area", near @ building_table.area.to_numpy()
    yield from aggregate_columns(
        near, building_table, ["area", "elongation", "convexity", "orientation"]
    )

    joined = np.flatnonzero(blocks.block_buildings.to_numpy()[block] > 1)
    shape = len(block), len(blocks)
    groups = near @ sparse.csr_array((np.ones(len(joined)), (joined, block[joined])), shape)
    groups.data[:] = 1
    yield "blocks", groups.sum(axis=1)
    yield from aggregate_columns(
        groups, blocks, ["block_buildings", "block_area", "block_orientation"]
    )
    yield (
        "block_member_area_mean",
        next(aggregate_columns(groups, blocks, ["block_member_area_mean"]))[1],
    )


def aggregate_streets(centres, radius, segments, streets, nodes, faces, face_table):
    yield "junctions", build_incidence_matrix(centres, nodes, radius).sum(axis=1)
    reaching = build_incidence_matrix(centres, segments, radius)
    yield "street_length_sum", reaching @ streets.street_length.to_numpy()
    yield from aggregate_columns(reaching, streets, ["street_width"])
    for name in "street_betweenness", "street_closeness_local":
        yield next(aggregate_columns(reaching, streets, [name]))
        maxima = (reaching * streets[name].to_numpy()).max(axis=1).toarray()
        yield f"{name}_max", np.where(reaching.sum(axis=1) > 0, maxima, np.nan)

    # From a point, the Hausdorff distance is to the furthest vertex. Only long segments need it.
    inside = reaching.tocoo()
    first = shapely.get_coordinates(shapely.get_point(segments.array, 0))[inside.col]
    gap = np.hypot(*(shapely.get_coordinates(centres)[inside.row] - first).T)
    inside.data = (gap <= radius) * 1.0
    unsure = (gap <= radius) & (gap + streets.street_length.to_numpy()[inside.col] > radius)
    pairs = centres[inside.row[unsure]], segments.array[inside.col[unsure]]
    inside.data[unsure] = shapely.hausdorff_distance(*pairs) <= radius
    lengths = pd.DataFrame({"street_inside_length": streets.street_length})
    yield "street_inside_length_sum", inside @ streets.street_length.to_numpy()
    yield from aggregate_columns(inside, lengths, ["street_inside_length"])

    touched = build_incidence_matrix(centres, faces, radius)
    yield "faces", touched.sum(axis=1)
    yield from aggregate_columns(touched, face_table, ["face_area", "face_phi"])
    yield list(aggregate_columns(touched, face_table, ["face_orientation"]))[1]


def compute_city_totals(boundary, footprints, blocks, block, segments, nodes, faces):
    shapely.prepare(boundary)

    def inside(points):
        return shapely.intersects(boundary, points.array)

    building_table = inside(footprints.centroid)
    sizes = blocks.block_buildings[np.unique(block[building_table])]
    lengths = segments.length[inside(segments.interpolate(0.5, normalized=True))]
    areas = faces.area[inside(faces.centroid)]
    return {
        "area": boundary.area,
        "phi": compute_phi(gpd.GeoSeries([boundary]))[0],
        "buildings": building_table.sum(),
        "footprint_mean": footprints.area[building_table].mean(),
        "footprint_sd": footprints.area[building_table].std(),
        "detached": (sizes == 1).sum(),
        "blocks_2_5": sizes.between(2, 5).sum(),
        "blocks_6_10": sizes.between(6, 10).sum(),
        "blocks_11_20": sizes.between(11, 20).sum(),
        "blocks_over_20": (sizes > 20).sum(),
        "junctions": inside(nodes).sum(),
        "street_length_sum": lengths.sum(),
        "street_length_mean": lengths.mean(),
        "faces": len(areas),
        "face_area_mean": areas.mean(),
        "face_area_sd": areas.std(),
    }


def compute_features(footprints, lines, boundary=None):
    """All 152 features of valid footprints, which have a range index."""
    building_table, blocks, block = compute_building_and_block_tables(footprints)
    segments = split_segments(lines)
    streets, nodes = compute_street_table(segments, footprints)
    faces = gpd.GeoSeries(shapely.get_parts(shapely.polygonize(segments.array)))
    face_table = pd.DataFrame(
        {"area": faces.area, "phi": compute_phi(faces), "orientation": momepy.orientation(faces)}
    ).add_prefix("face_")

    centres = footprints.centroid
    street, distance = find_nearest(footprints, segments)
    building_table = building_table.assign(
        street_distance=distance, junction_distance=find_nearest(footprints, nodes)[1]
    )
    building, face = faces.sindex.query(centres, predicate="within")
    tables = [
        building_table,
        blocks.iloc[block].reset_index(drop=True),
        streets.iloc[street].reset_index(drop=True),
        face_table[["face_area", "face_phi"]].iloc[face].set_axis(building),
    ]
    for radius in RADII:
        chunks = []
        for rows in np.array_split(
            np.arange(len(building_table)), -(-len(building_table) // CHUNK)
        ):
            chunk_centres = centres.array[rows]
            columns = dict(
                aggregate_buildings(
                    chunk_centres, rows, radius, footprints, building_table, blocks, block
                )
            )
            network = segments, streets, nodes, faces, face_table
            columns.update(aggregate_streets(chunk_centres, radius, *network))
            chunks.append(pd.DataFrame(columns, index=rows))
        tables.append(pd.concat(chunks).add_suffix(f"_{radius}"))

    if boundary is None:
        boundary = shapely.geometrycollections(footprints.array).convex_hull
    totals = compute_city_totals(boundary, footprints, blocks, block, segments, nodes, faces)
    tables.append(pd.DataFrame(totals, index=building_table.index).add_prefix("city_"))
    return pd.concat(tables, axis=1)


def read_layer(path):
    return (gpd.read_parquet if str(path).endswith(".parquet") else gpd.read_file)(path).geometry


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "buildings", "streets", "--boundary", "-o":
        parser.add_argument(name)
    arguments = parser.parse_args()
    footprints = read_layer(arguments.buildings).force_2d()
    footprints = footprints.make_valid(method="structure", keep_collapsed=False)
    lines = read_layer(arguments.streets).to_crs(footprints.crs)
    boundary = (
        arguments.boundary and read_layer(arguments.boundary).to_crs(footprints.crs).union_all()
    )
    compute_features(footprints, lines, boundary).astype("float32").to_parquet(arguments.o)


if __name__ == "__main__":
    main()
