"""The many valid shapes of timm and open_clip models, each against its own library."""

import json
import shutil
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image

from ctx_core import CtxError, Runtime, load_backbone

timm, open_clip, tokenizers = map(pytest.importorskip, ["timm", "open_clip", "tokenizers"])
CPU = Runtime.choose("cpu", "fp32")
VISION = {"image_size": 32, "layers": 1, "width": 64, "patch_size": 16}
TEXT = {"context_length": 8, "vocab_size": 49408, "width": 32, "heads": 2, "layers": 1}
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a", "dog", "</s>"]
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 9, 3), dtype=np.uint8))
PICTURES = [NOISE.resize(size) for size in [(64, 64), (201, 90), (77, 150), (30, 41), (100, 97), (9, 300)]]


@pytest.fixture(autouse=True)
def seeded_weights():
    torch.manual_seed(0)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def save_timm(folder, model, **stated):
    """As timm 1.0.20 exports: what fine-tuning changed is at the root, and `pretrained_cfg` is the old model's."""
    config = {"architecture": model.pretrained_cfg["architecture"], "num_classes": model.num_classes}
    if isinstance(getattr(model, "global_pool", None), str):
        config["global_pool"] = model.global_pool
    config["label_names"] = [f"class {i}" for i in range(model.num_classes)]
    config["pretrained_cfg"] = timm.get_pretrained_cfg(config["architecture"]).to_dict(remove_source=True) | stated
    (folder / "config.json").write_text(json.dumps(config))
    safetensors.torch.save_file(model.state_dict(), folder / "model.safetensors")
    return load_backbone(f"timm:{folder}")


def save_clip(folder, vision=(), text=(), preprocess=(), **rest):
    config = {"embed_dim": 32, "vision_cfg": VISION | dict(vision), "text_cfg": TEXT | dict(text), **rest}
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config, "preprocess_cfg": dict(preprocess)}))
    model, _, transform = open_clip.create_model_and_transforms(f"local-dir:{folder}", load_weights=False)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_(std=0.2)  # some are never initialized
    safetensors.torch.save_file(model.state_dict(), folder / "open_clip_model.safetensors")
    return load_backbone(f"open_clip:{folder}"), model.eval(), transform


def save_tokenizer(folder, **special):
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordPiece({w: i for i, w in enumerate(WORDS)}, unk_token="[UNK]")
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    edit(folder / "tokenizer.json", post_processor={"type": "BertProcessing", "sep": ["[SEP]", 3], "cls": ["[CLS]", 2]})
    (folder / "tokenizer_config.json").write_text(json.dumps(special))


def assert_same_frames(backbone, transform):
    mean, std = torch.tensor(backbone.preprocessing.mean), torch.tensor(backbone.preprocessing.std)
    for picture in PICTURES:
        expected = (transform(picture).permute(1, 2, 0) * std + mean) * 255
        torch.testing.assert_close(backbone.preprocess(picture).float(), expected, atol=2.1, rtol=0)


