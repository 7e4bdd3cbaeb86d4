"""The accuracy and the architecture of the energy model, on synthetic and on real data."""

import numpy as np
import pytest

from benchmarks import bern
from tests.tabular import cross_validate, evaluate_fold, generate_homes, select_training_fold
from urbanlens.features.imagery.encoders import Encoder
from urbanlens.models.energy.model import EnergyModel
from urbanlens.models.energy.network import FusionNetwork, NetworkShape
from urbanlens.models.energy.settings import EnergySettings

ROWS, INPUTS = generate_homes()


def test_cross_validation_with_five_sources_selects_a_calibrated_network():
    # The network starts from a ridge fit, so a few epochs suffice for this linear rule.
    model = EnergyModel(EnergySettings(device="cpu", max_epochs=2))
    fitted, _, _ = cross_validate(model, ROWS, INPUTS, 0.6)
    verdict, _ = evaluate_fold(model, fitted, *generate_homes(10_000, seed=1), 0.6)
    assert fitted.metadata.kind == "network"
    assert fitted.metadata.alternative.kind == "trees"
    assert verdict.passed
    assert verdict.metrics["macro_f1"] > 0.88
    assert verdict.metrics["calibration_error"] < 0.06


@pytest.mark.parametrize("seed", range(3))
def test_gate_with_shuffled_labels_refuses_even_at_threshold_zero(seed):
    rows = ROWS.assign(band=np.random.default_rng(seed).permutation(ROWS["band"]))
    model = EnergyModel(EnergySettings(device="cpu"))
    fitted = model.fit(*select_training_fold(rows, INPUTS))
    verdict, _ = evaluate_fold(model, fitted, rows, INPUTS, 0)
    assert not verdict.passed
    assert "guessing at random" in verdict.reasons[-1]


def test_paper_preset_has_the_papers_layer_widths():
    settings = EnergySettings(preset="Paper")
    backbone = settings.backbones["facade"].model_copy(update={"pretrained": False})
    width = Encoder.from_pretrained(backbone).embed([np.zeros((3, 9, 9), np.uint8)]).shape[1]
    widths = dict.fromkeys(settings.backbones, width) | {"table": 20}
    network = FusionNetwork(NetworkShape(widths=widths, shortcut=settings.shortcut))
    layers = [layer for layer in network.joint if hasattr(layer, "weight")]
    shapes = [(layer.in_features, layer.out_features) for layer in layers]
    assert settings.end_to_end
    assert shapes == [(3328, 1024), (1024, 256), (256, 1)]


@pytest.mark.slow
@pytest.mark.usefixtures("real_data")
def test_aerial_stream_on_bern_roofs_matches_the_ridge_baseline():
    labels, images = bern.load_roofs()
    embeddings = Encoder.from_pretrained(EnergySettings().backbones["aerial"]).embed(images)
    scores = [bern.score_aerial_stream(labels, embeddings, seed) for seed in range(3)]
    assert np.mean(scores) >= bern.PUBLISHED_BASELINE
