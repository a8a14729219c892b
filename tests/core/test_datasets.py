import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import ctx_core
from ctx_core import CtxError, ReadOptions, read_dataset, testing
from ctx_core.images import load_image
from ctx_core.registry import plugins


def paint(path, size=(8, 8)):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(list(str(path).encode())).integers(0, 256, (*size[::-1], 3), dtype=np.uint8)
    Image.fromarray(noise).save(path)


def classic(root):
    for problem in ("p001", "p002"):
        for number in range(12):
            paint(root / problem / f"{number}.png")
    (root / ".git").mkdir()
    (root / "README.md").touch()
    return "p001/5.png", "p001/11.png"


def sheets(root):
    paint(root / "p001.gif", (516, 330))
    return "p001.gif", "p001.gif"


def rwr(root):
    for side in ("left", "right"):
        paint(root / "dataset" / "3" / f"{side}.png")
        for number in range(7):
            paint(root / "dataset" / "3" / side / f"{number}.jpeg")
    return "dataset/3/left/6.jpeg", "dataset/3/right/6.jpeg"


def logo(root):
    for label in "01":
        for number in range(7):
            paint(root / "ShapeBongard_V2" / "ff" / "png" / "ff_a_0" / label / f"{number}.png")
    (root / "ShapeBongard_V2" / "ShapeBongard_V2_split.json").write_text('{"test_ff": ["ff_a_0"]}')
    return "ff_a_0/1/6.png", "ff_a_0/0/6.png"


def openworld(root):
    names = [f"images/1/{number}__https:?w=1.jpg" for number in range(14)]
    for name in names:
        paint(root / name)
    (root / "bongard_ow_test.json").write_text(json.dumps([{"uid": "1", "concept": "c", "imageFiles": names}]))
    return names[6], names[13]


def hoi(root):
    records = [{"im_path": f"./pic/image/val/{number}.jpg", "crop_bbox": [1, 1, 5, 9]} for number in range(14)]
    records[13]["im_path"] = "openimages/13.jpg"
    for name in [*(f"pic/image/train/{number}.jpg" for number in range(13)), "openimages/13.jpg"]:
        paint(root / "hake" / name, (10, 10))
    for folder, extra, copies in [("release", [], 1), ("clean", [7], 2)]:
        (root / f"bongard_hoi_{folder}").mkdir()
        for split in ("train", "test_seen_obj_seen_act"):
            problems = [[records[:7], records[7:], *extra, "eat++pie"]] * copies
            (root / f"bongard_hoi_{folder}" / f"bongard_hoi_{split}.json").write_text(json.dumps(problems))
    return "pic/image/train/6.jpg", "openimages/13.jpg"


LAYOUTS = {"classic": classic, "classic-sheets": sheets, "rwr": rwr, "logo": logo, "openworld": openworld, "hoi": hoi}


@pytest.mark.parametrize("name", LAYOUTS)
def test_benchmarks_are_recognised_and_read(name, tmp_path, tmp_path_factory):
    last_images = LAYOUTS[name](tmp_path)
    testing.check_reader(plugins().create("dataset", name), tmp_path, tmp_path_factory.mktemp("empty"))
    dataset = ctx_core.embed(tmp_path, "pixels")
    _, *sides = next(iter(dataset.layout.with_role("test").values()))[0]
    assert dataset.details["dataset"] == name and not dataset.skipped
    assert all(dataset.images[side[-1]].path.endswith(end) for side, end in zip(sides, last_images, strict=True))


def test_hoi_options(tmp_path):
    hoi(tmp_path)
    for annotations, counts in [("auto", [2, 1]), ("clean", [2, 1]), ("full", [1, 1])]:
        splits = read_dataset(tmp_path / "hake", ReadOptions(annotations=annotations)).layout.splits
        assert [len(splits["train"]), len(splits["test_seen_obj_seen_act"])] == counts
    cropped = read_dataset(tmp_path, ReadOptions(crop=True))
    assert [load_image(cropped.images[i]).size for i in (0, 13)] == [(4, 8), (7, 9)] and cropped.details["crop"]


