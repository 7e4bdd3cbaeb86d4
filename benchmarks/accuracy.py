"""The default height model beside the paper's method, on the same folds of six towns.

python -m benchmarks.accuracy
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import xgboost as xgb

from benchmarks.towns import LABELS, write_config
from urbanlens.arrays import hash_uint64
from urbanlens.config import Config
from urbanlens.context import record_step
from urbanlens.models.height.experiments.sample import load_sample
from urbanlens.models.height.settings import HeightSettings
from urbanlens.models.height.transfer import TREES
from urbanlens.steps.features import compute_table_features
from urbanlens.steps.ingest import ingest_region
from urbanlens.steps.plan import plan_run
from urbanlens.steps.publish import publish_features

TOWNS = [town for town, label in LABELS.items() if "height" in label]
CHECK = "berlin"
"""Its heights are from storeys. No feature or setting was chosen on it."""
FOLDS, DRAWS, ALL = 5, 6, 10**9
SHALLOW = {"max_depth": 5, "eta": 0.1}
PRESETS = {"paper": "paper", "default": None}
TARGETS = {"gaps": 0.10, "blocks": 0.07, "town": 0.15}


def prepare_sample(directory):
    write_config(directory, [*TOWNS, CHECK])
    config = Config.load(directory)
    run = str(config.workspace), "benchmark"
    regions = plan_run(*run, config.model_dump_json(), "", "auto")
    snapshot = publish_features(
        *run, [compute_table_features(*run, ingest_region(*run, name)) for name in regions], []
    )
    with record_step(*run, "experiment") as step:
        return load_sample(step, snapshot)


def tabulate_errors(sample, is_scored, outputs, **names):
    rows = sample.rows[is_scored]
    error = (outputs["height_m"] - rows["truth"]).abs()
    return rows[["town", "block", "truth"]].assign(error=error, **names)


def evaluate_within_town(sample, town):
    """Each fold hides a fifth of the town's blocks, and a tenth of the rest as gaps."""
    rows, in_town = sample.rows, np.asarray(sample.rows["town"] == town)
    turn = rows.groupby("town")["block"].rank(method="dense").to_numpy(int)
    draw = hash_uint64(rows["position"].to_numpy()) % 20
    settings = {name: HeightSettings(preset=p, search=DRAWS) for name, p in PRESETS.items()}
    for fold in range(FOLDS):
        fold_index, lot = (turn + 3 * fold) % 15, (draw + 4 * fold) % 20
        blocks = fold_index < 3
        split = replace(sample, rows=rows.assign(is_validation=(fold_index < 5) | (lot == 2)))
        is_scored = in_town & (blocks | ((fold_index >= 5) & (lot < 2)))
        for name, method_settings in settings.items():
            fitted, outputs = split.fit_predict(
                in_town & ~is_scored, is_scored, method_settings, ALL
            )
            # The search runs on the first fold's own training rows, and the others keep its choice.
            settings[name] = HeightSettings(
                preset=method_settings.preset, parameters=fitted.metadata.parameters
            )
            setting = np.where(blocks[is_scored], "blocks", "gaps")
            yield tabulate_errors(sample, is_scored, outputs, method=name, setting=setting)


def evaluate_transfer(sample, town):
    """The paper's method is tried both tuned and with few, shallow trees, which travel better."""
    in_town = np.asarray(sample.rows["town"] == town)
    others = ~in_town & np.asarray(sample.rows["town"] != CHECK)
    for name, settings in {
        "paper": HeightSettings(preset="paper", search=DRAWS),
        "shallow": HeightSettings(preset="paper", parameters=SHALLOW, max_trees=TREES),
        "default": HeightSettings(max_trees=TREES),
    }.items():
        _, outputs = sample.fit_predict(others, in_town, settings, 25_000)
        yield tabulate_errors(sample, in_town, outputs, method=name, setting="town")


def is_worse_beyond_noise(errors):
    """At 95%, by a bootstrap over blocks."""
    totals = errors.pivot_table("error", "block", "method", "sum")
    loss = (totals["default"] - totals["paper"]).to_numpy()
    return np.quantile(np.random.default_rng(0).choice(loss, (2000, len(loss))).sum(1), 0.05) > 0


def print_report(results):
    errors = results.pivot_table("error", "town", ["setting", "method"])
    print(f"{CHECK}:", errors.loc[CHECK].round(2).to_dict())
    errors, results = errors.loc[TOWNS], results[results["town"] != CHECK]
    print("The paper's method abroad:", errors["town"].mean().round(2).to_dict())
    better = errors["town"][["paper", "shallow"]].mean().idxmin()
    results = results[(results["setting"] != "town") | results["method"].isin([better, "default"])]
    results = results.replace({"method": {"shallow": "paper"}})
    errors = results.pivot_table("error", "town", ["setting", "method"]).loc[TOWNS]
    errors.loc["mean"] = errors.mean()
    print(errors[[(setting, name) for setting in TARGETS for name in PRESETS]].round(2).to_string())
    missed = False
    for setting, target in TARGETS.items():
        in_town, means = results[results["setting"] == setting], errors.loc["mean", setting]
        gain = 1 - means["default"] / means["paper"]
        worse = [
            town
            for town, town_errors in in_town.groupby("town")
            if is_worse_beyond_noise(town_errors)
        ]
        tall = in_town[in_town["truth"] > 20].groupby("method")["error"].mean().round(2).to_dict()
        missed |= gain < target or bool(worse)
        print(f"{setting}: {gain:.1%} lower, for {target:.0%}; worse in {worse}; over 20 m: {tall}")
    return missed


def main():
    with tempfile.TemporaryDirectory() as directory:
        sample = prepare_sample(directory)
    towns = sample.rows["town"].value_counts().index
    trials = [
        trial(sample, town) for trial in (evaluate_within_town, evaluate_transfer) for town in towns
    ]
    with ThreadPoolExecutor(os.cpu_count(), initializer=lambda: xgb.set_config(nthread=1)) as pool:
        parts = list(pool.map(pd.concat, trials))
    sys.exit(int(print_report(pd.concat(parts))))


if __name__ == "__main__":
    main()
