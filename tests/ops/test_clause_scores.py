import pytest
import torch

import ctx_ops

CLAUSES = torch.tensor([[1, -1, 0], [0, 0, 1], [-1, -1, -1], [1, 1, 0], [0, 0, 0]])


def test_reference_is_the_three_steps(episodes):
    support, labels, query = episodes(2, 12, 2, 9, classes=3)
    cosines = ctx_ops.reference.prototype_scores(support, labels, query, 3)
    a, b = 5 * cosines[..., 0], -5 * cosines[..., 1]
    expected = torch.stack([a, b, a + b + 2]).logsumexp(0), 5 * cosines[..., 2]
    scores = ctx_ops.reference.clause_scores(support, labels, query, CLAUSES, 2.0, 5.0)
    torch.testing.assert_close((scores[..., 0], scores[..., 1]), expected)
    assert (scores[..., 4] == -torch.inf).all()


@pytest.mark.parametrize("shape", [(3, 12, 2, 128), (1, 14, 70, 21), (0, 6, 2, 8), (2, 6, 0, 8)])
def test_values_and_gradients(agrees, episodes, dtype, shape):
    agrees("clause_scores", *episodes(*shape, classes=3, padding=2, dtype=dtype), CLAUSES, 4.0, 10.0)


def test_the_margin_and_scale_get_gradients(agrees, episodes):
    agrees("clause_scores", *episodes(2, 12, 2, 20, classes=3), CLAUSES, torch.tensor(2.0), torch.tensor(7.0))


def test_logits_of_ten_thousand(agrees, episodes):
    agrees("clause_scores", *episodes(2, 12, 4, 8, classes=3), CLAUSES, 8.0, 1e4, slack=10)


@pytest.mark.parametrize(("n_clauses", "classes"), [(0, 2), (37, 5), (2, 1000)])
def test_any_number_of_clauses_and_literals(agrees, episodes, n_clauses, classes):
    clauses = torch.randint(-1, 2, (n_clauses, classes), dtype=torch.int8)
    agrees("clause_scores", *episodes(1, classes + 3, 1, 8, classes), clauses, 1.0, 5.0, slack=3)
