import pytest

import ctx_ops


def in_torch(support, query):
    mean = support.mean(1, keepdim=True)
    centred = support - mean
    gain = 1 / (((centred * centred).sum(1, keepdim=True) / (support.shape[1] - 1)).sqrt() + 1e-4)
    return centred.mul_(gain), (query - mean).mul_(gain)


@pytest.mark.parametrize("batch", [16, 256])
def test_standardize(compare, episodes, batch):
    support, _, query = episodes(batch, 1024)
    peers = {"eager torch": lambda: in_torch(support, query)}
    compare(lambda: ctx_ops.standardize(support, query), peers, limit=lambda: (support + 1, query + 1), items=batch)


@pytest.mark.gpu
def test_standardize_gpu(compare, episodes, copy_time):
    support, _, query = episodes(32768, 1024, "cuda")
    peers, n_bytes = {"eager torch": lambda: in_torch(support, query)}, 2 * (support.nbytes + query.nbytes)
    compare(lambda: ctx_ops.standardize(support, query), peers, limit=copy_time(n_bytes), items=32768, n_bytes=n_bytes)
