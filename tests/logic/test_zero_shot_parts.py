"""Metrics, predicates, closed forms and clustering, each against an independent oracle."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import recall_score
from torch.nn.functional import normalize, one_hot

from ctx_core import LoopSettings
from ctx_core.hierarchy import Hierarchy
from ctx_core.predictors import log_odds
from ctx_logic import Knowledge, RuleLoss
from ctx_logic.readers.attributes import Attributes
from ctx_logic.rules.loading import plugin_rule
from ctx_logic.rules.predicates import Predicates
from ctx_logic.zeroshot.closed_form import class_kernel, closed_form, shrink_to_mean
from ctx_logic.zeroshot.clustering import cluster, estimate_unseen_share
from ctx_logic.zeroshot.devise import Devise, random_start
from ctx_logic.zeroshot.embedding import Objective, Start, bias_loss
from ctx_logic.zeroshot.eszsl import eszsl
from ctx_logic.zeroshot.metrics import Curve, Metrics, best_shift
from ctx_logic.zeroshot.naming import likeliest_order, posterior
from ctx_logic.zeroshot.refinement import Refinement
from ctx_logic.zeroshot.splits import split_by_content
from ctx_logic.zeroshot.training_set import Images, TrainingSet

K = 24
UNSEEN = torch.arange(K) % 4 == 0


def world(per_class=30):
    """A training set, with more images of every class and their labels. A class's name only hints at its look."""
    torch.manual_seed(0)
    vectors = torch.randn(K, 6)
    means = vectors @ torch.randn(6, 32) / 2 + torch.randn(K, 32)
    labels = torch.arange(K).repeat(per_class)
    images, test = (Images.of(means[labels] + 0.7 * torch.randn(len(labels), 32), None) for _ in range(2))
    knowledge = Knowledge.of([f"c{n}" for n in range(K)])
    return (
        TrainingSet(knowledge, vectors, ~UNSEEN, UNSEEN, images[~UNSEEN[labels]], labels[~UNSEEN[labels]]),
        test,
        labels,
    )


def solved(train):
    return closed_form(train, class_kernel(train.vectors[:K], []), 0.3, 1.0, 0.0)


@given(st.integers(0, 10_000))
def test_metrics_match_a_sweep_with_scikit_learn(seed):
    rng, unseen = np.random.default_rng(seed), np.array([0, 0, 1, 0, 1], bool)
    labels = np.concatenate([[0, 1, 2, 4], rng.choice([0, 1, 2, 4], 12, p=[0.5, 0.1, 0.1, 0.3])])  # none of class 3
    scores = rng.integers(0, 3, (16, 5)) + np.arange(5) / 64  # many images switch at the same shift

    def recall(predicted, classes):
        return 100 * recall_score(labels, predicted, labels=classes, average="macro")

    found = Metrics.of(*map(torch.from_numpy, (scores, labels, unseen))).summary()
    seen, novel = recall(scores.argmax(1), [0, 1]), recall(scores.argmax(1), [2, 4])
    zsl = recall(np.where(unseen, scores, -9).argmax(1), [2, 4])
    gaps = np.unique(scores[:, ~unseen].max(1) - scores[:, unseen].max(1))
    swept = np.array([(scores - shift * ~unseen).argmax(1) == labels for shift in [-9, *(gaps + 1e-6)]])
    s, u = (np.mean([100 * swept[:, labels == c].mean(1) for c in pair], 0) for pair in ([0, 1], [2, 4]))
    area = np.sum(np.diff(u) * (s[1:] + s[:-1])) / 200
    assert list(found.values()) == pytest.approx([zsl, seen, novel, 2 * seen * novel / max(seen + novel, 1e-9), area])


def test_calibration_undoes_a_bias_towards_seen_classes():
    labels, unseen = torch.tensor([0, 1, 2]), torch.tensor([False, False, True])
    scores = torch.eye(3) + 5 * ~unseen
    assert best_shift([Curve.sweep(scores, labels, unseen)]) == pytest.approx(5)
    assert Metrics.of(scores[:2], labels[:2], unseen).summary() == dict.fromkeys(
        ["zsl", "unseen", "harmonic", "ausuc"]
    ) | {"seen": 100}


