"""Small random models in local folders stand in for published ones, and their own libraries are the oracle."""

import json
import os
import random
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

from ctx_core import CtxError, Runtime, load_backbone, testing
from ctx_core.features.cache import CachedBackbone
from ctx_core.images import find_images

TEXT = {"context_length": 16, "vocab_size": 49408, "width": 16, "heads": 2, "layers": 1}
VISION = {
    "resnet": {"image_size": 64, "layers": [2, 1, 1, 1], "width": 16, "patch_size": None},
    "vit": {"image_size": 64, "layers": 2, "width": 64, "patch_size": 16},
}


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    for size in [(64, 64), (201, 90), (77, 150), (30, 41)]:
        Image.fromarray(rng.integers(0, 256, (9, 9, 3), dtype=np.uint8)).resize(size).save(folder / f"{size}.png")
    return list(find_images(folder))


def with_used_batch_norms(model):
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            for tensor in (module.weight.data, module.running_var):
                tensor.uniform_(0.5, 1.5)
            module.running_mean.normal_(std=0.1)
    return model.eval()


def save_clip(folder, vision):
    open_clip = pytest.importorskip("open_clip")
    config = {"embed_dim": 24, "quick_gelu": True, "vision_cfg": VISION[vision], "text_cfg": TEXT}
    torch.manual_seed(0)
    model = with_used_batch_norms(open_clip.CLIP(**config))
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    safetensors.torch.save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    return model.encode_image, open_clip.image_transform(64, is_train=False), model


def save_timm(folder):
    import timm

    torch.manual_seed(0)
    model = with_used_batch_norms(timm.create_model("test_resnet"))
    timm.models.save_for_hf(model, folder, safe_serialization=True)
    model.reset_classifier(0)
    return model, timm.data.create_transform(**timm.data.resolve_data_config(model=model)), model


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("kind", ["resnet", "vit", "timm"])
def test_features_match_the_publishers_library(kind, device, pictures, tmp_path):
    network, transform, _ = save_timm(tmp_path) if kind == "timm" else save_clip(tmp_path, kind)
    backbone = load_backbone(f"{'timm' if kind == 'timm' else 'open_clip'}:{tmp_path}")
    expected = network(torch.stack([transform(Image.open(image.path)) for image in pictures])).detach()
    testing.check_backbone(backbone)
    for precision, tolerance in [("fp32", 2e-3), ("bf16", 3e-2), *[("int16", 2e-3)] * (device == "cpu")]:
        features = CachedBackbone(backbone, Runtime.choose(device, precision)).encode(pictures).features
        assert (features - expected).norm() < tolerance * expected.norm()


def test_text_features_match_with_the_context_cut(tmp_path):
    *_, model = save_clip(tmp_path, "vit")
    texts = ["a dog", "a very long sentence " * 9, "two cats asleep", "a cat"]
    features = load_backbone(f"open_clip:{tmp_path}").encode_text(texts, Runtime.choose("cpu", "fp32"))
    torch.testing.assert_close(features, model.encode_text(pytest.importorskip("open_clip").tokenize(texts, 16)))


def test_no_weight_is_ever_left_random(tmp_path):
    save_clip(tmp_path, "vit")
    backbone = load_backbone(f"open_clip:{tmp_path}")
    before, weights = backbone.fingerprint(), safetensors.torch.load(backbone.weights.read_bytes())
    del weights["visual.proj"]
    safetensors.torch.save_file(weights, backbone.weights)
    assert backbone.fingerprint() != before
    with pytest.raises(CtxError, match=r"visual\.proj"):
        backbone.module()
    with pytest.raises(CtxError, match="names no weights"):
        load_backbone("open_clip:ViT-B-32")


def test_views_differ_and_are_sometimes_grey(pictures, tmp_path):
    save_timm(tmp_path)
    backbone, image = load_backbone(f"timm:{tmp_path}"), Image.open(pictures[0].path)
    views = torch.stack([backbone.augment(image, random.Random(seed)) for seed in range(100)])
    assert len(views.flatten(1).unique(dim=0)) == 100 and 3 <= (views[..., 0] == views[..., 1]).all((1, 2)).sum() <= 20


def test_without_a_network_only_downloaded_weights_work(ctx, photos, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    assert "Cannot download model.safetensors of timm/tiny.test" in ctx.error(
        "embed", photos, "--backbone", "timm:tiny.test"
    )
    save_timm(tmp_path / "saved")
    repository = tmp_path / "hub" / "models--timm--tiny.test"
    shutil.copytree(tmp_path / "saved", repository / "snapshots" / ("0" * 40))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("0" * 40)
    assert ctx.json("embed", photos, "--backbone", "timm:tiny.test")["images"] == 144


@pytest.mark.parametrize("name", ["pixels", "resnet12-narrow", "figures"])
def test_built_in_backbones_conform(name):
    testing.check_backbone(load_backbone(name))


@pytest.mark.skipif(not os.environ.get("CTX_TEST_DOWNLOADS"), reason="set CTX_TEST_DOWNLOADS to fetch 3 GB of weights")
@pytest.mark.parametrize("name", ["clip-rn50", "clip-vit-b32", "siglip2-b16", "dino-b16", "dinov2-s"])
def test_published_backbones_conform(name):
    testing.check_backbone(load_backbone(name))
