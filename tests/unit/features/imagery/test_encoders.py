from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_model

from tests.imagery import NOISE_IMAGES, compute_cosine_similarities, create_random_encoder
from urbanlens.config import Backbone
from urbanlens.errors import InputError
from urbanlens.features.imagery.batches import ImageBatch
from urbanlens.features.imagery.encoders import Encoder


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
def test_load_saved_encoder_returns_identical_embeddings(tmp_path, name):
    encoder = create_random_encoder(name)
    encoder.save(tmp_path)
    images = [*NOISE_IMAGES, NOISE_IMAGES[0][:, :5, :40]]
    np.testing.assert_array_equal(Encoder.load(tmp_path).embed(images), encoder.embed(images))


def test_embed_head_pooling_with_weights_file_matches_timm(tmp_path):
    model = timm.create_model("resnet10t", num_classes=0).eval()
    weights_file = tmp_path / "weights.safetensors"
    save_model(model, weights_file)
    config = timm.data.resolve_model_data_config(model)
    mean = torch.tensor(config["mean"]).view(3, 1, 1)
    std = torch.tensor(config["std"]).view(3, 1, 1)
    expected = model((torch.tensor(np.array(NOISE_IMAGES)) / 255 - mean) / std).detach().numpy()
    backbone = Backbone(name="resnet10t", image_size=64, pooling="head")
    actual = Encoder.from_pretrained(backbone, weights_file).embed(NOISE_IMAGES)
    assert compute_cosine_similarities(actual, expected).min() > 0.999


def test_from_pretrained_custom_load_tag_reads_safetensors(tmp_path):
    name = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
    assert timm.get_pretrained_cfg(name).custom_load
    model = timm.create_model(name)
    weights_file = tmp_path / "weights.safetensors"
    save_model(model, weights_file)
    encoder = Encoder.from_pretrained(Backbone(name=name, image_size=32), weights_file)
    assert torch.equal(encoder.backbone.cls_token, model.cls_token)


def test_from_pretrained_misspelt_name_suggests_correction():
    with pytest.raises(InputError, match="Did you mean 'resnet18'"):
        create_random_encoder("resnet_18")


def test_embed_several_cpu_batches_preserves_order():
    encoder = create_random_encoder("test_resnet")
    embeddings = encoder.embed(NOISE_IMAGES * 50)
    distances = np.linalg.norm(embeddings[:, None] - encoder.embed(NOISE_IMAGES), axis=2)
    assert list(distances.argmin(axis=1)) == [0, 1, 2] * 50


def test_embed_several_cpu_batches_restores_torch_thread_count():
    encoder = create_random_encoder("test_resnet")
    expected = torch.get_num_threads()
    encoder.embed(NOISE_IMAGES * 50)
    with ThreadPoolExecutor() as pool:
        assert pool.submit(torch.get_num_threads).result() == expected


def test_embed_on_gpu_delayed_reads_return_every_batch_in_order(monkeypatch):
    encoder = create_random_encoder("test_vit")
    monkeypatch.setattr(Encoder, "gpu_batch_size", 2)
    monkeypatch.setattr("urbanlens.features.imagery.encoders.record_event", Mock)
    images = NOISE_IMAGES * 3
    batch = ImageBatch(list(range(9)), torch.from_numpy(np.array(images)))
    keys, embeddings = zip(*encoder._embed_on_gpu([batch]), strict=True)
    assert keys == ([0, 1], [2, 3], [4, 5], [6, 7], [8])
    similarities = compute_cosine_similarities(np.concatenate(embeddings), encoder.embed(images))
    assert similarities.min() > 0.9999