def test_log_odds_survive_saturation():
    scores = torch.tensor([[200.0, 0, 0], [1, 2, 3]], requires_grad=True)
    odds = log_odds(scores)
    assert odds[0].tolist() == pytest.approx([200 - math.log(2), -200, -200])
    torch.testing.assert_close(odds[1], scores[1].softmax(0).logit())
    assert torch.autograd.grad(odds[0, 0], scores)[0][0].tolist() == pytest.approx([1, -0.5, -0.5], rel=1e-4)


def test_predicates_are_the_stated_probabilities():
    edges = [(0, "feline"), (1, "feline"), (2, "dog"), (3, "dog"), ("feline", "mammal"), ("dog", "mammal")]
    edges += [("mammal", "furry"), ("mammal", "thing"), (4, "thing")]
    holds = torch.tensor([[0, 1], [1, 1], [0, 1], [0, 1], [1, 1]])
    classes, attributes = ["cat", "tiger", "dog", "wolf", "bee"], Attributes(["striped", "alive"], holds, holds > 0)
    knowledge = Knowledge.of(classes, Hierarchy.from_edges(edges, 5), attributes)
    assert (knowledge.hypernyms, knowledge.attributes) == (["feline", "dog", "mammal"], ["striped"])
    scores = torch.linspace(-2, 2, 9, dtype=torch.float64).flip(0)[None]
    p, e = scores[0, :5].softmax(0), scores[0].exp()

    def truth(atom, concept_level=False):
        rule = RuleLoss(f"forall x: {atom}" if "x," in atom else atom, knowledge.vocabulary)
        return float(rule.instances(Predicates(knowledge, [rule], concept_level)(scores)))

    assert truth("isA(x, tiger)") == pytest.approx(float(p[1].logit()))
    assert truth("isA(x, dog.group)") == pytest.approx(math.log(e[6] / (e[5] + e[4]) * 2))
    assert truth("isA(x, mammal)") == pytest.approx(math.log(e[7] / e[4]))
    assert truth("isA(x, striped)") == pytest.approx(float(scores[0, 8]))
    assert truth("inside(x, striped)") == pytest.approx(float((p[1] + p[4]).logit()) - math.log(2 / 3))
    assert truth("inside(x, striped)", True) == pytest.approx(float((1 - (1 - p[1]) * (1 - p[4])).logit()))
    assert truth("member(bee, striped)") > 20 > -20 > truth("member(bee, mammal)")


def test_eszsl_is_the_published_formula():
    train, test, _ = world()
    x, s = train.images.features.double(), normalize(train.vectors.double())
    s, y = normalize(s - s.mean(0)), one_hot(train.labels, K)[:, ~UNSEEN].double()
    centred, known = x - x.mean(0), s[~UNSEEN]
    gram = centred.T @ centred
    v = (gram + 0.5 * gram.trace() / 32 * torch.eye(32)).inverse() @ centred.T @ y @ known
    v = v @ (known.T @ known + 3 * torch.eye(6)).inverse()
    expected = (test.features - x.mean(0)) @ v @ s.T
    torch.testing.assert_close(eszsl(train, 3, 0.5, 0).scores(test), expected.float(), rtol=1e-3, atol=1e-5)


def test_unseen_prototypes_are_a_kernel_ridge_regression():
    train = world()[0]
    kernel, prototypes = class_kernel(train.vectors, []).double(), solved(train).prototypes.double()
    regression = KernelRidge(0.3, kernel="precomputed").fit(kernel[~UNSEEN][:, ~UNSEEN], prototypes[~UNSEEN])
    expected = normalize(torch.from_numpy(regression.predict(kernel[UNSEEN][:, ~UNSEEN])))
    torch.testing.assert_close(prototypes[UNSEEN], expected, rtol=0, atol=1e-3)
    assert shrink_to_mean(solved(train), 0).prototypes[UNSEEN].std(0).max() < 1e-6


