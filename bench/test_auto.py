from functools import partial

import numpy as np
import pytest
import torch
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from torch.nn import functional as F

import ctx_ops
from ctx_core.classifiers.auto import Auto
from ctx_core.classifiers.auto.vocabulary import vocabulary
from ctx_core.classifiers.auto.words import Words, WordSpace
from ctx_core.episodes import ClassSampler
from ctx_core.evaluation.scoring import score_episodes

EPISODES, WIDTH, PEER_EPISODES = 1000, 768, 50


def workload(with_words, device):
    torch.manual_seed(0)
    sampler = ClassSampler({str(c): list(range(100 * c, 100 * c + 100)) for c in range(10)})
    auto, names = Auto(), vocabulary().names
    space = WordSpace.of(F.normalize(torch.randn(len(names), WIDTH, device=device)), vocabulary().sections)
    words = Words(names, space.directions, torch.zeros(len(names), device=device), space)
    auto.words = lambda _: words if with_words else None
    return auto, torch.randn(1000, WIDTH, device=device), sampler.episodes(EPISODES, (6, 6), torch.Generator()), words


def bare_process(support, labels, query, directions=None):
    """The simpler recipe of the loops below, with no gate or calibration."""
    if directions is not None:
        readings = (support.to(directions) @ directions.T).float()
        centred = readings - readings.mean(1, keepdim=True)
        best = directions[(centred[:, :6].sum(1) * centred.square().sum(1).rsqrt()).argmax(1)][..., None].float()
        support, query = (torch.cat([x, x @ best], 2) for x in (support, query))
    mean = support.mean(1, keepdim=True)
    gain = ((support - mean).square().mean(1, keepdim=True) * WIDTH).rsqrt()
    support, query = (support - mean) * gain, (query - mean) * gain
    among, towards = ((-torch.cdist(x, support).square() / 2).exp() for x in (support, query))
    return (towards @ torch.linalg.solve(among + 0.4 * torch.eye(12), 2.0 * labels[..., None] - 1))[..., 0]


@pytest.mark.parametrize("with_words", [False, True], ids=["features", "words"])
def test_auto(compare, with_words):
    auto, features, episodes, words = workload(with_words, "cpu")
    directions, x, y = words.directions.numpy(), features.numpy(), episodes.labels[0].numpy()

    def one_by_one(model):
        """A simpler recipe than ours: the best word's reading is one more feature."""
        for rows, queries in zip(episodes.support[:PEER_EPISODES].numpy(), episodes.query.numpy(), strict=False):
            support, query = x[rows], x[queries]
            if with_words:
                readings = support @ directions.T
                best = directions[((readings[:6].mean(0) - readings[6:].mean(0)) / readings.std(0)).argmax()]
                support, query = np.c_[support, support @ best], np.c_[query, query @ best]
            make_pipeline(StandardScaler(), model).fit(support, y).predict(query)

    models = {
        "SVC": SVC(kernel="linear"),
        "Gaussian process": GaussianProcessRegressor(RBF(30), alpha=0.4, optimizer=None),
    }
    share = PEER_EPISODES / EPISODES
    peers = {
        f"scikit-learn {name} loop": compare.time(lambda m=model: one_by_one(m)) / share
        for name, model in models.items()
    }
    batched = {"batched torch Gaussian process": words.directions if with_words else None}
    if with_words and ctx_ops.cpu_precision() == "bf16":
        batched["the same, reading words in bf16"] = words.directions.bfloat16()
    for name, own in batched.items():
        peers[name] = partial(score_episodes, partial(bare_process, directions=own), features, episodes)
    limit = 12 * compare.time(lambda: words.read(features)) if with_words else None  # projecting the supports
    compare(lambda: score_episodes(auto, features, episodes), peers, limit=limit, items=EPISODES)


@pytest.mark.gpu
def test_auto_cuda(compare):
    auto, features, episodes, _ = workload(True, "cuda")
    compare(lambda: score_episodes(auto, features, episodes), items=EPISODES)
