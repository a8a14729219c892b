"""The attribute rule's loss and its gradients, from image and concept embeddings, at AwA2's and CUB's sizes."""

import pytest
import torch
from torch.nn.functional import normalize

from ctx_logic import Knowledge
from ctx_logic.rules.loading import plugin_rule
from ctx_logic.rules.predicates import Predicates

BATCH, WIDTH, SCALE, MARGIN = 256, 128, 20.0, 4.0
SIZES = {"AwA2": (50, 85), "CUB": (200, 312)}


class Step:
    def __init__(self, n_classes, n_attributes):
        torch.manual_seed(0)
        self.n_classes, self.sets = n_classes, torch.rand(n_attributes, n_classes) < 0.35
        self.images = normalize(torch.randn(BATCH, WIDTH)).requires_grad_()
        self.concepts = normalize(torch.randn(n_classes + n_attributes, WIDTH)).requires_grad_()
        names = [f"c{n}" for n in range(n_classes)], [], [f"a{n}" for n in range(n_attributes)]
        knowledge = Knowledge(*names, self.sets, self.sets.T.float())
        (self.rule,) = plugin_rule("attribute", knowledge, both_ways=True).losses
        self.predicates = Predicates(knowledge, [self.rule])

        self.ltn = ltn = pytest.importorskip("ltn")
        ops = ltn.fuzzy_ops
        self.iff = ltn.Connective(ops.Equiv(ops.AndProd(), ops.ImpliesReichenbach()))
        self.forall = ltn.Quantifier(ops.AggregPMeanError(), quantifier="f")
        self.members = self.sets.float()

    def gradients(self, loss):
        return torch.autograd.grad(loss, (self.images, self.concepts))

    def ours(self):
        return self.gradients(self.rule(self.predicates(SCALE * self.images @ self.concepts.T), MARGIN))

    def with_ltn_predicates(self):
        """As LTNtorch is meant to be used: it pairs the variables' members, and predicates score each pair."""
        ltn, k = self.ltn, self.n_classes
        p = (SCALE * self.images @ self.concepts[:k].T).softmax(1)
        x, x_classes = ltn.Variable("x", self.images * 1), ltn.Variable("x", p)
        a, a_classes = ltn.Variable("a", self.concepts[k:]), ltn.Variable("a", self.members)
        is_a = ltn.Predicate(func=lambda image, attribute: (SCALE * (image * attribute).sum(1)).sigmoid())
        inside = ltn.Predicate(func=lambda p, members: (p * members).sum(1).clamp(max=1))
        return self.gradients(1 - self.forall([x, a], self.iff(inside(x_classes, a_classes), is_a(x, a))).value)

    def with_ltn_connectives(self):
        """Its predicates bypassed by matrix products. Probabilities saturate, so violated rules lose their gradient."""
        ltn, k = self.ltn, self.n_classes
        scores = SCALE * self.images @ self.concepts.T
        inside = ltn.LTNObject((scores[:, :k].softmax(1) @ self.members.T).clamp(max=1), ["x", "a"])
        is_a = ltn.LTNObject(scores[:, k:].sigmoid(), ["x", "a"])
        x, a = ltn.Variable("x", self.images.detach()), ltn.Variable("a", self.members)
        return self.gradients(1 - self.forall([x, a], self.iff(inside, is_a)).value)


@pytest.mark.parametrize("size", SIZES)
def test_rule_loss(compare, size):
    step = Step(*SIZES[size])
    compare(step.ours, {"LTNtorch": step.with_ltn_predicates}, items=BATCH)


@pytest.mark.parametrize("size", SIZES)
def test_rule_loss_against_bare_connectives(compare, size):
    step = Step(*SIZES[size])
    compare(step.ours, {"LTNtorch on ready tables": step.with_ltn_connectives}, items=BATCH)
