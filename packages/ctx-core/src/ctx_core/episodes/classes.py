"""Random episodes from labelled images, and the split of those images for training."""

import logging
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from ctx_core.datasets import Classes, Embedded
from ctx_core.datasets.base import ROLES
from ctx_core.episodes.base import Episodes, side_labels
from ctx_core.episodes.draws import distinct
from ctx_core.errors import CtxError
from ctx_core.features.copies.grouping import originals
from ctx_core.hierarchy import read_hierarchy
from ctx_core.images import Skipped
from ctx_core.storage.digests import digest_of, rows_by

Members = dict[str, list[int]]  # by class, rows of the feature matrix
SHOTS, QUERIES = 6, 4
UNSEEN_SHARE, TEST_SHARE, VALIDATION_SHARE = 0.25, 0.25, 0.15
log = logging.getLogger(__name__)


def distinct_images(dataset: Embedded) -> tuple[Members, list[Skipped]]:
    """Each class's images in order of content, one for all near copies; and those left out for being in two classes.

    Of copies in several splits, one in the earliest split stays, so what trains or validates is never tested on.
    """
    assert isinstance(dataset.layout, Classes)
    names, labels, original = dataset.layout.names, dataset.layout.labels, originals(dataset)
    rank = [ROLES.index(role) if role else len(ROLES) for role in dataset.layout.splits or ["train"] * len(labels)]
    ambiguous: list[Skipped] = []
    kept: dict[tuple[int, bytes], int] = {}
    for _, rows in sorted(rows_by(dataset.digests).items()):
        if len(classes := {names[labels[row]] for row in rows}) > 1:
            reason = f"the same image is in {' and '.join(sorted(classes))}"
            ambiguous += [Skipped(dataset.images[row].path, reason) for row in rows]
            continue
        group = labels[rows[0]], original[rows[0]]
        kept[group] = min([kept.get(group, rows[0]), *rows], key=rank.__getitem__)
    members: Members = {name: [] for name in names}
    for (label, _), row in kept.items():
        members[names[label]].append(row)
    return members, ambiguous


def with_copies(dataset: Embedded, rows: Iterable[int]) -> list[int]:
    """These rows and those of their near copies."""
    original = originals(dataset)
    wanted = {original[row] for row in rows}
    return [row for row, digest in enumerate(original) if digest in wanted]


def read_parents(hierarchy: Path | None, classes: Sequence[str]) -> dict[str, str] | None:
    """Each class's first parent."""
    if hierarchy is None:
        return None
    parents = dict(zip(classes, read_hierarchy(hierarchy, classes).parents, strict=True))
    return {name: own[0] if own else "" for name, own in parents.items()}


@dataclass
class ClassSplit:
    """Training sees `train`. `test` holds new images of the same classes, and every image of the others."""

    train: Members
    validation: Members
    test: Members


def declared_split(members: Members, splits: Sequence[str] | None) -> ClassSplit | None:
    """The split that the data came with, if it has a test. Each part lists only the classes that it has."""
    if not splits or "test" not in splits:
        return None
    parts = ({name: [i for i in rows if splits[i] == role] for name, rows in members.items()} for role in ROLES)
    return ClassSplit(*({name: rows for name, rows in part.items() if rows} for part in parts))


def split_classes(members: Members) -> ClassSplit:
    """Holds out a quarter of the classes (from five classes up), and two fifths of the other classes' images.

    It depends on names and content alone, so that runs from different seeds share their test images.
    """
    held_out = max(2, math.ceil(UNSEEN_SHARE * len(members))) if len(members) >= 5 else 0
    unseen = sorted(members, key=lambda name: digest_of(os.fsencode(name)))[:held_out]
    split, side = ClassSplit({}, {}, {}), SHOTS + 1
    for name, rows in members.items():
        if name in unseen:
            split.test[name] = rows
            continue
        if len(rows) < 3 * side:
            raise CtxError(f"The class {name} has {len(rows)} distinct images; holding some out needs {3 * side}.")
        test = max(side, round(TEST_SHARE * len(rows)))
        validation = test + max(side, round(VALIDATION_SHARE * len(rows)))
        split.test[name], split.validation[name] = rows[:test], rows[test:validation]
        split.train[name] = rows[validation:]
    return split


