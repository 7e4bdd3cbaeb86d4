"""The wellbeing model with its default settings, on synthetic and on real data."""

import numpy as np
import pytest
from torch import nn

from benchmarks import new_york
from tests.tabular import cross_validate, select_training_fold
from tests.zones import OUTCOMES, create_settings, generate_city
from urbanlens.features.imagery.encoders import Encoder
from urbanlens.models.wellbeing.experiments import methods
from urbanlens.models.wellbeing.model import WellbeingModel
from urbanlens.models.wellbeing.network import DecileNetwork
from urbanlens.models.wellbeing.settings import WellbeingSettings

ROWS, INPUTS = generate_city()
MODEL = WellbeingModel(create_settings(), "plain")


def test_cross_validation_with_defaults_learns_linear_and_nonlinear_outcomes():
    fitted, _, _ = cross_validate(MODEL, ROWS, INPUTS, 2)
    scores = methods.compute_score_table(fitted.predict(*generate_city(seed=1)))
    assert list(scores["outcome"]) == ["plain", "bent"]
    assert scores["mae"].max() < 1.25


def test_run_transfers_with_a_domain_shift_corrects_it_from_few_places(tmp_path, monkeypatch):
    monkeypatch.setattr(methods, "FINE_TUNING_SHARES", (0.01, 0.2))
    MODEL.fit(*select_training_fold(ROWS, INPUTS)).save(tmp_path)
    rows, inputs = generate_city(300, seed=2, shift=1.5)
    mae = {
        variant: methods.compute_score_table(outputs).set_index("outcome").loc["plain", "mae"]
        for variant, outputs in methods.run_transfers(rows, inputs, create_settings(), tmp_path)
    }
    assert mae["untuned"] > 2
    assert mae["tuned on 1%"] < 0.6 * mae["untuned"]
    assert mae["tuned on 20%"] < mae["from scratch"] + 0.25


def test_paper_preset_has_the_papers_layer_widths():
    settings = WellbeingSettings(outcomes=OUTCOMES, preset="paper")
    backbone = settings.backbones["street"].model_copy(update={"pretrained": False})
    width = Encoder.from_pretrained(backbone).embed([np.zeros((3, 9, 9), np.uint8)]).shape[1]
    network = DecileNetwork({"street": width}, outcome_count=1)
    layers = [module for module in network.modules() if isinstance(module, nn.Linear)]
    assert [layer.in_features for layer in layers] == [4096, 512, 256, 128, 64]
    assert not settings.shared
    assert not settings.shortcut


@pytest.mark.usefixtures("real_data")
def test_default_model_on_new_york_photos_matches_the_ridge_baseline():
    scores = new_york.predict_with_urbanlens(*new_york.load_tracts_and_photos())
    assert scores["r"] >= new_york.PUBLISHED_BASELINE["r"]
    assert scores["mae"] <= new_york.PUBLISHED_BASELINE["mae"]
