"""Encoder tests that need a full-size backbone, the compiler or a GPU."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.imagery import NOISE_IMAGES, compute_cosine_similarities, create_random_encoder
from urbanlens.features.imagery.batch_size import fit_batch_size
from urbanlens.features.imagery.encoders import Encoder
from urbanlens.modeling.hardware import LazyCompiledFunction
from urbanlens.modeling.inputs import ModelInputs, Pixels
from urbanlens.models.energy.settings import EnergySettings
from urbanlens.models.energy.training import train_fusion_network

SWIN = "swin_tiny_patch4_window7_224"

requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def test_load_saved_swin_encoder_returns_identical_embeddings(tmp_path):
    encoder = create_random_encoder(SWIN)
    encoder.save(tmp_path)
    images = [*NOISE_IMAGES, NOISE_IMAGES[0][:, :5, :40]]
    np.testing.assert_array_equal(Encoder.load(tmp_path).embed(images), encoder.embed(images))


@pytest.mark.parametrize("compiler_succeeds", [True, False])
def test_lazy_compilation_after_eager_calls_is_attempted_once_as_one_graph(compiler_succeeds):
    encoder = create_random_encoder("test_vit")
    graphs = []

    def compile_graph(graph, example_inputs):
        graphs.append(graph)
        assert compiler_succeeds
        return graph

    embed = LazyCompiledFunction(encoder._compute_embeddings, eager_call_count=2)
    pixels = torch.from_numpy(np.array(NOISE_IMAGES))
    embeddings = []
    graph_counts = []
    with torch.inference_mode(), torch.compiler.set_stance(force_backend=compile_graph):
        for _ in range(4):
            embeddings.append(embed(pixels))
            graph_counts.append(len(graphs))
    assert graph_counts == [0, 0, 1, 1]
    torch.testing.assert_close(embeddings[-1], embeddings[0])


@requires_gpu
def test_embed_on_gpu_before_and_after_compilation_matches_cpu(caplog):
    encoder = create_random_encoder(SWIN)
    expected = np.tile(encoder.embed(NOISE_IMAGES), (2200, 1))
    encoder.cuda().compile_after(1)
    actual = encoder.embed(NOISE_IMAGES * 2200)
    assert compute_cosine_similarities(actual, expected).min() > 0.99
    assert "not compiled" not in caplog.text


@requires_gpu
def test_fit_batch_size_small_gpu_is_filled_but_not_exceeded(monkeypatch):
    encoder = create_random_encoder(SWIN, image_size=224).cuda()
    properties = SimpleNamespace(total_memory=8e9, major=8)
    with monkeypatch.context() as patch:
        patch.setattr(torch.cuda, "get_device_properties", lambda device: properties)
        batch_size = fit_batch_size([encoder], 1024)
    optimizer = torch.optim.AdamW(encoder.parameters(), fused=True)
    torch.cuda.reset_peak_memory_stats()
    for _ in range(2):
        encoder(torch.zeros((batch_size, 3, 224, 224), device="cuda")).sum().backward()
        optimizer.step()
    assert 0.3 < torch.cuda.max_memory_allocated() / properties.total_memory < 0.9


@requires_gpu
def test_train_fusion_network_on_gpu_with_missing_images_learns_end_to_end(tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=3000)
    stripes = np.tile(9 * np.sin(np.arange(32) * 1.3), (32, 1))
    noise = rng.normal(128, 30, (len(labels), 3, 32, 32))
    chips = (noise + np.stack([stripes, stripes.T])[labels, None]).clip(0, 255).astype(np.uint8)
    encoder = create_random_encoder("test_resnet", image_size=32)
    indices = np.arange(len(labels))
    has_image = indices % 7 > 0
    is_validation = indices % 5 == 0
    arrays = {"aerial": np.where(has_image[:, None], encoder.embed(list(chips)), np.nan)}
    pixels = {"aerial": Pixels(encoder, chips, np.where(has_image, indices, -1))}
    inputs = ModelInputs({}, pixels, tmp_path / "checkpoint")
    for max_epochs in 1, 6:  # The second fit resumes the first.
        settings = EnergySettings(max_epochs=max_epochs, backbone_learning_rate=1e-3)
        _, logits, _, description = train_fusion_network(
            arrays, inputs, labels, is_validation, settings
        )
    assert "batches of 32" in description
    is_correct = (logits > 0) == labels[is_validation]
    assert is_correct[has_image[is_validation]].mean() > 0.9
