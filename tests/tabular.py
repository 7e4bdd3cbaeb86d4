"""Synthetic rows and features with known rules, for testing the models and the gate."""

import numpy as np
import pandas as pd

from urbanlens.arrays import hash_uint64
from urbanlens.evaluation.cross_validation import (
    TrainingSet,
    fit_with_cross_validation,
    remove_labels,
)
from urbanlens.evaluation.gate import RegionGate
from urbanlens.evaluation.scoring import evaluate_target
from urbanlens.evaluation.splits import assign_folds, select_validation_rows
from urbanlens.features.morphology.layout import LAYOUT_DTYPE
from urbanlens.features.morphology.names import FEATURE_NAMES
from urbanlens.modeling.inputs import ModelInputs
from urbanlens.models.height.neighbours import Neighbours

METRES_PER_DEGREE = 111_195


def locate_rows(xy, region="town", block_size=500):
    """Build the location columns that ingestion derives.

    Args:
        xy: Coordinates in metres from (0°, 0°), shape (row_count, 2).
        region: The name of the region.
        block_size: The side length of a cross-validation block in metres.

    Returns:
        A row for each point, with its block, fold, longitude and latitude.
    """
    block, fold = assign_folds(region, xy, block_size)
    longitude, latitude = xy.T / METRES_PER_DEGREE
    return pd.DataFrame(
        {
            "region": region,
            "position": np.arange(len(xy)),
            "block": block,
            "fold": fold,
            "longitude": longitude,
            "latitude": latitude,
            "overlap_radius_m": block_size / 5,
            "id_hash": hash_uint64(np.arange(len(xy))),
        }
    )


def generate_buildings(count=6000, seed=0, districts=0.0, region="town", east_m=0):
    """Generate buildings whose height is linear in `area` and `buildings_50`, with 15% noise.

    All other features are uninformative.

    Args:
        count: The number of buildings, which are uniform in a square of 5 km.
        seed: The seed of the random generator.
        districts: The amplitude, in log height, of a spatial pattern that only the neighbours'
            heights reveal.
        region: The name of the region.
        east_m: The offset of the square to the east.

    Returns:
        The rows and their `ModelInputs`.
    """
    rng = np.random.default_rng(seed)
    features = rng.random((count, len(FEATURE_NAMES)), np.float32)
    area_index = FEATURE_NAMES.index("area")
    density_index = FEATURE_NAMES.index("buildings_50")
    expected = 4 + 8 * features[:, area_index] + 6 * features[:, density_index]
    features[:, area_index] = 20 + 400 * features[:, area_index]
    xy = rng.uniform(0, 5000, (count, 2))
    expected *= np.exp(districts * np.sin(xy[:, 0] / 90) * np.sin(xy[:, 1] / 90))
    xy[:, 0] += east_m
    rows = locate_rows(xy, region).assign(
        building_id=np.arange(count).astype(str),
        height_m=expected * rng.lognormal(0, 0.15, count),
        levels=np.nan,
        area=features[:, area_index],
        storey_height=3.0,
        height_to=None,
    )
    layout = np.ones(count, LAYOUT_DTYPE)
    layout["xy"] = xy
    layout["block"] = rows["position"]
    layout["touching"] = -1
    layout["faced"] = -1
    layout["faced_wall"] = 0
    neighbours = {region: Neighbours(layout, rows["height_m"].to_numpy(), rows["block"].to_numpy())}
    form = pd.DataFrame(features, columns=FEATURE_NAMES)
    return rows, ModelInputs({"form": form}, neighbours=neighbours)


def replace_heights(rows, inputs, heights):
    """Replace the labels, both in the rows and as the neighbours' known heights.

    Args:
        rows: All buildings of each region.
        inputs: Their `ModelInputs`.
        heights: The new label of each row in metres, or NaN.

    Returns:
        Copies of `rows` and `inputs`.
    """
    rows = rows.assign(height_m=np.asarray(heights, float))
    neighbours = {}
    for region, region_rows in rows.groupby("region"):
        neighbours[region] = Neighbours(
            layout=inputs.neighbours[region].layout,
            heights=region_rows["height_m"].to_numpy(),
            blocks=region_rows["block"].to_numpy(),
        )
    return rows, ModelInputs(inputs.tables, neighbours=neighbours)