class ClassSampler(nn.Module):
    """Draws, on its device, positives from one class and negatives from the other classes with the same parent.

    Without `parents`, all classes are siblings. `concepts` limits which classes may be the positive one.
    """

    rows: Tensor  # every image, by parent and then by class
    ranges: Tensor  # [concepts, 4]: where in `rows` the class starts, its size, where its family starts, and the rest

    def __init__(
        self,
        members: Members,
        parents: Mapping[str, str] | None = None,
        concepts: Sequence[str] | None = None,
    ) -> None:
        super().__init__()
        families = defaultdict(list)
        for name in members:
            families[parents[name] if parents else ""].append(name)
        rows: list[int] = []
        ranges = {}
        for family in families.values():
            first, total = len(rows), sum(len(members[name]) for name in family)
            for name in family:
                if len(family) > 1:
                    ranges[name] = (len(rows), len(members[name]), first, total - len(members[name]))
                rows += members[name]
        self.concepts = [name for name in concepts or members if name in ranges]
        if not self.concepts:
            raise CtxError(f"Episodes need two classes{' with one parent' if parents else ''}: no negatives are left.")
        if alone := [name for name in concepts or members if name not in ranges]:
            log.warning("Left out for having no sibling class: %s.", ", ".join(alone))
        self.register_buffer("rows", torch.tensor(rows, dtype=torch.long), persistent=False)
        self.register_buffer("ranges", torch.tensor([ranges[name] for name in self.concepts]), persistent=False)

    def draw(self, count: int) -> Tensor:
        """Rows [count, 2, 7] of distinct images: the positives, then the negatives."""
        concept = torch.randint(len(self.ranges), (count,), device=self.rows.device)
        return self._draw(concept, SHOTS + 1, None)

    def episodes(
        self,
        count: int,
        shots: tuple[int, int],
        generator: torch.Generator,
        supports: "ClassSampler | None" = None,
        queries: int | None = None,
    ) -> Episodes:
        """Test episodes, with each concept in turn and `queries` a side. The default is up to four.

        `supports`, with other images of the same concepts, gives the supports in place of this sampler.
        """
        concept = torch.arange(count) % len(self.concepts)
        if supports is None:
            spare = self._spare(shots, queries or 1)
            queries = queries or min(QUERIES, spare)
            images = self._draw(concept, queries + max(shots), generator)
        else:
            supports._spare(shots, 0)
            spare = self._spare((0, 0), queries or 1)
            queries = queries or min(QUERIES, spare)
            drawn = self._draw(concept, queries, generator), supports._draw(concept, max(shots), generator)
            images = torch.cat(drawn, 2)
        support = torch.cat([images[:, side, queries : queries + shots[side]] for side in (0, 1)], 1)
        query, names = images[..., :queries].flatten(1), [self.concepts[index] for index in concept.tolist()]
        labels = side_labels(count, *shots), side_labels(count, queries, queries)
        return Episodes(support, labels[0], query, labels[1], torch.arange(count), names)

    def _spare(self, shots: tuple[int, int], queries: int) -> int:
        """How many images the smallest side has beyond its supports, which must be at least `queries`."""
        room = self.ranges[:, 1::2] - torch.tensor(shots)
        if room.min() < queries:
            index, side = divmod(int(room.argmin()), 2)
            asked = f" and {queries} `queries`" if queries > 1 else " and a query" * queries
            raise CtxError(
                f"The class {self.concepts[index]} has {int(self.ranges[index, 1 + 2 * side])} usable "
                f"{('images', 'negatives')[side]}, too few for {shots[side]} supports{asked}. "
                "Add images or lower `shots`."
            )
        return int(room.min())

    def _draw(self, concept: Tensor, size: int, generator: torch.Generator | None) -> Tensor:
        start, own, family_start, others = self.ranges[concept, :, None].unbind(1)
        positive, negative = distinct(torch.cat([own, others], 1), size, generator).unbind(1)
        negative = family_start + negative
        negative += own * (negative >= start)  # step over the class itself
        return self.rows[torch.stack([start + positive, negative], 1).clamp_(max=len(self.rows) - 1)]
