"""10,000 episodes of 6 + 6 supports and 4 + 4 queries, from a feature matrix to an accuracy."""

from unittest import mock

import numpy as np
import pytest
import torch
from sklearn.svm import SVC
from torch.nn import functional as F

import ctx_core
import ctx_ops
from ctx_core import Classes, Embedded, ImageRef, Protocol

EPISODES, PEER_EPISODES, CLASSES, IMAGES = 10_000, 300, 20, 2000


def batched_torch(features, classifier, batch):
    truth, correct = torch.arange(8) < 4, 0
    for _ in range(EPISODES // batch):
        concept, others = torch.randint(CLASSES, (batch, 1)), torch.randint(1, CLASSES, (batch, 10))
        images = torch.rand(2, batch, IMAGES // CLASSES).topk(10).indices * CLASSES
        rows = torch.stack([images[0] + concept, images[1] + (concept + others) % CLASSES], 1)
        support, query = (F.embedding(part.flatten(1), features) for part in rows.split([6, 4], 2))
        mean = support.mean(1, keepdim=True)
        gain = 1 / ((support.sub_(mean).square().sum(1, keepdim=True) / 11).sqrt() + 1e-4)
        support, query = support.mul_(gain), query.sub_(mean).mul_(gain)
        if classifier == "svm":
            w, b = ctx_ops.reference.svm_fit(support, (torch.arange(12) < 6).long().expand(batch, -1))
        else:  # standardized, the two means are opposite
            w, b = support[:, :6].sum(1), torch.zeros(batch)
        correct += (((query @ w[..., None])[..., 0] + b[:, None] > 0) == truth).sum()
    return 100 * correct.item() / (8 * EPISODES)


def scikit_learn_loop(features, labels):
    rng, truth, correct = np.random.default_rng(0), np.repeat([1, 0], 4), []
    pools = [(np.flatnonzero(labels == label), np.flatnonzero(labels != label)) for label in range(CLASSES)]
    for episode in range(PEER_EPISODES):
        sides = features[np.stack([rng.choice(pool, 10, replace=False) for pool in pools[episode % CLASSES]])]
        support, query = np.concatenate(sides[:, :6]), np.concatenate(sides[:, 6:])
        mean, std = support.mean(0), support.std(0, ddof=1) + 1e-4
        fitted = SVC(kernel="linear").fit((support - mean) / std, np.repeat([1, 0], 6))
        correct.append(fitted.predict((query - mean) / std) == truth)
    return np.mean(correct)


def easyfsl_loop(features, labels):
    pytest.importorskip("easyfsl")
    from easyfsl.datasets import FeaturesDataset
    from easyfsl.methods import SimpleShot
    from easyfsl.samplers import TaskSampler
    from easyfsl.utils import evaluate

    dataset = FeaturesDataset(labels.tolist(), features, list(map(str, range(CLASSES))))
    with mock.patch.object(torch.utils.data.Sampler, "__init__", return_value=None):  # it passes a removed argument
        sampler = TaskSampler(dataset, n_way=2, n_shot=6, n_query=4, n_tasks=PEER_EPISODES)
    loader = torch.utils.data.DataLoader(dataset, batch_sampler=sampler, collate_fn=sampler.episodic_collate_fn)
    return evaluate(SimpleShot(), loader, device="cpu", use_tqdm=False)


@pytest.mark.parametrize("channels", [384, 1024])
@pytest.mark.parametrize("classifier", ["prototype", "svm"])
def test_evaluation(compare, classifier, channels):
    torch.manual_seed(0)
    labels = torch.arange(IMAGES) % CLASSES
    features = 0.2 * torch.randn(CLASSES, channels)[labels] + torch.randn(IMAGES, channels)
    layout = Classes(list(map(str, range(CLASSES))), labels.tolist())
    names = list(map(str, range(IMAGES)))
    dataset = Embedded(list(map(ImageRef, names)), layout, features=features, digests=list(map(str.encode, names)))
    name, peer = {
        "prototype": ("easyfsl loop", lambda: easyfsl_loop(features, labels)),
        "svm": ("scikit-learn loop", lambda: scikit_learn_loop(features.numpy(), labels.numpy())),
    }[classifier]
    peers = {
        "batched torch": lambda: batched_torch(features, classifier, 500 if classifier == "svm" else 100),
        name: compare.time(peer) * EPISODES / PEER_EPISODES,
    }
    protocol = Protocol(episodes=EPISODES)
    ours = compare(
        lambda: ctx_core.evaluate(dataset, [classifier], protocol=protocol, device="cpu"), peers, items=EPISODES
    )
    assert ours.accuracy(classifier).value == pytest.approx(peers["batched torch"](), abs=1)
