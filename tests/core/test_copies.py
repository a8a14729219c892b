import io
import itertools
import random

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

import ctx_core
from ctx_core.features.copies.grouping import originals


def scene(seed):
    """A picture with detail at several scales, as a photo has."""
    rng = np.random.default_rng(seed)
    layers = [Image.fromarray(rng.integers(0, 256, (n, n, 3), np.uint8)).resize((120, 96)) for n in (3, 7, 16)]
    return Image.fromarray(np.mean(layers, 0).astype(np.uint8))


def resaved(image):
    image.save(file := io.BytesIO(), "JPEG", quality=40)
    return Image.open(file)


EDITS = {
    "mirrored": ImageOps.mirror,
    "turned": lambda image: image.rotate(90, expand=True),
    "tilted": lambda image: image.rotate(12, Image.Resampling.BILINEAR),
    "cropped": lambda image: image.crop((20, 5, 116, 82)),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.3),
    "resaved": resaved,
    "shrunk": lambda image: image.reduce(2),
}


def write(root, pictures):
    for name, picture in pictures.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(root / name)
    return root


def copied(root, count, edits, classes="ab"):
    """Unrelated scenes dealt to the classes blindly, each with its copies."""
    edits = {"original": Image.Image.copy} | {name: EDITS[name] for name in edits}
    pictures = {
        f"{classes[n % len(classes)]}/{n}-{name}.png": edit(scene(n))
        for n in range(count)
        for name, edit in edits.items()
    }
    return write(root, pictures)


def n_distinct(data):
    return len(set(originals(ctx_core.embed(data, "pixels"))))


@pytest.mark.parametrize("edit", EDITS)
def test_each_copy_joins_its_original_and_no_other(tmp_path, edit):
    copied(tmp_path, 16, [edit])
    concept = ctx_core.learn(tmp_path / "a", tmp_path / "b", backbone="pixels")
    scenes = [{path.rpartition("/")[2].partition("-")[0] for path in group} for group in concept.review.duplicates]
    assert list(map(len, scenes)) == [1] * 16 and not concept.reliable


def test_one_burst_a_side_is_untested(tmp_path):
    shots = {
        f"{side}/{n}.jpg": scene(ord(side)).crop((n % 3, n // 3, 110 + n % 3, 90 + n // 3))
        for side in "ab"
        for n in range(8)
    }
    write(tmp_path, shots)
    assert ctx_core.learn(tmp_path / "a", tmp_path / "b", backbone="pixels").held_out_accuracy is None


def test_copies_lift_no_evaluation(tmp_path):
    data = copied(tmp_path / "data", 60, ["resaved", "brightened", "shrunk"])
    embedded = ctx_core.embed(data, "pixels", out=tmp_path / "f.safetensors")
    data.rename(tmp_path / "moved")
    figures = [
        ctx_core.evaluate(each, ["svm"], backbone="pixels", protocol=ctx_core.Protocol([(20, 20)])).accuracy("svm")
        for each in (tmp_path / "moved", tmp_path / "f.safetensors")
    ]
    assert figures[0] == figures[1] and figures[0].value < 60 and len(set(embedded.originals)) == 60


def test_a_run_has_used_the_copies_of_what_it_trained_on(tmp_path):
    data = copied(tmp_path / "data", 50, ["resaved"])
    ctx_core.train("svm_mimic", data, backbone="pixels", steps=2, episodes=10, out=tmp_path / "run")
    used, embedded = ctx_core.Run.open(tmp_path / "run").used(), ctx_core.embed(data, "pixels")
    is_used = [digest in used for digest in embedded.digests]
    assert is_used[::2] == is_used[1::2] and sum(is_used) == 2 * (50 - 14)


def test_zero_shot_keeps_copies_on_one_side(tmp_path):
    data = copied(tmp_path / "data", 50, ["resaved"], classes="abcde")
    (tmp_path / "unseen.txt").write_text("e")
    (tmp_path / "traits.csv").write_text("class,x,y\na,1,0\nb,0,1\nc,1,1\nd,0,0\ne,1,0")
    files = {"unseen": tmp_path / "unseen.txt", "attributes": tmp_path / "traits.csv", "attribute_vectors": True}
    ctx_core.train("eszsl", data, backbone="pixels", out=tmp_path / "run", **files)
    used = ctx_core.Run.open(tmp_path / "run").used()
    is_used = [digest in used for digest in ctx_core.embed(data, "pixels").digests]
    assert is_used[::2] == is_used[1::2] and sum(is_used) == 64


def test_a_test_image_that_copies_a_training_image_is_left_out(tmp_path, caplog):
    pictures = {f"{'train' if n < 20 else 'test'}/{'ab'[n % 2]}/{n}.png": scene(n) for n in range(40)}
    write(tmp_path, pictures | {f"test/{'ab'[n % 2]}/copy{n}.png": resaved(scene(n)) for n in range(6)})
    with caplog.at_level("INFO"):
        ctx_core.evaluate(tmp_path, ["svm"], backbone="pixels")
    assert "only on the 20 images of the test split" in caplog.text


def test_a_fixed_camera_takes_distinct_pictures(tmp_path):
    rng, pictures = random.Random(0), {}
    for n in range(24):
        pictures[f"{'ab'[n % 2]}/{n}.png"] = picture = scene(0)
        ImageDraw.Draw(picture).circle((rng.randint(10, 110), rng.randint(10, 86)), 6, ("white", "black")[n % 2])
    assert n_distinct(write(tmp_path, pictures)) == 24


def test_like_drawings_are_distinct(photos):
    assert n_distinct(photos) == 144


def test_a_figure_at_another_place_or_size_is_another_drawing(tmp_path):
    pictures = {}
    for x, size in itertools.product((35, 45, 55), (14, 18, 22, 26)):
        pictures[f"{'ab'[x == 55]}/{x}-{size}.png"] = picture = Image.new("RGB", (96, 96), "white")
        ImageDraw.Draw(picture).line([(x - size, 48 - size), (x - size, 48 + size), (x, 48 + size)], "black", 4)
    assert n_distinct(write(tmp_path, pictures | {"a/mirrored.png": ImageOps.mirror(pictures["a/35-18.png"])})) == 12


def test_rows_without_pictures_are_copies_only_in_tight_clumps(tmp_path):
    rows = torch.randn(40, 64, generator=torch.Generator().manual_seed(0))
    features = torch.cat([rows, rows[:10] + 0.05 * rows[10:20]])
    np.savez(tmp_path / "f.npz", features=features, labels=np.arange(50) % 2)
    found = originals(ctx_core.read_dataset(tmp_path / "f.npz"))
    assert found[40:] == found[:10] and len(set(found)) == 40


@pytest.mark.parametrize("name", ["steel", "coffee", "aerial"])
def test_real_look_alikes_stay_apart(shared_data, name):
    embedded = ctx_core.embed(shared_data / name, "pixels")
    assert len(set(originals(embedded))) >= 0.98 * len(set(embedded.digests))
