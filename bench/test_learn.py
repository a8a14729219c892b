"""`learn` from real photos whose features are stored. The first run encodes them."""

from pathlib import Path

import pytest
from search_sets import DATA, SETS
from sklearn.model_selection import cross_val_predict
from sklearn.svm import SVC

import ctx_core
from ctx_core.images import find_images


@pytest.mark.skipif(not DATA.is_dir(), reason="set CTX_TEST_DATA")
@pytest.mark.parametrize("count", [50, 5000])
def test_learn(compare, count):
    """Classes early in the alphabet against the rest. Both fit on all, and on three or more folds."""
    images = [image.path for name in SETS for image in find_images(DATA / name)][:5000][:: 5000 // count]
    truth = [Path(name).parent.name < "f" for name in images]
    pos, neg = ([name for name, yes in zip(images, truth, strict=True) if yes == side] for side in (True, False))
    features = ctx_core.embed(pos + neg).features.numpy()
    sides = [1] * len(pos) + [0] * len(neg)
    peer = {
        "scikit-learn's SVC on ready features": lambda: (
            cross_val_predict(SVC(), features, sides, cv=3),
            SVC().fit(features, sides),
        )
    }
    compare(lambda: ctx_core.learn(pos, neg), peer, items=count)
