import shutil

from ctx_core import Runtime, read_dataset
from ctx_logic.zeroshot.data import load_data
from ctx_logic.zeroshot.settings import ZeroShotSettings
from ctx_logic.zeroshot.splits import split_as_declared


def test_unseen_classes_and_copies_stay_on_their_side():
    rows = [
        (b"a", 0, "train"),
        (b"b", 0, "val"),
        (b"a", 0, "test"),
        (b"c", 1, "train"),
        (b"d", 1, "test"),
        (b"e", 2, "train"),
        (b"f", 0, "test"),
    ]
    assert split_as_declared(*map(list, zip(*rows, strict=True)), {1, 2}) == ([0, 1], [6, 4, 5])


def test_split_folders_are_honoured(photos, tmp_path):
    for image in photos.glob("*/0*.png"):
        folder = tmp_path / "data" / ("train" if int(image.stem) < 6 else "test") / image.parent.name
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(image, folder)
    (tmp_path / "data" / "train" / "circles" / "00.png").write_bytes(b"")
    (unseen := tmp_path / "unseen.txt").write_text("dots\nrings\n")
    names = sorted(folder.name for folder in photos.iterdir())
    (vectors := tmp_path / "vectors.txt").write_text("".join(f"{name} 1 {n} {n * n}\n" for n, name in enumerate(names)))
    settings = ZeroShotSettings(unseen=unseen, vectors=vectors)
    data = load_data(read_dataset(tmp_path / "data"), "pixels", settings, Runtime.choose("cpu"))
    assert (len(data.used), len(data.test)) == (4 * 6 - 1, 6 * 4)