@pytest.mark.parametrize("seen_images", [0, 180, 540])
def test_clustering_finds_the_unseen_classes_and_their_share(seen_images):
    train, test, labels = world()
    rows = torch.cat([UNSEEN[labels].nonzero()[:, 0], (~UNSEEN[labels]).nonzero()[:seen_images, 0]])
    train, share = replace(train, pool=test[rows]), 180 / len(rows)
    before = solved(train)
    belief = posterior(class_kernel(train.vectors, []), 2.0, before.prototypes, train.seen, UNSEEN)
    guess = estimate_unseen_share(train, before)
    after, soft = cluster(train, before, guess, 0.6, 0.1, belief)
    assert guess == pytest.approx(share, abs=0.25)
    assert float(soft[:, UNSEEN].sum(1).mean()) == pytest.approx(share, abs=0.03)
    zsl = [Metrics.of(predictor.scores(test), labels, UNSEEN).summary()["zsl"] for predictor in (before, after)]
    assert zsl[0] < 90 and zsl[1] > 99


@pytest.mark.parametrize("seed", range(5))
def test_no_swap_of_the_joint_naming_is_likelier(seed):
    torch.manual_seed(seed)
    kernel, prototypes = class_kernel(torch.randn(12, 3), []).double(), normalize(torch.randn(12, 8)).double()
    seen, unseen = torch.arange(12) < 6, torch.arange(12) > 6  # one class is neither, as in a validation fold
    prior = torch.distributions.MultivariateNormal(
        torch.zeros(11).double(), (kernel + 0.3 * torch.eye(12))[seen | unseen][:, seen | unseen]
    )

    def log_density(order):
        return float(prior.log_prob(torch.cat([prototypes[seen], prototypes[unseen][order]]).T).sum())

    order = likeliest_order(prototypes[unseen], torch.zeros(5, 5), posterior(kernel, 0.3, prototypes, seen, unseen))
    assert sorted(order.tolist()) == [*range(5)] and log_density(order) >= log_density([*range(5)])
    for i, j in itertools.combinations(range(5), 2):
        swapped = order.clone()
        swapped[[i, j]] = order[[j, i]]
        assert log_density(swapped) <= log_density(order) + 1e-4


def test_siblings_get_alike_clusters_where_the_seen_classes_cannot_tell():
    siblings = torch.tensor([[1.0, 0], [1, 0], [0, 1], [0, 1], [0, 0]])
    seen, clusters = torch.arange(5) == 4, normalize(torch.tensor([[1, 0.1], [0.1, 1], [1, 0], [0, 1]]))
    belief = posterior(siblings @ siblings.T, 0.1, torch.ones(5, 2), seen, ~seen)
    assert sorted(likeliest_order(clusters, torch.zeros(4, 4), belief)[:2].tolist()) in ([0, 2], [1, 3])


def test_the_bias_loss_spares_the_seen_share():
    logits, unseen = torch.tensor([[0.0, 1], [9, 0]]), torch.tensor([False, True])
    losses = -logits.log_softmax(1)[:, 1].numpy()
    assert [float(bias_loss(logits, unseen, s)) for s in (1, 0.5, 0)] == pytest.approx(
        [losses.mean(), losses[0] / 2, 0]
    )


def devise(train, objective):
    return Devise(train, Start(random_start(train, 0.0, seed=3)), objective, seed=3)


