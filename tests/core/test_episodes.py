from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from ctx_core import Classes, CtxError, Embedded, ImageRef
from ctx_core.datasets import Problem
from ctx_core.episodes import ClassSampler, ProblemSampler, problem_episodes
from ctx_core.episodes.classes import distinct_images, split_classes
from ctx_core.episodes.draws import distinct


def classes_of(*sizes):
    """Row // 100 is the class."""
    return {str(label): list(range(100 * label, 100 * label + size)) for label, size in enumerate(sizes)}


@given(st.lists(st.integers(7, 30), min_size=2, max_size=6), st.integers(1, 6), st.integers(1, 6))
def test_an_episode_has_distinct_images_on_the_right_sides(sizes, positives, negatives):
    members = classes_of(*sizes)
    episodes = ClassSampler(members).episodes(40, (positives, negatives), torch.Generator())
    rows, labels = (
        torch.cat([episodes.support, episodes.query], 1),
        torch.cat([episodes.labels, episodes.query_labels], 1),
    )
    assert all(len(set(episode)) == len(episode) for episode in rows.tolist())
    assert set(rows.flatten().tolist()) <= {row for each in members.values() for row in each}
    assert torch.equal(rows // 100 == torch.tensor(list(map(int, episodes.names)))[:, None], labels == 1)
    assert episodes.labels.sum(1).tolist() == [positives] * 40 and episodes.query_labels.float().mean() == 0.5


def test_draws_are_uniform():
    torch.manual_seed(0)
    rows = ClassSampler(classes_of(9, 8, 12), concepts=["1"]).draw(4000)
    for side, size in [(0, 8), (1, 21)]:
        for position in (0, 6):
            counts = Counter(rows[:, side, position].tolist())
            assert len(counts) == size and chisquare(list(counts.values())).pvalue > 1e-3


def test_negatives_come_from_siblings():
    rows = ClassSampler(classes_of(8, 8, 8, 8), {"0": "even", "1": "odd", "2": "even", "3": "odd"}).draw(50) // 100
    assert torch.equal(rows[:, 1], (rows[:, 0] + 2) % 4)


def test_too_few_images_names_the_class():
    with pytest.raises(CtxError, match="class 1 has 6 usable images"):
        ClassSampler(classes_of(9, 6, 9)).episodes(5, (6, 6), torch.Generator())


def test_repeats_are_dropped_and_an_image_in_two_classes_is_reported():
    images, digests = [ImageRef(str(i)) for i in range(5)], [b"a", b"a", b"b", b"b", b"c"]
    dataset = Embedded(images, Classes(["x", "y"], [0, 0, 0, 1, 1]), features=torch.eye(5), digests=digests)
    members, skipped = distinct_images(dataset)
    assert members == {"x": [0], "y": [4]} and [path for path, _ in skipped] == ["2", "3"]


@given(st.lists(st.integers(21, 99), min_size=2, max_size=12))
def test_the_split_is_a_partition(sizes):
    members = classes_of(*sizes)
    split = split_classes(members)
    for name, rows in members.items():
        parts = [part[name] for part in (split.train, split.validation, split.test) if name in part]
        assert sorted(row for part in parts for row in part) == rows and min(map(len, parts)) >= 7
    assert (len(split.test) - len(split.train) >= 2) == (len(sizes) >= 5)


def test_the_last_of_each_side_is_the_query_and_unequal_problems_are_padded():
    episodes = problem_episodes([Problem("a", [1, 2, 3], [4, 5, 6]), Problem("b", [7, 8], [9, 10, 11])])
    assert episodes.query.tolist() == [[3, 6], [8, 11]] and episodes.support[:, :3].tolist() == [[1, 2, 4], [7, 9, 10]]
    assert episodes.labels.tolist() == [[1, 1, 0, 0], [1, 0, 0, -1]]


def test_every_pair_of_queries():
    episodes = problem_episodes([Problem("a", list(range(6)), list(range(6, 12)))], every_query=True)
    assert len(set(map(tuple, episodes.query.tolist()))) == 36 and episodes.problem.unique().tolist() == [0]
    assert (torch.cat([episodes.support, episodes.query], 1).sort().values == torch.arange(12)).all()
    assert torch.equal(episodes.labels == 1, episodes.support < 6)


def test_shots_and_flips():
    full = problem_episodes([Problem("a", list(range(7)), list(range(7, 14)))] * 30)
    fewer, flipped = full.with_shots((2, 4), torch.Generator()), full.with_flips(2, torch.Generator())
    assert (
        torch.equal(fewer.labels == 1, fewer.support < 7) and (fewer.labels == torch.tensor([1, 1, 0, 0, 0, 0])).all()
    )
    assert (flipped.labels != full.labels).view(30, 2, 6).sum(2).unique().tolist() == [2]


def test_training_problems_keep_their_queries():
    rows = ProblemSampler([Problem("a", list(range(7)), list(range(7, 14)))]).draw(30)
    assert (rows[..., -1] == torch.tensor([6, 13])).all() and len(rows[:, 0, 0].unique()) > 1


@pytest.mark.parametrize("size", [7, 17, 100, 333])
def test_a_draw_is_a_position_among_the_values_left(size):
    positions = torch.randint(1 << 62, (3, size), generator=torch.Generator()) % (400 - torch.arange(size))
    for drawn, own in zip(distinct(torch.full((3,), 400), size, torch.Generator()), positions, strict=True):
        left = list(range(400))
        assert drawn.tolist() == [left.pop(position) for position in own]
