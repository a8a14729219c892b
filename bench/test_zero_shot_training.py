"""A whole run at AwA2's size, from the features to the saved model: validation, training and the report."""

import numpy as np
import pytest
import scipy.io

import ctx_core

IMAGES, CHANNELS, CLASSES, UNSEEN, ATTRIBUTES = 37_322, 2048, 50, 10, 85


@pytest.fixture(scope="module")
def xlsa17(tmp_path_factory):
    """Made-up features in xlsa17's layout. Each class's mean follows its attributes."""
    folder, rng = tmp_path_factory.mktemp("xlsa17"), np.random.default_rng(0)
    attributes = rng.random((CLASSES, 12)) @ rng.random((12, ATTRIBUTES))
    means = (attributes - attributes.mean(0)) @ rng.standard_normal((ATTRIBUTES, CHANNELS)) / 20
    labels = rng.integers(CLASSES, size=IMAGES)
    features = rng.standard_normal((IMAGES, CHANNELS), np.float32) + means.astype(np.float32)[labels]
    scipy.io.savemat(folder / "res101.mat", {"features": features.clip(0).T, "labels": labels[:, None] + 1})
    rows, unseen, tested = np.arange(IMAGES)[:, None] + 1, labels < UNSEEN, rng.random(IMAGES) < 0.2
    splits = {"trainval": ~unseen & ~tested, "test_seen": ~unseen & tested, "test_unseen": unseen}
    names = np.array([[f"class{n}"] for n in range(CLASSES)], object)
    stored = {f"{name}_loc": rows[mask] for name, mask in splits.items()}
    scipy.io.savemat(folder / "att_splits.mat", stored | {"att": attributes.T, "allclasses_names": names})
    (folder / "groups.csv").write_text("".join(f"class{n},group{n % UNSEEN}\n" for n in range(CLASSES)))
    return folder


@pytest.mark.parametrize("transductive", [False, True], ids=["inductive", "transductive"])
def test_zero_shot_training(compare, xlsa17, tmp_path, transductive):
    settings = {"hierarchy": xlsa17 / "groups.csv", "attribute_vectors": True, "transductive": transductive}

    def train():
        return ctx_core.train("csnl", xlsa17, out=tmp_path / "run", device="cpu", **settings)

    assert compare(train, items=IMAGES, slow=True).summary["zsl"] > 2 * 100 / UNSEEN
