import math

import numpy as np
import pytest
import torch
from sklearn.tree import DecisionTreeClassifier

from ctx_bongard import Rules
from ctx_bongard.induction.rules.episode import Channels, Shortlist
from ctx_bongard.induction.rules.posterior import Posterior
from ctx_bongard.induction.rules.search import IMPOSSIBLE, candidates
from ctx_core import CtxError
from ctx_core.backbones import Channel
from ctx_core.testing import check_classifier

NAMES = ["age", "weight", "height", "speed", "price", "depth"]
CONCEPTS = {
    "threshold": (lambda x: x[:, 1] > 0, [1]),
    "interval": (lambda x: x[:, 2].abs() < 0.5, [2]),
    "and": (lambda x: (x[:, 0] > -0.4) & (x[:, 3] < 0.4), [0, 3]),
    "or": (lambda x: (x[:, 0] > 0.4) | (x[:, 4] > 0.4), [0, 4]),
}


def uniform(*shape, seed=0):
    return 2 * torch.rand(shape, generator=torch.Generator().manual_seed(seed)) - 1


def test_it_keeps_the_contract():
    check_classifier(Rules())
    check_classifier(Rules(channels=NAMES), len(NAMES))


@pytest.mark.parametrize("concept", CONCEPTS)
def test_it_finds_each_form_of_rule(concept):
    truth, channels = CONCEPTS[concept]
    support, query, rules = uniform(80, 6), uniform(500, 6, seed=1), Rules(channels=NAMES)
    labels = truth(support).long()
    best = rules.explain(support, labels)[0]
    assert best.credible and sorted(each.channel for each in best.conditions) == channels
    assert all(NAMES[channel] in str(best) for channel in channels)
    tree = DecisionTreeClassifier(max_depth=2, random_state=0).fit(support, labels).score(query, truth(query))
    assert ((rules(support[None], labels[None], query[None])[0] > 0) == truth(query)).float().mean() > tree - 0.04


def test_candidates_make_the_errors_that_they_count():
    """Against applying each rule in plain Python, with unequal sides, ties, padding and absent values."""
    support = (3 * uniform(8, 15, 5)).round()
    labels = torch.tensor([1] * 5 + [0] * 8 + [-1] * 2).expand(8, -1)
    channels = Channels.of([Channel(name, resolution=0.3, absent=-3) for name in NAMES[:5]], support.device)
    shortlist = Shortlist.of(support, labels, channels)
    found, checked = candidates(shortlist), 0
    for episode, rule in (found.errors < IMPOSSIBLE / 2).nonzero().tolist():
        slots, signs, cuts, _, side, if_absent, errors = (each[episode, rule].tolist() for each in found[:7])
        wrong = 0.0
        for row, label in zip(support[episode, :13].tolist(), labels[0].tolist(), strict=False):
            values = [row[shortlist.channel[episode, slot]] for slot in slots]
            holds = [if_absent > 0 if v == -3 else s * (v - c) > 0 for v, s, c in zip(values, signs, cuts, strict=True)]
            wrong += ((all(holds) == (side > 0)) != label) * 6.5 / (5 if label else 8)
        assert errors == pytest.approx(wrong, abs=1e-3)
        checked += 1
    assert checked > 100


def test_probabilities_follow_the_noise_in_the_labels():
    support, query = uniform(20, 100, 6), uniform(20, 200, 6, seed=1)
    for noise in (0.1, 0.25):
        labels = ((support[..., 0] > 0) ^ (uniform(20, 100, seed=2) < 2 * noise - 1)).long()
        clear = query[..., 0].abs() > 0.5
        probability = (Rules()(support, labels, query) * query[..., 0].sign()).sigmoid()[clear]
        assert probability.mean() == pytest.approx(1 - noise, abs=0.08)


def test_noise_seldom_has_a_rule():
    labels = (torch.arange(12) < 6).long()
    assert np.mean([Rules().explain(support, labels)[0].credible for support in uniform(30, 12, 200)]) < 0.15


def test_units_and_the_order_of_the_sides_do_not_matter():
    support, query, labels = uniform(4, 10, 30), uniform(4, 5, 30, seed=1), (torch.arange(10) < 5).long().expand(4, -1)
    scale, logits = (5 * uniform(30, seed=2)).exp(), Rules()(support, labels, query)
    assert torch.allclose(Rules()((support + 3) * scale, labels, (query + 3) * scale), logits, atol=1e-3)
    assert torch.allclose(Rules()(support, 1 - labels, query), -logits, atol=1e-3)


def test_the_prior_decides_between_rules_that_fit_alike():
    support, labels = torch.tensor([[1.0, 1]] * 4 + [[0.0, 0]] * 4), (torch.arange(8) < 4).long()
    for priors, sign in (((9, 1), 1), ((1, 9), -1)):
        rules = Rules(channels=[Channel(name, prior) for name, prior in zip("ab", priors, strict=True)])
        assert sign * rules(support[None], labels[None], torch.tensor([[[1.0, 0]]])) > 0
        assert rules.explain(support, labels)[0].conditions == [(priors.index(9), 0.5, math.inf)]


def test_an_exception_is_named():
    support = torch.cat([torch.linspace(2, 3, 10), torch.linspace(0, 1, 10)])[:, None]
    support[3] = 0.5
    best = Rules(channels=["age"]).explain(support, (torch.arange(20) < 10).long())[0]
    assert (str(best), best.exceptions) == ("left: age above 1.5; right: age below 1.5", [3])


def test_equal_supports_say_nothing():
    support, labels = torch.ones(6, 4), (torch.arange(6) < 3).long()
    assert Rules().explain(support, labels) == []
    assert not Rules()(support[None], labels[None], uniform(1, 3, 4)).any()


def test_wrong_names_and_damaged_states_are_refused():
    support, sides = uniform(8, 6), (torch.arange(8) < 4).long()[None]
    with pytest.raises(CtxError, match="6 channels, and 2 are named"):
        Rules(channels=NAMES[:2]).fit(support, sides)
    state = Rules().fit(support, sides)
    for damage in ({"channel": state["channel"] + 6}, {"trust": state["trust"][:, :1]}, {"other": support}):
        with pytest.raises(ValueError, match="its rules"):
            Posterior.stored(state | damage, 1, 6)