@torch.no_grad()
def assert_same_features(backbone, network, transform):
    expected = network(torch.stack([transform(picture) for picture in PICTURES]))
    for precision, tolerance in ("fp32", 2e-3), ("bf16", 5e-2), ("int16", 2e-3):
        runtime = Runtime.choose("cpu", precision)
        module = backbone.accelerate(backbone.module().eval().requires_grad_(False), runtime)
        with runtime.autocast():
            features = module(torch.stack([backbone.preprocess(picture) for picture in PICTURES]))
        assert (features - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize("size", [(3, 48, 48), (3, 64, 33)])
@pytest.mark.parametrize("crop_pct", [0.875, 1.0, 1.15])
@pytest.mark.parametrize("crop_mode", ["center", "squash", "border"])
def test_timm_frames(tmp_path, crop_mode, crop_pct, size):
    stated = {"crop_mode": crop_mode, "crop_pct": crop_pct, "input_size": size, "mean": (0.2, 0.5, 0.7)}
    model = timm.create_model("test_resnet")
    transform = timm.data.create_transform(**timm.data.resolve_data_config(stated, model=model))
    assert_same_frames(save_timm(tmp_path, model, **stated), transform)


@pytest.mark.parametrize("size", [32, [32, 32], [48, 32]])
@pytest.mark.parametrize("mode", ["shortest", "squash", "longest"])
def test_open_clip_frames_and_sizes(tmp_path, mode, size):
    stated = {"resize_mode": mode, "interpolation": "bilinear" if size == 32 else "random"}
    backbone, model, transform = save_clip(tmp_path, {"image_size": size}, preprocess=stated)
    assert_same_frames(backbone, transform)
    assert_same_features(backbone, model.encode_image, transform)


@pytest.mark.parametrize(
    ("name", "arguments", "later"),
    [
        ("test_resnet", {"num_classes": 3}, None),
        ("test_resnet", {"num_classes": 0}, None),
        ("test_efficientnet", {"num_classes": 3}, None),
        ("test_convnext", {"num_classes": 3}, None),
        ("test_vit", {"num_classes": 3}, None),
        ("test_vit", {"num_classes": 3, "global_pool": "avg"}, None),
        ("test_vit", {"global_pool": "map"}, None),
        ("test_vit", {}, (3, "max")),
    ],
)
def test_fine_tuned_timm_exports(tmp_path, name, arguments, later):
    model = timm.create_model(name, **arguments).eval()
    if later:
        model.reset_classifier(*later)
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    backbone = save_timm(tmp_path, model)
    assert_same_features(backbone, lambda x: model.forward_head(model.forward_features(x), pre_logits=True), transform)


def test_fingerprints_are_those_that_stored_concepts_hold(tmp_path):
    model = timm.create_model("test_resnet")
    keys = set()
    for crop_pct in 1.0, 1.15:
        backbone = save_timm(tmp_path, model, crop_mode="border", crop_pct=crop_pct)
        assert backbone.fingerprint().split(" ", 1)[1] == (
            '["test_resnet", {}] Preprocessing(size=160, mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5), '
            "interpolation='bilinear', framing='longest', crop_share=1.0)"
        )
        keys.add(backbone.store_key())
    assert len(keys) == 2


def test_coca(tmp_path):
    vision = {"attentional_pool": True, "attn_pooler_heads": 2, "attn_pooler_queries": 4, "output_tokens": True}
    text = {"embed_cls": True, "output_tokens": True}
    backbone, model, transform = save_clip(tmp_path, vision, text, multimodal_cfg=TEXT, custom_text=True)
    assert_same_features(backbone, lambda x: model.encode_image(x, normalize=False), transform)
    texts = ["a dog", "a very long sentence " * 9]
    expected = model.encode_text(open_clip.get_tokenizer(f"local-dir:{tmp_path}")(texts), normalize=False)
    torch.testing.assert_close(backbone.encode_text(texts, CPU), expected)


@pytest.mark.parametrize(
    ("text", "special", "tokens"),
    [
        ({}, {}, [[2, 4, 5, 3, 0, 0, 0, 0], [2, 4, 4, 4, 4, 4, 4, 3]]),
        ({"tokenizer_kwargs": {"strip_sep_token": True}}, {}, [[2, 4, 5, 0, 0, 0, 0, 0], [2, 4, 4, 4, 4, 4, 4, 0]]),
        ({}, {"pad_token": {"content": "</s>"}}, [[2, 4, 5, 3, 6, 6, 6, 6], [2, 4, 4, 4, 4, 4, 4, 3]]),
        (
            {"tokenizer_mode": "clips"},
            {"bos_token": "[UNK]", "eos_token": "</s>", "cls_token": "[CLS]"},
            [[1, 4, 5, 6, 0, 0, 0, 2], [1, 4, 4, 4, 4, 4, 6, 2]],
        ),
    ],
)
def test_hub_tokenizers(tmp_path, text, special, tokens):
    save_tokenizer(tmp_path, **special)
    text = text | {"hf_tokenizer_name": "some/words", "pool_type": "last", "no_causal_mask": True}
    backbone, model, _ = save_clip(tmp_path, text=text)
    torch.testing.assert_close(backbone.encode_text(["a dog", "a " * 20], CPU), model.encode_text(torch.tensor(tokens)))


def test_a_missing_package_is_named(tmp_path, monkeypatch):
    save_clip(tmp_path)
    monkeypatch.setattr(sys.modules["open_clip.hf_model"], "transformers", None)
    text = {"hf_model_name": "some/words", "hf_tokenizer_name": "some/words"}
    edit(tmp_path / "open_clip_config.json", model_cfg={"embed_dim": 32, "vision_cfg": VISION, "text_cfg": text})
    with pytest.raises(CtxError, match=r"^The model in \S+ needs the package transformers\. Install it\.$"):
        load_backbone(f"open_clip:{tmp_path}").module()


@pytest.mark.parametrize("holder", ["some/clip", "some/words"])
def test_words_need_no_network_after_the_first_images(tmp_path, monkeypatch, holder):
    for repository in "some/clip", "some/words":
        (tmp_path / "remote" / repository).mkdir(parents=True)
    _, model, _ = save_clip(tmp_path / "remote/some/clip", text={"hf_tokenizer_name": "some/words"})
    save_tokenizer(tmp_path / "remote" / holder)

    def download(repository, filename):
        cached = tmp_path / "hub" / f"models--{repository.replace('/', '--')}"
        for folder in "refs", f"snapshots/{'0' * 40}":
            (cached / folder).mkdir(parents=True, exist_ok=True)
        (cached / "refs/main").write_text("0" * 40)
        return shutil.copy(tmp_path / "remote" / repository / filename, cached / "snapshots" / ("0" * 40))

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    load_backbone("open_clip:some/clip").module()
    shutil.rmtree(tmp_path / "remote")
    features = load_backbone("open_clip:some/clip").encode_text(["a dog"], CPU)
    torch.testing.assert_close(features, model.encode_text(torch.tensor([[2, 4, 5, 3, 0, 0, 0, 0]])))
