"""N-way episodes, and the evidence that an evaluation gives."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import ctx_core
from ctx_core import Classes, CtxError, Embedded, ImageRef, MulticlassClassifier, Protocol
from ctx_core.classifiers.prototype import Prototype
from ctx_core.datasets import Problem, Problems
from ctx_core.episodes import MulticlassSampler

MEMBERS = {f"c{label}": list(range(20 * label, 20 * label + 12 + label)) for label in range(8)}


def features(layout=None):
    labels, names = torch.arange(240) % 6, [str(row) for row in range(240)]
    points = torch.eye(6, 16)[labels] * 2 + torch.randn(240, 16, generator=torch.Generator().manual_seed(0))
    layout = layout or Classes([f"00{label}.Class_{label}" for label in range(6)], labels.tolist())
    return Embedded(list(map(ImageRef, names)), layout, features=points, digests=list(map(str.encode, names)))


@given(ways=st.integers(2, 4), union=st.integers(1, 2), shots=st.integers(1, 6), queries=st.integers(1, 6))
def test_episodes_hold_distinct_images_of_their_ways(ways, union, shots, queries):
    sampler = MulticlassSampler(MEMBERS, ways=ways, union=union)
    drawn = sampler.episodes(20, shots, torch.Generator().manual_seed(0), queries=queries)
    rows, labels = torch.cat([drawn.support, drawn.query], 1), torch.cat([drawn.labels, drawn.query_labels], 1)
    assert drawn.labels[0].bincount().tolist() == [shots] * ways and drawn.query.shape == (20, ways * queries)
    for own, own_labels, classes in zip(rows, labels, drawn.classes, strict=True):
        assert len(own.unique()) == len(own) and len(classes.unique()) == ways * union
        assert (classes[own_labels] == own[:, None] // 20).any(1).all()
        assert len((own[: ways * shots] // 20).unique()) == ways * min(union, shots)


def test_classes_and_images_are_drawn_evenly_and_among_siblings():
    parents = {name: str(index // 4) for index, name in enumerate(MEMBERS)}
    drawn = MulticlassSampler(MEMBERS, parents, ways=3).episodes(4000, 2, torch.Generator().manual_seed(0))
    assert ((drawn.classes // 4).diff(dim=1) == 0).all() and drawn.query.shape[1] == 3 * 10
    assert stats.chisquare(drawn.classes[:, 0, 0].bincount()).pvalue > 0.001
    assert stats.chisquare(drawn.support[drawn.support < 20].bincount()).pvalue > 0.001
    flipped = drawn.with_flips(1, torch.Generator()).labels
    assert ((flipped != drawn.labels).sum(1) == 3).all() and flipped[0].bincount().tolist() == [2] * 3


def test_a_binary_function_goes_one_against_the_rest():
    def distance_to_positives(support, labels, query):
        assert (labels.sum(1) == 3).all()
        return Prototype()(support, labels.where(labels == 1, -1), query)

    choices, protocol = [distance_to_positives, "prototype"], Protocol([3], ways=4, episodes=50)
    rows = ctx_core.evaluate(features(), choices, protocol=protocol).rows
    assert {(row.accuracy, row.difference_ci95, row.ways, row.queries) for row in rows} == {
        (rows[0].accuracy, 0, 4, 15)
    }


@pytest.mark.parametrize("asked", [False, True])
def test_a_plugin_reads_the_names_only_if_asked(asked):
    class Reads(MulticlassClassifier):
        norm = "none"

        def multiclass(self, support, labels, query, ways):
            assert (ways.names() is not None) == asked and ways.text() is None
            channels = [[int(name.removeprefix("Class ")) for name in own] for own in ways.names() or []]
            return query.take_along_dim(torch.tensor(channels)[:, None], 2) if asked else query[..., :3]

    protocol = Protocol(ways=3, episodes=50, class_names=asked)
    assert (ctx_core.evaluate(features(), Reads(), protocol=protocol).accuracy("Reads").value > 80) == asked


@pytest.mark.parametrize("ways", [None, "all"])
def test_differences_are_paired_and_seeds_are_pooled(ways):
    def run(seed):
        return ctx_core.evaluate(features(), ["knn", "prototype"], protocol=Protocol(episodes=40, seed=seed, ways=ways))

    both, alone = run([3, 4]), [run(seed).accuracy("knn").value for seed in (3, 4)]
    knn, best = (
        np.array([100 * each.correct / each.queries for each in both.episodes() if each.classifier == name])
        for name in ("knn", "prototype")
    )
    row, _, other, _ = both.rows
    assert (row.episodes, row.best, other.best, other.difference) == (80, False, True, 0)
    assert (row.accuracy, row.spread) == pytest.approx((np.mean(alone), np.std(alone, ddof=1)))
    assert (row.ci95, row.difference) == pytest.approx((1.96 * stats.sem(knn), np.mean(knn - best)))
    assert row.difference_ci95 == pytest.approx(1.96 * stats.sem(knn - best))


def test_seeds_do_not_multiply_fixed_problems():
    data = features(Problems({"test": [Problem(str(i), [*range(i, 48, 6)], [*range(i + 1, 48, 6)]) for i in range(5)]}))
    once, often = (
        ctx_core.evaluate(data, "knn", protocol=Protocol(seed=seed)).accuracy("knn") for seed in (0, range(9))
    )
    assert often == pytest.approx(once)
    with pytest.raises(CtxError, match="`ways` applies to labelled images"):
        ctx_core.evaluate(data, "knn", protocol=Protocol(ways=2))


def test_a_small_test_split_gives_only_the_queries():
    data = features()
    data.layout = data.layout.with_splits(range(18, 240), range(18))
    data.features[:, -1] = torch.arange(240) < 18

    def spy(support, labels, query):
        assert query[..., -1].all() and not support[..., -1].any()
        return query.sum(2)

    row = ctx_core.evaluate(data, spy, "none", protocol=Protocol([8], ways="all", episodes=9)).rows[0]
    assert (row.split, row.ways, row.shots, row.queries) == ("test", 6, (8, 8), 3)
