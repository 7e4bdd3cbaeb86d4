"""End-to-end training of the energy model, with a tiny backbone."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from tests.tabular import evaluate_fold, generate_homes, select_training_fold
from urbanlens.config import Backbone
from urbanlens.features.imagery.encoders import Encoder
from urbanlens.modeling import trainer
from urbanlens.modeling.inputs import ModelInputs, Pixels
from urbanlens.models.energy.model import EnergyModel
from urbanlens.models.energy.settings import EnergySettings

IMAGE_SIZE = 32


def generate_roofs(row_count):
    """Generate noisy images in which only the direction of faint stripes shows the class."""
    rows, _ = generate_homes(row_count)
    images = np.random.default_rng(0).normal(128, 30, (row_count, 3, IMAGE_SIZE, IMAGE_SIZE))
    stripes = 9 * np.sin(np.arange(IMAGE_SIZE) * 1.3)
    images[rows["band"] == "C"] += stripes
    images[rows["band"] == "D"] += stripes[:, None]
    images = images.clip(0, 255).astype(np.uint8)
    backbone = Backbone(name="test_resnet", pretrained=False, image_size=IMAGE_SIZE)
    encoder = Encoder.from_pretrained(backbone)
    tables = {"aerial": pd.DataFrame(encoder.embed(list(images)))}
    return rows, ModelInputs(tables, {"aerial": Pixels(encoder, images, np.arange(row_count))})


def create_model(max_epochs):
    settings = EnergySettings(max_epochs=max_epochs, backbone_learning_rate=1e-3, device="cpu")
    return EnergyModel(settings)


def compute_test_f1(model, rows, inputs):
    fitted = model.fit(*select_training_fold(rows, inputs))
    verdict, _ = evaluate_fold(model, fitted, rows, inputs, 0.6)
    return verdict.metrics["macro_f1"]


def test_fit_end_to_end_learns_a_pattern_that_frozen_embeddings_miss():
    model = create_model(max_epochs=6)
    rows, inputs = generate_roofs(900)
    frozen_f1 = compute_test_f1(model, rows, replace(inputs, pixels={}))
    assert compute_test_f1(model, rows, inputs) > max(0.9, frozen_f1 + 0.1)


def test_fit_after_an_interruption_resumes_to_identical_weights(tmp_path, monkeypatch):
    model = create_model(max_epochs=2)
    rows, inputs = select_training_fold(*generate_roofs(200))
    # The final fit has no early stopping, so its weights depend on the resumed epoch.
    metadata = model.fit(rows, replace(inputs, pixels={})).metadata
    fold_metadata = [metadata.model_copy(update={"round_count": 2})]

    def fit_weights(checkpoint):
        fitted, _ = model.refit(rows, replace(inputs, checkpoint=checkpoint), fold_metadata, None)
        return fitted.classifier.state_dict() | fitted.tuned_encoders["aerial"].state_dict()

    save_checkpoint = trainer._save_checkpoint
    saved_epochs = []

    def save_and_interrupt(path, state, *arguments):
        save_checkpoint(path, state, *arguments)
        saved_epochs.append(state.epoch)
        if saved_epochs == [1]:
            raise KeyboardInterrupt

    monkeypatch.setattr(trainer, "_save_checkpoint", save_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit_weights(tmp_path / "checkpoint")
    resumed_weights = fit_weights(tmp_path / "checkpoint")
    assert saved_epochs == [1, 2]
    torch.testing.assert_close(resumed_weights, fit_weights(None), rtol=0, atol=0)
