"""10,000 episodes of 5 ways, 5 shots and 15 queries, from a feature matrix to an accuracy, by cosine to class means."""

from unittest import mock

import pytest
import torch
from torch.nn import functional as F

import ctx_core
from ctx_core import Classes, Embedded, ImageRef, Protocol

EPISODES, PEER_EPISODES, CLASSES, IMAGES = 10_000, 300, 20, 2000
WAYS, SHOTS, QUERIES = 5, 5, 15


def easyfsl_loop(features, labels):
    pytest.importorskip("easyfsl")
    from easyfsl.datasets import FeaturesDataset
    from easyfsl.methods import SimpleShot
    from easyfsl.samplers import TaskSampler
    from easyfsl.utils import evaluate

    dataset = FeaturesDataset(labels.tolist(), features, list(map(str, range(CLASSES))))
    with mock.patch.object(torch.utils.data.Sampler, "__init__", return_value=None):  # it passes a removed argument
        sampler = TaskSampler(dataset, n_way=WAYS, n_shot=SHOTS, n_query=QUERIES, n_tasks=PEER_EPISODES)
    loader = torch.utils.data.DataLoader(dataset, batch_sampler=sampler, collate_fn=sampler.episodic_collate_fn)
    return evaluate(SimpleShot(), loader, device="cpu", use_tqdm=False)


def batched_torch(features, standardize, batch=50):
    """As quick as plain torch has it: batches that fit the cache, and no query's length, which changes no rank."""
    correct = 0
    for _ in range(EPISODES // batch):
        classes = torch.rand(batch, CLASSES).topk(WAYS).indices
        rows = torch.rand(batch, WAYS, IMAGES // CLASSES).topk(SHOTS + QUERIES).indices * CLASSES + classes[..., None]
        support, query = (F.embedding(part.flatten(1), features) for part in rows.split([SHOTS, QUERIES], 2))
        if standardize:
            mean = support.mean(1, keepdim=True)
            gain = 1 / ((support.sub_(mean).square().sum(1, keepdim=True) / (WAYS * SHOTS - 1)).sqrt() + 1e-4)
            support, query = support.mul_(gain), query.sub_(mean).mul_(gain)
        prototypes = F.normalize(support.unflatten(1, (WAYS, SHOTS)).sum(2), dim=-1)
        chosen = (query @ prototypes.mT).max(-1).indices
        correct += (chosen.unflatten(1, (WAYS, QUERIES)) == torch.arange(WAYS)[:, None]).sum()
    return 100 * correct.item() / (EPISODES * WAYS * QUERIES)


def labelled_features(channels):
    torch.manual_seed(0)
    labels, names = torch.arange(IMAGES) % CLASSES, list(map(str, range(IMAGES)))
    features = 0.2 * torch.randn(CLASSES, channels)[labels] + torch.randn(IMAGES, channels)
    layout = Classes(list(map(str, range(CLASSES))), labels.tolist())
    return Embedded(list(map(ImageRef, names)), layout, features=features, digests=list(map(str.encode, names))), labels


def ours(dataset, norm):
    protocol = Protocol([SHOTS], episodes=EPISODES, ways=WAYS, queries=QUERIES)
    return ctx_core.evaluate(dataset, "prototype", norm, protocol=protocol, device="cpu").accuracy("prototype").value


@pytest.mark.parametrize("channels", [384, 768])
@pytest.mark.parametrize("norm", ["none", "support"])
def test_ways(compare, norm, channels):
    """easyfsl does not standardize, so with `support` it has less to do."""
    dataset, labels = labelled_features(channels)
    peers = {
        "easyfsl loop": compare.time(lambda: easyfsl_loop(dataset.features, labels)) * EPISODES / PEER_EPISODES,
        "batched torch": lambda: batched_torch(dataset.features, norm == "support"),
    }
    accuracy = compare(lambda: ours(dataset, norm), peers, items=EPISODES)
    assert accuracy == pytest.approx(peers["batched torch"](), abs=0.3)
