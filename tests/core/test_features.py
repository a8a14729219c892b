import os
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import torch
from PIL import Image

import ctx_core
from ctx_backbones.pixels import Pixels
from ctx_core import CtxError, ImageRef, Runtime
from ctx_core.features.cache import CachedBackbone
from ctx_core.images import Box, find_images

pytestmark = pytest.mark.usefixtures("empty_cache")


def encode(images, backbone=None, precision="fp32"):
    return CachedBackbone(backbone or Pixels(), Runtime.choose("cpu", precision)).encode(list(images))


class Unloadable(Pixels):
    def module(self):
        raise AssertionError("the encoder was loaded")


def test_features_are_the_networks_and_a_second_run_loads_no_encoder(photos):
    first, second = encode(find_images(photos)), encode(find_images(photos), Unloadable())
    expected = np.asarray(Image.open(first.images[77].path), float).reshape(16, 4, 16, 4, 3).mean((1, 3)) / 127.5 - 1
    np.testing.assert_allclose(first.features[77], expected.ravel(), atol=0.01)
    assert (first.encoded, second.encoded) == (144, 0) and torch.equal(first.features, second.features)


def test_copies_are_encoded_once(photos, tmp_path):
    result = encode(find_images(photos / "dots", shutil.copytree(photos / "dots", tmp_path / "copy")))
    assert (len(result.images), result.encoded) == (48, 24) and result.digests[:24] == result.digests[24:]


def test_the_key_covers_crop_view_weights_and_precision(photos):
    image = ImageRef(str(photos / "dots" / "00.png"))
    other_weights = type("Other", (Pixels,), {"fingerprint": lambda self: "other"})()
    assert encode([image, image._replace(box=Box(0, 0, 9, 9)), image._replace(view=1)]).encoded == 3
    assert [encode([image], *how).encoded for how in [(), (other_weights,), (None, "bf16")]] == [0, 1, 1]


def test_an_image_edited_in_place_is_encoded_again(tmp_path):
    path, means = tmp_path / "a.bmp", []
    for colour in ("black", "white"):  # the same size, inode and modification time
        Image.new("RGB", (8, 8), colour).save(path)
        os.utime(path, (1e9, 1e9))
        means.append(encode([ImageRef(str(path))]).features.mean().item())
    assert means == [-1, 1]


def test_bad_files_are_reported_and_the_rest_go_on(photos, tmp_path):
    (tmp_path / "empty.jpg").touch()
    os.mkfifo(tmp_path / "pipe.jpg")
    paths = [tmp_path / "empty.jpg", photos / "dots" / "00.png", tmp_path / "gone.jpg", tmp_path / "pipe.jpg"]
    result = encode(ImageRef(str(path)) for path in paths)
    assert result.positions == [1]
    assert [reason for _, reason in result.skipped] == ["empty file", "No such file or directory", "not a regular file"]


def test_an_interrupted_run_keeps_what_it_finished(photos):
    class Interrupted(Pixels):
        batch_size = 8

        def preprocess(self, image):
            if np.array_equal(image, Image.open(photos / "rings" / "00.png")):  # the 73rd
                raise KeyboardInterrupt
            return super().preprocess(image)

    threads = torch.get_num_threads()
    with pytest.raises(KeyboardInterrupt):
        encode(find_images(photos), Interrupted())
    assert encode(find_images(photos)).encoded == 72 and torch.get_num_threads() == threads


@pytest.mark.parametrize(
    ("network", "message"), [(torch.nn.Identity(), r"not \[N, D\]"), (lambda x: x.flatten(1) / 0, "NaN or infinite")]
)
def test_the_core_checks_a_backbones_output(photos, network, message):
    with pytest.raises(CtxError, match=message):
        encode(find_images(photos), type("Bad", (Pixels,), {"accelerate": lambda *_: network})())


def test_the_core_puts_encoders_in_eval_mode(photos):
    dropping = type(
        "Dropping", (Pixels,), {"module": lambda _: torch.nn.Sequential(Pixels().module(), torch.nn.Dropout())}
    )
    assert encode(find_images(photos / "dots"), dropping()).features.abs().max() <= 1


def test_untrained_weights_give_no_features(photos):
    with pytest.raises(CtxError, match="no trained weights"):
        ctx_core.embed(photos, "resnet12")


def test_a_read_only_store_is_still_read(photos, monkeypatch, caplog):
    encode(find_images(photos / "dots"))
    connect = sqlite3.connect  # permissions would not stop root
    monkeypatch.setattr(sqlite3, "connect", lambda path, **_: connect(f"file:{path}?mode=ro", uri=True))
    result = encode(find_images(photos))
    assert (len(result.images), result.encoded) == (144, 120) and "not kept" in caplog.text


def test_work_goes_on_without_a_store(photos, empty_cache, caplog):
    empty_cache.write_text("a file where the folder should be")
    assert encode(find_images(photos)).encoded == 144 and "CTX_CACHE_DIR" in caplog.text


def test_a_corrupt_store_names_the_way_out(ctx, photos, empty_cache):
    ctx.json("embed", photos, "--backbone", "pixels")
    store = empty_cache / "features.sqlite"
    for damaged in (store.read_bytes()[:100_000], b"junk" * 1000):
        store.write_bytes(damaged)
        assert "ctx cache --clear" in ctx.error("embed", photos, "--backbone", "pixels")
    assert ctx.json("cache", "--clear")["backbones"] == []
    assert ctx.json("embed", photos, "--backbone", "pixels")["encoded"] == 144
    assert ctx.json("cache")["backbones"][0]["features"] == 144


def test_features_of_an_older_decoder_leave_the_store(photos, empty_cache):
    ctx_core.embed(photos / "dots", "pixels")
    with closing(sqlite3.connect(empty_cache / "features.sqlite")) as database:
        database.execute("PRAGMA user_version = 0")
    assert [ctx_core.embed(photos / "dots", "pixels").encoded for _ in range(2)] == [24, 0]
