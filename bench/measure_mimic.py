"""Where SVM-Mimic's gain comes from: python bench/measure_mimic.py BACKBONE CLASS_FOLDERS...

With `trust=0` the Transformer has no say, which leaves the whitened, soft-margin SVM that the mimic is anchored to.
"""

import sys
import tempfile
from pathlib import Path

import ctx_core
from ctx_core.classifiers import SVM, normalized
from ctx_core.evaluation import accuracy, score_episodes
from ctx_core.evaluation.test_set import TestSet

backbone, *paths = sys.argv[1:]
for path in paths:
    data, classifiers = ctx_core.embed(path, backbone), {"standardized svm": normalized(SVM(), "support")}
    with tempfile.TemporaryDirectory() as folder:
        for name, settings in {"whitened svm": {"trust": 0, "steps": 1}, "mimic": {}}.items():
            ctx_core.train(
                "svm_mimic", path, backbone=backbone, out=(out := Path(folder, name)), episodes=1, **settings
            )
            classifiers[name] = ctx_core.load_run(out).classifier
        tests = TestSet(data, ctx_core.Protocol(), ctx_core.Run.open(out).used(), needs_training=False)
    for split in tests.splits:
        episodes = tests.episodes(split, None, 0)
        scores = {name: score_episodes(each, data.features, episodes) for name, each in classifiers.items()}
        right = {name: ((each > 0) == (episodes.query_labels == 1)).double().mean(1) for name, each in scores.items()}
        gain = 100 * (right["mimic"] - right["whitened svm"])
        print(
            f"{path} {split}",
            *("{} {:.1f} ± {:.1f}".format(name, *accuracy(each, episodes)) for name, each in scores.items()),
            f"the Transformer's gain {gain.mean():+.1f} ± {1.96 * gain.std() / len(gain) ** 0.5:.1f}",
            sep=" | ",
            flush=True,
        )