def test_the_papers_model_is_two_whole_projections_under_an_l2_penalty():
    train = world()[0]
    embedding = devise(train, Objective(5.0, 64, rank_all_classes=True))
    wx, wy, batch = embedding.image_projection, embedding.word_projection, embedding.batch(0)
    assert (len(wx), len(wy)) == (32, 6)
    torch.testing.assert_close(embedding.predictor().scores(train.images), embedding.start.scores(train.images))
    x, e = train.images.features[batch[0]].double() @ wx.double(), train.vectors.double() @ wy.double()
    logits = 5 * torch.cosine_similarity(x[:, None], e, dim=2)
    loss = torch.nn.functional.cross_entropy(logits, train.labels[batch[0]])
    expected = torch.autograd.grad(loss + 0.3 * (wx.square().sum() + wy.square().sum()) / 2, [wx, wy])
    optimizer = embedding.optimizer(LoopSettings(1, 0, 0.01, 0.3))
    embedding(*batch).backward()
    optimizer.step()
    torch.testing.assert_close([10 * optimizer.state[w]["exp_avg"] for w in (wx, wy)], list(expected))


@pytest.mark.parametrize("random", [False, True])
def test_the_exported_predictor_is_the_model_that_was_trained(random):
    train, objective = world()[0], Objective(5.0, 64, rank_all_classes=True)
    embedding = devise(train, objective) if random else Refinement(train, Start(solved(train)), objective)
    for parameter in embedding.parameters():
        parameter.data.normal_(std=0.2)
    batch = embedding.batch(0)
    scores = embedding.predictor().scores(train.images[batch[0]])
    torch.testing.assert_close(embedding(*batch), torch.nn.functional.cross_entropy(5 * scores, train.labels[batch[0]]))


def test_the_total_loss_is_the_papers_at_the_scheduled_margin():
    train, test, _ = world()
    holds = (torch.arange(K) < 8)[:, None]
    knowledge = Knowledge.of(train.knowledge.classes, attributes=Attributes(["early"], holds, holds))
    train = replace(train, knowledge=knowledge, vectors=torch.cat([train.vectors, torch.zeros(1, 6)]), pool=test)
    rules = [(rule, 0.5) for rule in plugin_rule("attribute", knowledge, both_ways=True).losses]
    objective = Objective(5.0, 16, True, bias_weight=2.0, rules=rules, pool_rule_weight=3.0, margins=(8, 2, 6))
    embedding = Refinement(train, Start(solved(train)), objective)
    labelled, pool, margin = embedding.batch(5)
    predictor = embedding.predictor()
    known, unknown = (
        5 * (predictor.embed(x) @ predictor.prototypes.T).double() for x in (train.images[labelled], test[pool])
    )

    def rule_loss(logits):
        a, b = logits[:, :K].softmax(1)[:, :8].sum(1).logit() - math.log(8 / 16), logits[:, K]
        return sum((1 + 1 / (p.exp() + q.exp() + (p + q + 3).exp())).log().mean() for p, q in ((-a, b), (a, -b)))

    expected = torch.nn.functional.cross_entropy(known[:, :K], train.labels[labelled])
    expected += -2 * unknown[:, :K].softmax(1)[:, UNSEEN].sum(1).log().mean()
    expected += 0.5 * (rule_loss(known) + 3 * rule_loss(unknown))
    assert embedding(labelled, pool, margin).item() == pytest.approx(float(expected), rel=1e-5)


def test_validation_hides_seen_classes_and_never_tests_on_its_training_images():
    train, test, _ = world()
    folds = replace(train, pool=test, unseen_share=1.0).folds
    assert torch.stack([fold.train.unseen for fold in folds[:4]]).sum(0).max() == 1
    for inner, images, labels in folds:
        assert not inner.unseen[inner.labels].any() and not (inner.unseen & UNSEEN).any()
        assert torch.cdist(inner.images.features, images.features).min() > 0.01
        assert len(inner.pool) == inner.unseen[labels].sum()


@given(st.lists(st.tuples(st.integers(0, 25), st.integers(0, 3)), min_size=1, max_size=60), st.integers(0, 9))
def test_no_content_is_on_both_sides_of_the_split(rows, seed):
    digests, labels = [bytes([content]) for content, _ in rows], [label for _, label in rows]
    train, test = split_by_content(digests, labels, {0}, seed)
    assert sorted(train + test) == list(range(len(rows)))
    assert not {digests[row] for row in train} & {digests[row] for row in test}
    assert all(labels[row] for row in train)
