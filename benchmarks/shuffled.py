"""Count how often shuffled labels pass the gate, on generated rows, with no threshold to meet.

    python -m benchmarks.shuffled [MODEL ...]

It exits with 1 if more than one seed in 40 passes, for any model, alone or beside a good region.
"""

import sys

import numpy as np

from tests.tabular import (
    cross_validate,
    generate_buildings,
    generate_homes,
    join_regions,
    replace_heights,
)
from tests.zones import create_settings, generate_city
from urbanlens.models.energy.model import EnergyModel
from urbanlens.models.energy.settings import EnergySettings
from urbanlens.models.height.model import HeightModel
from urbanlens.models.height.settings import HeightSettings
from urbanlens.models.wellbeing.model import WellbeingModel

SHUFFLED_ROWS, GOOD_ROWS = 150, 450
SEED_COUNT = 40
TREES = {"eta": 0.2, "max_depth": 4}
SETUPS = {
    "height": (
        HeightModel(HeightSettings(max_trees=25, parameters=TREES)),
        generate_buildings,
        "height_m",
        99,
    ),
    "energy": (EnergyModel(EnergySettings(max_epochs=2)), generate_homes, "band", 0),
    "wellbeing": (
        WellbeingModel(create_settings(max_epochs=2), "plain"),
        generate_city,
        "wellbeing.plain",
        99,
    ),
}


def evaluate_shuffled_labels(model_name, seed, beside_good_region):
    """Return whether each region passed."""
    model, generate, label_column, threshold = SETUPS[model_name]
    rows, inputs = generate(SHUFFLED_ROWS, seed=seed, region="shuffled")
    rows[label_column] = np.random.default_rng(seed).permutation(rows[label_column])
    regions = [
        replace_heights(rows, inputs, rows["height_m"]) if inputs.neighbours else (rows, inputs)
    ]
    if beside_good_region:
        regions.append(generate(GOOD_ROWS, seed=seed + 1000, region="good", east_m=50_000))
    _, verdict, _ = cross_validate(model, *join_regions(*regions), threshold)
    return {name: region.passed for name, region in verdict.regions.items()}


def main():
    print("| Model | Beside a good region | Shuffled passes | Good passes |\n|---|---|---|---|")
    missed = False
    for model_name in sys.argv[1:] or SETUPS:
        for beside in False, True:
            results = [evaluate_shuffled_labels(model_name, s, beside) for s in range(SEED_COUNT)]
            shuffled, good = (sum(r.get(name, 0) for r in results) for name in ("shuffled", "good"))
            print(f"| {model_name} | {beside} | {shuffled} of {SEED_COUNT} | {good} |", flush=True)
            missed |= shuffled > 1
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
