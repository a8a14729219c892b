"""The part of a dataset that may be tested on, and its episodes."""

import logging
from collections.abc import Collection
from typing import Any

import torch

from ctx_core.classifiers.normalization import Statistics
from ctx_core.datasets import Embedded, Problems
from ctx_core.episodes import ClassSampler, Episodes, MulticlassSampler, problem_episodes
from ctx_core.episodes.classes import (
    SHOTS,
    Members,
    declared_split,
    distinct_images,
    read_parents,
    split_classes,
    with_copies,
)
from ctx_core.episodes.multiclass import TooFewClasses
from ctx_core.errors import CtxError
from ctx_core.evaluation.protocol import Protocol, Shots

Sampler = ClassSampler | MulticlassSampler
log = logging.getLogger(__name__)


class TestSet:
    """The test splits of a dataset, without the labelled images and the whole problems whose digests are in `used`."""

    def __init__(self, dataset: Embedded, protocol: Protocol, used: Collection[bytes], needs_training: bool) -> None:
        self.protocol, self.skipped = protocol, list(dataset.skipped)
        self.fixed = isinstance(dataset.layout, Problems)
        self.training_rows: list[int] = []
        self.splits: dict[str, Episodes | Sampler] = {}
        self._supports: dict[str, Any] = {}  # like samplers, for the splits that give only the queries
        spent = set(with_copies(dataset, (row for row, digest in enumerate(dataset.digests) if digest in used)))
        if isinstance(layout := dataset.layout, Problems):
            self._add_problems(layout, spent)
        else:
            members, ambiguous = distinct_images(dataset)
            self.skipped += ambiguous
            if copies := len(dataset.images) - len(ambiguous) - sum(map(len, members.values())):
                log.info("Left out %d copies and near copies of other images.", copies)
            self._add_classes(members, layout.splits, spent, needs_training)
        if not self.splits and spent:
            raise CtxError(
                f"Too little is left to test on: training used {len(spent):,} of these {len(dataset.images):,} images. "
                "Evaluate on other images, or train on a folder that has train and test splits."
            )
        if not self.splits:
            raise CtxError("This dataset has no complete test problems.")

    def _add_problems(self, layout: Problems, spent: set[int]) -> None:
        protocol = self.protocol
        given = {
            "hierarchy": protocol.hierarchy,
            "ways": protocol.ways,
            "queries": protocol.queries,
            "union": protocol.union > 1,
        }
        for name in filter(given.get, given):
            raise CtxError(f"`{name}` applies to labelled images, and this dataset has fixed problems.")
        self.training_rows = sorted({i for p in layout.splits.get("train", []) for i in p.positives + p.negatives})
        for split, problems in layout.with_role("test").items():
            # A benchmark may share some photos between its splits, and keeps its protocol.
            if new := [problem for problem in problems if not spent.issuperset(problem.positives + problem.negatives)]:
                self.splits[split] = problem_episodes(new, layout.every_query)
            if len(new) < len(problems):
                log.info("Left out %d problems of %s that training used.", len(problems) - len(new), split)

    def _add_classes(self, members: Members, splits: list[str] | None, spent: set[int], needs_training: bool) -> None:
        parents, declared = read_parents(self.protocol.hierarchy, list(members)), declared_split(members, splits)
        if not (declared or spent or needs_training):
            self.splits["all"] = self._sampler(members, parents)
            return
        tests = declared.test if declared else members if spent else split_classes(members).test
        held_out = {name: new for name, rows in tests.items() if (new := [i for i in rows if i not in spent])}
        rest = {name: sorted(set(rows) - set(held_out.get(name, ()))) for name, rows in members.items()}
        self.training_rows = sorted(i for rows in (declared.train if declared else rest).values() for i in rows)
        if declared and not spent and len(held_out) < 2:
            raise CtxError("The test split needs two classes with images that are in no other split. Add some.")
        if held_out:
            which = "of the test split" if declared else "that training did not use"
            log.info("Testing only on the %d images %s.", sum(map(len, held_out.values())), which)
        if held_out and (absent := [name for name in members if name not in held_out]):
            log.warning("Left out for having no test image: %s.", ", ".join(absent))

        seen = [name for name in held_out if (spent.intersection(members[name]) if declared else rest[name])]
        unseen = [name for name in held_out if name not in seen]
        groups = {"seen": seen, "unseen": unseen} if spent or not declared else {"test": unseen}
        needed, shortages = self.protocol.most_shots + (self.protocol.queries or 1), {}
        for split, names in groups.items():
            pool = held_out if parents else {name: held_out[name] for name in names}  # siblings, seen or not
            try:
                if declared and any(len(rows) < needed for rows in pool.values()):
                    pool = self._borrow_supports(split, pool, rest, parents, names)
                if (names := [name for name in names if name in pool]) and len(pool) > 1:
                    self.splits[split] = self._sampler(pool, parents, names)
            except TooFewClasses as error:
                shortages[split] = error
        for split, shortage in shortages.items():
            if not self.splits:
                raise shortage
            log.warning("Left out the %s classes: %s", split, shortage)

    def _sampler(self, members: Members, parents: dict[str, str] | None, concepts: list[str] | None = None) -> Sampler:
        protocol = self.protocol
        if not protocol.multiclass:
            return ClassSampler(members, parents, concepts)
        ways = None if protocol.ways == "all" else protocol.ways or 2
        return MulticlassSampler(members, parents, concepts, ways, protocol.union)

    def _borrow_supports(
        self, split: str, pool: Members, rest: Members, parents: dict[str, str] | None, names: list[str]
    ) -> Members:
        """A test split too small for whole episodes gives just the queries. Returns the classes that can be tested."""
        shots = self.protocol.most_shots
        supports = {name: rest[name] for name in pool if len(rest[name]) >= shots}
        if len(supports) < 2 or not (concepts := [name for name in names if name in supports]):
            return pool
        log.info("The test split is too small for %d supports a side, so they come from the other splits.", shots)
        if few := [name for name in pool if name not in supports]:
            log.warning("Left out for having too few images in the other splits: %s.", ", ".join(few))
        self._supports[split] = self._sampler(supports, parents, concepts)
        return {name: pool[name] for name in supports}

    def statistics(self, features: torch.Tensor) -> Statistics | None:
        return Statistics.of(features[self.training_rows]) if len(self.training_rows) > 1 else None

    def episodes(self, split: str, shots: Shots | None, flips: int, seed: int = 0) -> Episodes:
        source, generator = self.splits[split], torch.Generator().manual_seed(seed)
        count, queries, supports = self.protocol.episodes, self.protocol.queries, self._supports.get(split)
        sides = shots or (SHOTS, SHOTS)
        if isinstance(source, ClassSampler):
            episodes = source.episodes(count, sides, generator, supports, queries)
        elif isinstance(source, MulticlassSampler):
            episodes = source.episodes(count, sides[0], generator, supports, queries)
        else:
            episodes = source.with_shots(shots, generator) if shots else source
        return episodes.with_flips(flips, generator) if flips else episodes
