from functools import partial

import pytest
import torch

import ctx_ops

CLAUSES = [[1, 1], [1, -1], [-1, 1], [-1, 0]]
MARGIN, SCALE = 4.0, 10.0


@pytest.fixture
def race(compare, compiled, torch_cosines):
    def in_torch(support, labels, query, clauses):  # bounded literals need no branch for the extremes
        literals = SCALE * torch_cosines(support, labels, query)[:, :, None] * clauses
        total = (torch.nn.functional.softplus(literals + MARGIN) * clauses.abs()).sum(-1)
        return total.expm1().log() - MARGIN

    def run(support, labels, query, limit):
        args = support, labels, query, torch.tensor(CLAUSES, device=support.device)
        peers = {"eager torch": partial(in_torch, *args), "torch.compile": partial(compiled(in_torch), *args)}
        ours = partial(ctx_ops.clause_scores, *args, MARGIN, SCALE)
        scores = compare(ours, peers, limit=limit, items=len(support), n_bytes=support.nbytes + query.nbytes)
        torch.testing.assert_close(scores, in_torch(*args), rtol=0, atol=1e-4)

    return run


@pytest.mark.parametrize(("batch", "width"), [(1, 512), (4096, 1024)])
def test_clause_scores(race, episodes, batch, width):
    support, labels, query = episodes(batch, width)
    race(support, labels, query, limit=(lambda: (support.sum(), query.sum())) if batch > 1 else None)


@pytest.mark.gpu
@pytest.mark.parametrize(("batch", "width"), [(16, 1024), (32768, 1024)])
def test_clause_scores_gpu(race, episodes, copy_time, batch, width):
    support, labels, query = episodes(batch, width, "cuda")
    race(support, labels, query, limit=copy_time(support.nbytes + query.nbytes) if batch > 16 else None)
