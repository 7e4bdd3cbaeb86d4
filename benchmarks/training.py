"""Time the height model's fit on the GPU beside all the CPU cores, on generated rows.

python -m benchmarks.training [ROWS ...]
"""

import os
import sys
import time

from tests.tabular import generate_buildings, select_training_fold
from urbanlens.modeling.boosting import has_gpu
from urbanlens.models.height.model import HeightModel
from urbanlens.models.height.settings import HeightSettings


def main():
    if not has_gpu():
        sys.exit("XGBoost finds no GPU.")
    print(f"| Rows | {os.cpu_count()} cores | GPU | Ratio |\n|---|---|---|---|")
    for count in map(int, sys.argv[1:] or [60_000, 1_000_000]):
        rows, features = select_training_fold(*generate_buildings(count))
        seconds = []
        for device in "cpu", "cuda":
            began = time.perf_counter()
            HeightModel(HeightSettings(device=device, max_trees=100)).fit(rows, features)
            seconds.append(time.perf_counter() - began)
        cpu, gpu = seconds
        print(f"| {count:,} | {cpu:.1f} s | {gpu:.1f} s | {cpu / gpu:.1f} |")


if __name__ == "__main__":
    main()
