"""Time an epoch at London's size, on generated embeddings: the default beside the paper's networks.

    python -m benchmarks.wellbeing

The paper's twelve networks are alike, so one is timed and counted twelve times. Its embeddings are
held as float16, or they would take 10 GB.
"""

import sys
from functools import partial

import torch
from torch import nn

from benchmarks.energy import measure_job, run_in_subprocess
from urbanlens.modeling.linear import Scaler
from urbanlens.models.wellbeing.embeddings import LocationEmbeddings
from urbanlens.models.wellbeing.network import DecileNetwork
from urbanlens.models.wellbeing.training import Trainer

LOCATIONS, ZONES, OUTCOMES = 150_000, 4835, 12
SWIN_TINY, FC6 = 1440, 4096


def measure_epoch(width, outcomes, kind):
    views = torch.randn(1000, 4, width).to(kind).repeat(LOCATIONS // 1000, 1, 1)
    places = LocationEmbeddings(
        {"street": views}, torch.arange(LOCATIONS) % ZONES, torch.ones(LOCATIONS), ZONES
    )
    deciles = torch.randint(1, 11, (ZONES, outcomes)).float()
    network, scalers = (
        DecileNetwork({"street": width}, outcomes),
        nn.ModuleDict({"street": Scaler(width)}),
    )
    trainer = Trainer(network, scalers, places, deciles, torch.zeros(ZONES, dtype=torch.bool))
    yield
    trainer.train_epoch()


def main():
    ours, our_gb = run_in_subprocess(
        measure_job, partial(measure_epoch, SWIN_TINY, OUTCOMES), torch.float32
    )
    one, their_gb = run_in_subprocess(measure_job, partial(measure_epoch, FC6, 1), torch.float16)
    ratio = OUTCOMES * one / ours
    print("| Default | Memory | The paper's twelve | Their memory | Ratio |\n|---|---|---|---|---|")
    print(
        f"| {ours:.0f} s | {our_gb:.1f} GB | "
        f"{OUTCOMES * one:.0f} s | {their_gb:.1f} GB | {ratio:.0f} |"
    )
    sys.exit(ratio < 10 or our_gb > 6)


if __name__ == "__main__":
    main()
