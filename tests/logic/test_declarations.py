"""Each way to give a predicate's table means the probability that it states."""

import math

import pytest
import torch

from ctx_core.errors import CtxError
from ctx_logic import Facts, Logits, Probabilities, RuleLoss, Softmax, Vocabulary

SCORES = torch.tensor([[2.0, -1.0, 0.5], [0.0, 3.0, 3.0]], dtype=torch.float64)
KNOWN = torch.tensor([[True, False, False], [False, False, True]])
SORTS = ["images", "classes"]


def probabilities(declaration, table):
    return RuleLoss("forall x, c: p(x, c)", Vocabulary({"p": declaration})).instances({"p": table}).sigmoid()


@pytest.mark.parametrize(
    ("declaration", "table", "expected"),
    [
        (SORTS, SCORES, SCORES.sigmoid()),
        (SORTS, torch.where(KNOWN, 5, -5), torch.where(KNOWN, 5, -5).sigmoid()),
        (Logits(*SORTS), SCORES, SCORES.sigmoid()),
        (Softmax(*SORTS), SCORES, SCORES.softmax(1)),
        (Softmax(*SORTS), SCORES.log_softmax(1), SCORES.softmax(1)),
        (Softmax(*SORTS), SCORES[:, :1], torch.ones(2, 1).double()),
        (Probabilities(*SORTS), SCORES.sigmoid(), SCORES.sigmoid()),
        (Facts(*SORTS), KNOWN.double(), KNOWN.double()),
    ],
)
def test_what_a_table_means(declaration, table, expected):
    torch.testing.assert_close(probabilities(declaration, table), expected)


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int64])
@pytest.mark.parametrize("declaration", [SORTS, *(kind(*SORTS) for kind in (Logits, Softmax, Probabilities, Facts))])
def test_booleans_and_binary_integers_are_facts(declaration, dtype):
    assert torch.equal(probabilities(declaration, KNOWN.to(dtype)), KNOWN.float())


@pytest.mark.parametrize("margin", [0.0, 4.0])
def test_labels_as_facts_give_cross_entropy(margin):
    vocabulary = Vocabulary({"label": Facts(*SORTS), "is": Softmax(*SORTS)})
    scores = (100 * SCORES).requires_grad_()
    found = RuleLoss("forall x, c: label(x, c) implies is(x, c)", vocabulary)({"label": ~KNOWN, "is": scores}, margin)
    expected = -scores.log_softmax(1)[~KNOWN].sum()
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss, scores)[0] for loss in (found, expected)))


def test_saturated_probabilities_keep_the_loss_and_gradient_finite():
    table = torch.tensor([[0.0, 1.0, 0.5]], requires_grad=True)
    loss = RuleLoss("forall x: exactly one c: p(x, c)", Vocabulary({"p": Probabilities(*SORTS)}))({"p": table})
    assert loss.item() == pytest.approx(math.log(2)) and torch.autograd.grad(loss, table)[0].isfinite().all()


def test_undeclared_floats_of_0_and_1_stay_logits_with_one_warning(caplog):
    rule = RuleLoss("forall x, c: p(x, c)", Vocabulary({"p": SORTS}))
    for _ in range(2):
        assert torch.equal(rule.instances({"p": KNOWN.float()}), KNOWN.float())
    probabilities(Logits(*SORTS), KNOWN.float())
    assert caplog.text.count("Declare it as `Facts`") == 1


def test_a_table_that_belies_its_declaration_is_refused():
    for kind, table in [(Probabilities, SCORES), (Facts, SCORES.sigmoid()), (Facts, 2 * KNOWN)]:
        with pytest.raises(CtxError, match=f"'p' is declared as `{kind.__name__}`"):
            probabilities(kind(*SORTS), table)
    with pytest.raises(CtxError, match="sort of its classes"):
        Softmax()
