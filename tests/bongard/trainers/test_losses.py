import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from sklearn.linear_model import Ridge
from torch.nn import functional as F

from ctx_bongard.trainers.losses import WEIGHTS, SideTasks, contrastive_loss, prototype_loss, ridge_loss
from ctx_bongard.trainers.muon import Muon, orthogonalized


def features(seed, side=4):
    return torch.randn(2, 2, side, 6, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def test_contrastive_loss_matches_the_authors(shared_data):
    saved = load_file(shared_data / "authors/expected.safetensors")
    vectors = torch.cat([saved["support"], saved["query"]], 1)
    labels = torch.cat([saved["support_labels"], saved["query_labels"]], 1)
    sides = torch.stack([vectors[labels == label].view(8, 7, 16) for label in (1, 0)], 1)
    assert contrastive_loss(sides).mean().item() == pytest.approx(saved["contrastive_loss"].item(), abs=1e-4)


@given(st.integers(0, 1000), st.integers(2, 5))
def test_contrastive_loss_is_equation_1(seed, side):
    def closeness(a, b):
        return math.exp(F.cosine_similarity(a, b, dim=0) / 0.1)

    problems = features(seed, side)
    for (positives, negatives), loss in zip(problems, contrastive_loss(problems), strict=True):
        terms = [
            -math.log(closeness(i, j) / (closeness(i, j) + sum(closeness(i, k) for k in negatives)))
            for i, j in itertools.permutations(positives, 2)
        ]
        assert loss.item() == pytest.approx(sum(terms) / len(terms), rel=1e-6)


def test_contrastive_loss_is_finite_in_half_precision():
    assert contrastive_loss(torch.ones(1, 2, 7, 8).half()).item() == pytest.approx(math.log(8), abs=0.02)


def test_prototype_loss_of_orthogonal_sides():
    problem = torch.eye(2)[None, :, None].repeat(1, 1, 3, 1)
    assert prototype_loss(problem, torch.tensor(2.0)).item() == pytest.approx(math.log1p(math.exp(-2)))
    problem[:, :, -1] = problem[:, :, -1].flip(1)
    assert prototype_loss(problem, torch.tensor(2.0)).item() == pytest.approx(math.log1p(math.exp(2)))


def test_ridge_loss_matches_scikit_learn():
    problems, terms = features(0), []
    for problem, turn in itertools.product(problems, range(4)):
        support, query = problem[:, torch.arange(4) != turn].flatten(0, 1), problem[:, turn]
        mean, spread = support.mean(0), support.std(0) + 1e-4
        ridge = Ridge(alpha=0.3 * 6).fit(((support - mean) / spread).numpy(), [1, 1, 1, -1, -1, -1])
        positive, negative = ridge.predict(((query - mean) / spread).numpy())
        terms += [math.log1p(math.exp(-3 * positive)), math.log1p(math.exp(3 * negative))]
    assert ridge_loss(problems, torch.tensor(3.0)).item() == pytest.approx(sum(terms) / len(terms))


def test_side_tasks_ignore_what_is_unknown():
    tasks = SideTasks(4, {"shapes": 3, "attributes": 2})
    facts = torch.tensor([[0, 1, 0, 1, math.nan], [math.nan] * 5])
    inputs = torch.randn(2, 4, requires_grad=True)
    guess, loss = tasks.heads(inputs)[0], tasks(inputs, facts)
    expected = -WEIGHTS["shapes"] * guess[:3].log_softmax(0)[1] + WEIGHTS["attributes"] * F.softplus(-guess[3])
    assert loss.item() == pytest.approx(expected.item())
    assert torch.autograd.grad(loss, inputs)[0][1].tolist() == [0] * 4


@pytest.mark.parametrize("shape", [(8, 30), (30, 8)])
def test_orthogonalizing_keeps_the_singular_vectors_and_evens_the_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    u, _, vt = torch.linalg.svd(matrix, full_matrices=False)
    values = u.T @ orthogonalized(matrix) @ vt.T
    torch.testing.assert_close(values, values.diag().diag(), atol=1e-3, rtol=0)
    assert 0.6 < values.diag().min() <= values.diag().max() < 1.25


def test_muon_moves_matrices_by_their_rate_and_vectors_by_adams():
    layer = torch.nn.Linear(80, 40)
    weight, bias = layer.weight.detach().clone(), layer.bias.detach().clone()
    layer(torch.randn(100, 80)).square().sum().backward()
    Muon([(layer, 0.1)], rate=0.001, weight_decay=0).step()
    assert torch.linalg.matrix_norm(layer.weight - weight, 2).item() == pytest.approx(0.1, rel=0.25)
    assert (layer.bias - bias).abs().tolist() == pytest.approx([0.001] * 40, rel=0.01)
