from functools import partial

import pytest
import torch
from torch.nn import functional as F

import ctx_ops


@pytest.fixture
def race(compare, compiled, torch_cosines):
    def run(support, labels, query, limit):
        peers = {"eager torch": torch_cosines, "torch.compile": compiled(torch_cosines)}
        peers = {name: partial(peer, support, labels, query) for name, peer in peers.items()}
        ours = partial(ctx_ops.prototype_scores, support, labels, query)
        scores = compare(ours, peers, limit=limit, items=len(support), n_bytes=support.nbytes + query.nbytes)
        torch.testing.assert_close(scores, peers["eager torch"](), rtol=0, atol=100 * torch.finfo(scores.dtype).eps)

    return run


@pytest.mark.parametrize(("batch", "width"), [(1, 128), (1, 1024), (64, 512), (8192, 128), (8192, 512), (8192, 1024)])
def test_prototype_scores(race, episodes, batch, width):
    support, labels, query = episodes(batch, width)
    race(support, labels, query, limit=(lambda: (support.sum(), query.sum())) if batch > 64 else None)


@pytest.mark.gpu
@pytest.mark.parametrize(("batch", "width"), [(16, 1024), (262144, 128), (32768, 1024)])
def test_prototype_scores_gpu(race, episodes, copy_time, batch, width):
    support, labels, query = episodes(batch, width, "cuda")
    race(support, labels, query, limit=copy_time(support.nbytes + query.nbytes) if batch > 16 else None)


def batched_torch(support, labels, query, ways, at_once):
    """Cosines to the class sums, dividing the scores by the queries' lengths to save a pass over the queries."""

    def cosines(support, labels, query):
        prototypes = F.normalize(F.one_hot(labels, ways).mT.to(support.dtype) @ support, dim=-1)
        return (query @ prototypes.mT).div_(query.norm(dim=-1, keepdim=True))

    return torch.cat(list(map(cosines, *(each.split(at_once) for each in (support, labels, query)))))


@pytest.mark.parametrize("kernel", ["cpu", *(pytest.param(each, marks=pytest.mark.gpu) for each in ("pairs", "tiles"))])
@pytest.mark.parametrize("ways", [5, 20, 100])
def test_unstandardized(compare, monkeypatch, ways, kernel):
    """5 shots and 15 queries a way, of 768 channels."""
    monkeypatch.setenv("CTX_CUDA_TILES", str(int(kernel == "tiles")))
    device = "cpu" if kernel == "cpu" else "cuda"
    torch.manual_seed(0)
    batch = (1600 if device == "cpu" else 51200) // ways
    support, query = (torch.randn(batch, count * ways, 768, device=device) for count in (5, 15))
    labels = torch.rand(batch, 5 * ways, device=device).argsort() % ways
    peers = {"batched torch": partial(batched_torch, support, labels, query, ways, batch)}
    if device == "cpu":
        peers["in batches that fit the cache"] = partial(
            batched_torch, support, labels, query, ways, max(2, 160 // ways)
        )
    ours = partial(ctx_ops.prototype_scores, support, labels, query, ways, standardize=False)
    scores = compare(ours, peers, items=batch, n_bytes=support.nbytes + query.nbytes)
    torch.testing.assert_close(scores, peers["batched torch"](), rtol=0, atol=1e-5)
