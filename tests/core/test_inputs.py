"""`learn`, `predict`, `embed`, `evaluate` and `train` take the same things, and give the same results from them."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import Dataset, TensorDataset

import ctx_core
from ctx_backbones.pixels import Pixels
from ctx_core import CtxError
from ctx_core.classifiers import SVM


def as_tensor(paths):
    return torch.from_numpy(np.stack([Image.open(path) for path in paths])).permute(0, 3, 1, 2) / 255


class Lazy(Dataset):
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index % len(self.items)]  # never raises, so it must not be iterated blindly


FORMS = {
    "paths": list,
    "a generator of paths": iter,
    "PIL images": lambda paths: [Image.open(path) for path in paths],
    "arrays": lambda paths: [np.asarray(Image.open(path)) for path in paths],
    "one array": lambda paths: np.stack([Image.open(path) for path in paths]),
    "a float tensor": as_tensor,
    "a dataset": lambda paths: Lazy([Image.open(path) for path in paths]),
    "features": lambda paths: ctx_core.embed(paths, "pixels").features.numpy(),
}


@pytest.fixture(scope="module")
def files(photos):
    return {name: sorted((photos / name).iterdir()) for name in ("dots", "rings")}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_learns_and_predicts_alike(files, form):
    def probabilities(form):
        concept = ctx_core.learn(form(files["rings"][:4]), form(files["dots"][:4]), backbone="pixels")
        return [found.probability for found in ctx_core.predict(concept, form(files["rings"][-3:]))]

    assert probabilities(form) == pytest.approx(probabilities(list), abs=1e-3)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_is_embedded_evaluated_and_trained_on(files, form, tmp_path):
    paths, labels = files["dots"] + files["rings"], torch.arange(48) // 24
    embedded = ctx_core.embed((form(paths), labels), "pixels")
    torch.testing.assert_close(embedded.features, ctx_core.embed(paths, "pixels").features)
    assert (embedded.layout.names, embedded.layout.labels) == (["0", "1"], labels.tolist())
    assert ctx_core.evaluate((form(paths), labels), "svm", backbone="pixels").accuracy("svm").value > 95
    ctx_core.train("svm_mimic", (form(paths), labels), backbone="pixels", steps=1, episodes=4, out=tmp_path / "run")
    assert len(ctx_core.Run.open(tmp_path / "run").used()) == 48 - 14


def test_labels_name_the_classes(files):
    images, labels = as_tensor(files["dots"][:4] + files["rings"][:4]), torch.arange(8) // 4
    assert ctx_core.learn((images, labels), backbone="pixels").binary
    dataset = TensorDataset(images, labels)
    dataset.classes = ["dot", "ring"]
    for given in (dataset, (images, ["dot"] * 4 + ["ring"] * 4), {"dot": images[:4], "ring": images[4:]}):
        ranking = ctx_core.predict(ctx_core.learn(classes=given, backbone="pixels"), images[2:6])
        assert sorted((found.path, found.label) for found in ranking)[1:3] == [
            ("images#1", "dot"),
            ("images#2", "ring"),
        ]


@pytest.mark.parametrize("mode", ["L", "P", "RGBA", "CMYK", "1", "I;16"])
def test_a_pil_image_is_read_as_its_file_is(files, mode, tmp_path):
    picture = Image.open(files["rings"][0]).convert("L").convert(mode).crop((0, 0, 64, 40))
    (exif := Image.Exif())[274] = 6
    picture.save(path := tmp_path / ("a.jpg" if mode == "CMYK" else "a.png"), exif=exif)
    torch.testing.assert_close(*(ctx_core.embed([each], "pixels").features for each in (path, Image.open(path))))


def test_objects_serve_as_backbone_and_classifier(files, photos, tmp_path):
    class Mine(Pixels):
        def fingerprint(self):
            return "mine"

    concept = ctx_core.learn(files["rings"][:4], files["dots"][:4], backbone=Mine(), classifier=SVM())
    assert ctx_core.predict(concept, files["rings"], files["dots"]).n_matches == 24
    with pytest.raises(CtxError, match="Register it"):
        concept.save(tmp_path / "c.ctx")
    ctx_core.train("svm_mimic", photos, backbone=Mine(), steps=1, episodes=4, out=tmp_path / "run")
    assert ctx_core.evaluate(photos, tmp_path / "run").details["backbone"] == "Mine"


def test_a_concept_of_features_alone_is_saved(tmp_path):
    rows = torch.randn(30, 8, generator=torch.Generator().manual_seed(0))
    ctx_core.learn(rows[:10] + 3, rows[10:20] - 3, out=tmp_path / "c.ctx")
    assert ctx_core.predict(tmp_path / "c.ctx", rows[20:] + 3).n_matches == 10
    with pytest.raises(CtxError, match="reads 8 channels"):
        ctx_core.predict(tmp_path / "c.ctx", rows[:, :5])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (torch.randn(2, 3, 8, 8), "not normalized"),
        (np.zeros((2, 5, 8, 8)), r"shape \[8, 8, 5\]"),
        ((np.zeros((3, 8)), [0, 1]), "3 items and 2 labels"),
        ([np.zeros(8), np.zeros((8, 8))], "mixes images with features"),
        (np.full((2, 8), np.nan), "NaN"),
        (42, "holds a int"),
        ([], "No image"),
    ],
)
def test_bad_input_gets_one_message(data, message):
    with pytest.raises(CtxError, match=message):
        ctx_core.embed(data, "pixels")
