from functools import partial

import pytest
import torch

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
