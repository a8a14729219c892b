"""Split folders, the places where Bongard-HOI is kept, and benchmarks that look like class folders."""

import json
import logging
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from PIL import Image

import ctx_core
from ctx_bongard.trainers.settings import EncoderSettings
from ctx_bongard.trainers.sources.files import FileSource
from ctx_core import Classes, CtxError, Protocol, ReadOptions, Runtime, load_backbone, read_dataset
from ctx_core.datasets.feature_files import write_feature_file

QUICK = {"backbone": "pixels", "steps": 2, "episodes": 20, "batch_size": 2}


def paint(root, *files):
    for file in files:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8)).save(root / file)


def export(photos, root, **counts):
    for folder in photos.iterdir():
        files = iter(sorted(folder.iterdir()))
        for split, count in counts.items():
            (root / split / folder.name).mkdir(parents=True)
            for _ in range(count):
                shutil.copy(next(files), root / split / folder.name)
    return root


def splits_shown(data, root, **arguments):
    """The folders that the supports and the queries of an evaluation came from."""
    embedded, shown = ctx_core.embed(root, "pixels"), (set(), set())
    folder = {
        row.numpy().tobytes(): Path(image.path).parts[-3]
        for image, row in list(zip(embedded.images, embedded.features, strict=True))[::-1]
    }

    def spy(support, labels, query):
        for names, features in zip(shown, (support, query), strict=True):
            names.update(folder[row.cpu().numpy().tobytes()] for row in features.flatten(0, 1))
        return query.sum(2)

    ctx_core.evaluate(data, [spy], ["none"], backbone="pixels", protocol=Protocol(episodes=120), **arguments)
    return shown


@pytest.mark.parametrize(
    ("folders", "names", "roles"),
    [
        ("train/a train/b valid/a valid/b test/a test/b", "a b", {"train": 2, "val": 2, "test": 2}),
        ("Train/a Train/b TEST/A TEST/b", "a b", {"train": 2, "test": 2}),
        ("train/a train/b validation/a validation/b test", "a b", {"train": 2, "test": 2}),
        ("val/a val/b test/b test/c", "a b c", {"train": 2, "test": 2}),
        ("wrap/train/a wrap/train/b wrap/val/a", "a b", {"train": 2, "test": 1}),
        ("train/train/a train/train/b test/test/a test/test/b", "a b", {"train": 2, "test": 2}),
        ("train/train train/bus test/train test/bus extra", "bus train", {"train": 2, "test": 2}),
        ("train/a train/b", "a b", {}),
        ("train/a train/b test", "a b", {}),
        ("train/a train/b test/unknown", "a b", {}),
        ("train bus test", "bus test train", {}),
        ("train/steam train/diesel bus/red", "bus train", {}),
    ],
)
def test_splits_and_classes_are_told_apart(tmp_path, caplog, folders, names, roles):
    paint(tmp_path, *(f"{folder}/0.png" for folder in folders.split()))
    with caplog.at_level(logging.INFO, "ctx_core"):
        layout = read_dataset(tmp_path).layout
    assert (layout.names, Counter(layout.splits)) == (names.split(), roles)
    assert ", ".join(layout.names) in caplog.text


def test_splits_without_classes_are_refused(tmp_path):
    paint(tmp_path, "train/0.png", "test/0.png")
    with pytest.raises(CtxError, match="splits but no classes"):
        read_dataset(tmp_path)


def test_eval_keeps_to_the_test_split_and_avoids_copies(photos, tmp_path):
    root = export(photos, tmp_path / "export", train=8, val=7, test=9)
    shutil.copy(root / "train" / "dots" / "00.png", root / "test" / "dots")
    ctx_core.embed(root, "pixels", out=tmp_path / "f.safetensors")
    assert splits_shown(root, root) == splits_shown(tmp_path / "f.safetensors", root) == ({"test"}, {"test"})


def test_a_small_test_split_gives_only_the_queries(photos, tmp_path):
    root = export(photos, tmp_path / "export", train=22, test=2)
    assert splits_shown(root, root) == ({"train"}, {"test"})


