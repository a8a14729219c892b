"""Cards unlike the one that the kernels were tuned on: less shared memory, or no kernels at all."""

from types import SimpleNamespace

import pytest
import torch

import ctx_ops
from ctx_core.training import graphs
from ctx_ops import launcher


@pytest.fixture(scope="module")
def back_end():
    return "host_shim"


@pytest.fixture(params=[64, 99])
def kilobytes(request, shim, back_end):
    shim.set_shared_kilobytes(request.param)
    yield
    shim.set_shared_kilobytes(99)


@pytest.mark.usefixtures("kilobytes")
@pytest.mark.parametrize("needed", [56, 72])
class TestScratchOfSomeKilobytes:
    def test_prototype_scores(self, agrees, episodes, needed):
        classes = 2 * needed  # each takes 512 bytes going forward, and twice that going back
        for count in classes, classes // 2:
            agrees("prototype_scores", *episodes(2, count + 2, 1, 8, count), count, slack=3)

    def test_inside(self, agrees, needed):
        agrees("inside", torch.randn(1, 4), torch.rand(64 * needed, 4) < 0.5, slack=10)


@pytest.mark.parametrize("built", [True, False])
def test_a_graph_is_captured_only_round_kernels(built, monkeypatch):
    on_card = SimpleNamespace(dtype=torch.float32, is_cpu=False, is_cuda=True, get_device=lambda: 0)
    monkeypatch.setattr(launcher, "_probe", lambda device: built)
    assert not graphs.can_capture(torch.device("cpu"))
    monkeypatch.setattr(torch, "empty", lambda *args, **kwargs: on_card)
    assert graphs.can_capture(torch.device("cuda")) == ctx_ops.has_kernels(on_card) == built
