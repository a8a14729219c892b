"""What a search asks of a batch of 2,048 images."""

import pytest
import torch

import ctx_ops

IMAGES = 2048


def test_nearest(compare):
    queries, keys = torch.randn(2, IMAGES, 96)
    peer = {"torch": lambda: [(some @ keys.T).topk(11) for some in queries.split(256)]}
    compare(lambda: ctx_ops.nearest(queries, keys, 11), peer, items=IMAGES)


@pytest.mark.parametrize("count", [3, 512])
def test_best_readings(compare, count):
    levels, steps = torch.randint(-127, 128, (IMAGES, 25, 320), dtype=torch.int8), torch.rand(IMAGES, 25)
    directions = torch.randn(count, 320)

    def in_cache(levels, steps):
        return (directions @ levels.float().flatten(0, 1).T).view(count, *steps.shape).mul_(steps).amax(2).T

    peer = {"torch": lambda: torch.cat(list(map(in_cache, levels.split(32), steps.split(32))))}
    compare(lambda: ctx_ops.best_readings(levels, steps, directions), peer, items=IMAGES)