@pytest.mark.parametrize("counts", [{"train": 8, "val": 7, "test": 9}, {"train": 21, "test": 3}])
def test_training_keeps_to_its_splits(photos, tmp_path, counts):
    root = export(photos, tmp_path / "export", **counts)
    report = ctx_core.train("svm_mimic", root, out=tmp_path / "run", **QUICK)
    data = ctx_core.embed(root, "pixels")
    allowed = {digest for digest, image in zip(data.digests, data.images, strict=True) if "/test/" not in image.path}
    assert ctx_core.Run.open(tmp_path / "run").used() == allowed
    live = FileSource(read_dataset(root), load_backbone("pixels"), EncoderSettings(), Runtime.choose("cpu"))
    assert live.used == allowed
    assert {row["split"] for row in report.summary["rows"]} == {"seen", "mean"}


def test_an_unreadable_image_moves_no_other_to_another_split(photos, tmp_path):
    root = export(photos, tmp_path / "export", train=2, test=2)
    (root / "train" / "circles" / "00.png").write_bytes(b"")
    data = ctx_core.embed(root, "pixels")
    assert len(data.images) == 23 and data.layout.splits == [Path(image.path).parts[-3] for image in data.images]


def test_a_feature_file_with_its_split_among_the_facts(photos, tmp_path):
    data = ctx_core.embed(photos, "pixels").take(range(4))
    facts = {"train_rows": [0, 3], "test_rows": [1]}
    write_feature_file(tmp_path / "f.safetensors", replace(data, layout=Classes(["a"], [0] * 4), facts=facts))
    read = read_dataset(tmp_path / "f.safetensors")
    assert read.layout.splits == ["train", "test", "", "train"] and torch.equal(read.features, data.features)


def hoi(root, annotations, images):
    records = [{"im_path": f"./{('hcvrd', 'vcoco')[n % 2]}/{n}.jpg"} for n in range(14)]
    paint(root / images, *(record["im_path"] for record in records))
    (root / annotations).mkdir(parents=True)
    for split in ("train", "test_seen_obj_seen_act"):
        (root / annotations / f"bongard_hoi_{split}.json").write_text(json.dumps([[records[:7], records[7:], "a++b"]]))


@pytest.mark.parametrize(
    ("annotations", "images"),
    [
        ("cache/bongard_hoi_release", "."),
        ("cache", "assets/data/hake/images"),
        ("cache/bongard_hoi_release", "assets/data/hake/images"),
        ("hake/cache", "hake"),
    ],
)
def test_hoi_is_read_from_any_folder_on_the_way(tmp_path, annotations, images):
    hoi(root := tmp_path / "wrapper" / "root", annotations, images)
    file = Path(annotations, "bongard_hoi_train.json")
    for place in ("..", file, *file.parents, images, *Path(images).parents):
        dataset = read_dataset((root / place).resolve())
        assert dataset.details["dataset"] == "hoi" and len(dataset.layout.splits) == 2
        assert all(Path(image.path).is_file() for image in dataset.images)


def test_the_authors_cleaned_files_are_found_and_a_users_folder_beside_them_is_not_hoi(tmp_path):
    hoi(tmp_path, "cache/bongard_hoi_release", ".")
    shutil.copytree(tmp_path / "cache" / "bongard_hoi_release", tmp_path / "cache" / "bongard_hoi_clean")
    paint(tmp_path, "images/a/0.png", "images/b/0.png")
    assert read_dataset(tmp_path).details["annotations"] == "clean"
    assert read_dataset(tmp_path / "images").layout.names == ["a", "b"]


def test_hois_images_alone_are_not_classes(tmp_path):
    paint(tmp_path, "hcvrd/0.png", "vcoco/0.png")
    with pytest.raises(CtxError, match="no Bongard-HOI annotations"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("place", [".", "logo/ff", "logo/ff/images"])
def test_no_folder_in_or_round_a_benchmark_passes_for_classes(tmp_path, place):
    paint(tmp_path, "other/0.png", *(f"logo/ff/images/ff_{n}/{side}/0.png" for n in "ab" for side in "01"))
    (tmp_path / "logo" / "ShapeBongard_V2_split.json").write_text('{"test_ff": ["ff_a", "ff_b"]}')
    with pytest.raises(CtxError, match="logo benchmark"):
        read_dataset(tmp_path / place)
    assert read_dataset(tmp_path / place, ReadOptions("folders")).details["dataset"] == "folders"