def test_a_benchmark_says_how_many_problems_it_lost(tmp_path, caplog):
    classic(tmp_path)
    (tmp_path / "p002" / "3.png").unlink()
    evaluation = ctx_core.evaluate(tmp_path, ["svm"], backbone="pixels")
    assert evaluation.rows[-1].episodes == 36 and evaluation.details["lost_problems"] == 1
    assert "1 of 2 problems" in caplog.text and evaluation.skipped[0].path.endswith("3.png")


def test_class_folders(photos, tmp_path):
    root = shutil.copytree(photos, tmp_path / "photos")
    testing.check_reader(plugins().create("dataset", "folders"), root, (tmp_path / "photos" / "notes").resolve())
    (root / "notes").mkdir()
    paint(root / "stray.png")
    paint(root / "dots" / "deeper" / "00.png")
    dataset = read_dataset(root)
    assert dataset.layout.labels.count(dataset.layout.names.index("dots")) == 25
    assert [reason for _, reason in dataset.skipped] == ["not in a class folder", "holds no images"]


@pytest.mark.parametrize("layout", ["folders", "classic"])
def test_a_feature_file_serves_as_its_images_do(layout, photos, tmp_path):
    data = photos if layout == "folders" else classic(tmp_path) and tmp_path
    ctx_core.embed(data, "pixels", out=tmp_path / "f.safetensors")
    rows = [ctx_core.evaluate(each, ["svm"], backbone="pixels").rows for each in (data, tmp_path / "f.safetensors")]
    assert rows[0] == rows[1]


def test_embedding_replaces_no_other_kind_of_file(photos, tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"precious")
    with pytest.raises(CtxError):
        ctx_core.embed(photos, "pixels", out=tmp_path / "model.safetensors")
    assert (tmp_path / "model.safetensors").read_bytes() == b"precious"


@pytest.mark.parametrize("labels", [[3, 1, 3], ["b", "a", "b"], [[3], [1], [3]], [True, False, True]])
def test_the_users_npz(tmp_path, labels):
    np.savez(tmp_path / "f.npz", features=np.eye(3, dtype=">f8"), labels=labels)
    dataset = read_dataset(tmp_path / "f.npz")
    assert dataset.layout.labels == [1, 0, 1] and torch.equal(dataset.features, torch.eye(3))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"features": [[1.0], [np.nan]], "labels": [0, 1]}, "NaN or infinite features in 1 rows, first in row 1"),
        ({"features": [[1.0], [2.0]], "labels": [0, 1, 1]}, "2 rows of features"),
        ({"X": [[1.0]], "labels": [0]}, "no array named features"),
        ({"features": [1.0, 2.0], "labels": [0, 1]}, "not .images, channels."),
        ({"features": [[1.0], [2.0]], "labels": np.array([{}, {}])}, "allow_pickle"),
    ],
)
def test_a_bad_npz(tmp_path, arrays, message):
    np.savez(tmp_path / "f.npz", **arrays)
    with pytest.raises(CtxError, match=message):
        read_dataset(tmp_path / "f.npz")


@pytest.mark.parametrize(("name", "problems"), [("classic", 231), ("logo", 30), ("hoi", 9), ("rwr", 20)])
def test_real_benchmarks(shared_data, name, problems):
    dataset = read_dataset(shared_data / name)
    assert (dataset.details["dataset"], sum(map(len, dataset.layout.splits.values()))) == (name, problems)


def test_real_sheets_are_cut_as_the_folders_are(shared_data):
    cut, published = (read_dataset(shared_data / name).images[:36] for name in ("classic-sheets", "classic"))
    assert all(np.array_equal(load_image(a), load_image(b)) for a, b in zip(cut, published, strict=True))