def generate_homes(
    count=2500,
    seed=0,
    sources=("facade", "aerial", "thermal", "form", "census"),
    region="town",
    east_m=0,
):
    """Generate homes whose efficiency is the sum of each source's first column, plus noise.

    Args:
        count: The number of homes, which are uniform in a square of 5 km.
        seed: The seed of the random generator.
        sources: The streams to generate, each with 12 columns.
        region: The name of the region.
        east_m: The offset of the square to the east.

    Returns:
        The rows and their `ModelInputs`.
    """
    rng = np.random.default_rng(seed)
    tables = {name: rng.normal(size=(count, 12)).astype(np.float32) for name in sources}
    efficiency = sum(table[:, 0] for table in tables.values()) + rng.normal(0, 0.4, count)
    xy = rng.uniform(0, 5000, (count, 2)) + np.array([east_m, 0])
    rows = locate_rows(xy, region).assign(
        building_id=np.arange(count).astype(str),
        band=np.where(efficiency > 0.5, "C", "D"),
        residential=pd.array([None] * count, "boolean"),
        deprivation_decile=np.nan,
    )
    frames = {name: pd.DataFrame(table) for name, table in tables.items()}
    for name in frames.keys() & {"form", "census"}:
        frames[name] = frames[name].add_prefix(name)
    return rows, ModelInputs(frames)


def join_regions(*regions):
    """Concatenate `regions`, which are pairs of rows and inputs, into one such pair."""
    all_rows, all_inputs = zip(*regions, strict=True)
    tables = {
        stream: pd.concat([inputs.tables[stream] for inputs in all_inputs], ignore_index=True)
        for stream in all_inputs[0].tables
    }
    neighbours = {}
    for inputs in all_inputs:
        neighbours.update(inputs.neighbours)
    places = None
    if all_inputs[0].places is not None:
        starts = np.cumsum([0, *map(len, all_rows)])
        parts = [
            inputs.places.assign(row=inputs.places["row"] + start)
            for inputs, start in zip(all_inputs, starts, strict=False)
        ]
        places = pd.concat(parts, ignore_index=True)
    inputs = ModelInputs(tables, places=places, neighbours=neighbours)
    return pd.concat(all_rows, ignore_index=True), inputs


def select_training_fold(rows, inputs):
    """Return the `rows` and `inputs` outside fold 0, with a validation set marked."""
    is_training = (rows["fold"] != 0).to_numpy()
    training = rows[is_training].assign(is_validation=select_validation_rows(rows[is_training]))
    return training, inputs.select_rows(is_training).hide_labels(rows[~is_training])


def apply_gate(model, rows, out_of_fold, unlabelled_outputs, threshold):
    """Return the verdict and the scored rows, with the same `threshold` in every region."""
    gates = {region: RegionGate(threshold, "threshold", 0.1) for region in rows["region"].unique()}
    return evaluate_target(model, rows, out_of_fold, unlabelled_outputs, gates)


def evaluate_fold(model, fitted, rows, inputs, threshold):
    """Return the verdict and the scored rows of fold 0, for a fit on `select_training_fold`."""
    is_test = (rows["fold"] == 0).to_numpy()
    test = rows[is_test]
    outputs = fitted.predict(
        remove_labels(model, test), inputs.select_rows(is_test).hide_labels(test)
    )
    outputs = outputs.join(test[["region", model.id_column, "block"]])
    outputs = outputs.assign(scenario="blocks", subset="", distance_m=0.0)
    return apply_gate(model, rows, outputs, outputs[:0], threshold)


def cross_validate(model, rows, inputs, threshold, seen_by_base=False):
    """Train and evaluate a model as the pipeline does.

    Args:
        model: The model to fit.
        rows: The labelled and unlabelled rows.
        inputs: Their `ModelInputs`.
        threshold: The gate's threshold in every region.
        seen_by_base: Whether `inputs.base` was fitted on the rows.

    Returns:
        The served fit, the verdict and the scored rows.
    """
    has_label = model.get_labels(rows).notna().to_numpy()
    dataset = TrainingSet(
        labelled=rows[has_label].assign(is_sampled=True, seen_by_base=seen_by_base),
        unlabelled=rows[~has_label],
        label_counts=pd.DataFrame({"target": has_label}).groupby(rows["region"].to_numpy()).sum(),
        inputs=inputs.select_rows(has_label),
    )
    fitted, out_of_fold = fit_with_cross_validation(model, dataset)
    outputs = out_of_fold[:0]
    if not has_label.all():
        outputs = fitted.predict(rows[~has_label], inputs.select_rows(~has_label))
    verdict, scored = apply_gate(model, rows, out_of_fold, outputs, threshold)
    return fitted, verdict, scored
