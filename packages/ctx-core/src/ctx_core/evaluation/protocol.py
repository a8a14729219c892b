"""Which episodes a dataset is tested on."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from ctx_core.classifiers import Statistics
from ctx_core.datasets import Embedded, Problems
from ctx_core.episodes import ClassSampler, Episodes, distinct_images, problem_episodes, split_classes
from ctx_core.episodes.classes import SHOTS, Members, read_parents
from ctx_core.errors import CtxError

MAX_EPISODES, MAX_SHOTS = 1_000_000, 1000
Shots = tuple[int, int]
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Protocol:
    """Every combination of `shots` and `flips` is tested."""

    shots: Sequence[Shots | None] = (None,)  # positives and negatives; None is all of a problem's, or 6 + 6
    flips: Sequence[int] = (0,)  # supports a side that get the wrong label
    episodes: int = 2000  # a split, where they are drawn at random
    seed: int = 0
    hierarchy: Path | None = None  # a class,parent CSV: negatives come from siblings

    def __post_init__(self) -> None:
        if not 1 <= self.episodes <= MAX_EPISODES:
            raise CtxError(f"--episodes must be between 1 and {MAX_EPISODES:,}.")
        if not all(1 <= count <= MAX_SHOTS for shots in self.shots if shots for count in shots):
            raise CtxError(f"--shots must be between 1 and {MAX_SHOTS:,}: no side may be empty.")
        if min(self.flips) < 0 or not 0 <= self.seed < 2**63:
            raise CtxError("--flip and --seed must be between 0 and 2^63.")


class TestSet:
    """The test splits of a dataset. Of labelled images, those whose digests are in `used` are left out."""

    def __init__(self, dataset: Embedded, protocol: Protocol, used: Collection[bytes], needs_training: bool) -> None:
        self.protocol, self.skipped = protocol, list(dataset.skipped)
        self.training_rows: list[int] = []
        self.splits: dict[str, Episodes | ClassSampler]
        if isinstance(layout := dataset.layout, Problems):
            if protocol.hierarchy:
                raise CtxError("--hierarchy applies to labelled images, and this dataset has fixed problems.")
            tests = layout.with_role("test")
            self.splits = {split: problem_episodes(problems, layout.every_query) for split, problems in tests.items()}
            self.training_rows = sorted({i for p in layout.splits.get("train", []) for i in p.positives + p.negatives})
        else:
            members, ambiguous = distinct_images(dataset)
            self.skipped += ambiguous
            held_out = {name: [i for i in rows if dataset.digests[i] not in used] for name, rows in members.items()}
            if needs_training and held_out == members:
                held_out = split_classes(members).test
            self.training_rows = sorted({i for name in members for i in set(members[name]) - set(held_out[name])})
            self.splits = dict(self._class_splits(members, held_out))
        if not self.splits:
            raise CtxError("This dataset has no complete test problems.")

    def _class_splits(self, members: Members, held_out: Members) -> dict[str, ClassSampler]:
        parents = read_parents(self.protocol.hierarchy, list(members))
        seen = [name for name in members if held_out[name] != members[name]]
        if not seen:
            return {"all": ClassSampler(members, parents)}
        log.info("Testing only on the %d images that training did not use.", sum(map(len, held_out.values())))
        splits = {"seen": seen, "unseen": [name for name in members if name not in seen]}
        if parents:  # siblings are the negatives, whether seen or not
            return {split: ClassSampler(held_out, parents, names) for split, names in splits.items() if names}
        pools = {split: {name: held_out[name] for name in names} for split, names in splits.items()}
        return {split: ClassSampler(pool) for split, pool in pools.items() if len(pool) > 1}

    def statistics(self, features: torch.Tensor) -> Statistics | None:
        return Statistics.of(features[self.training_rows]) if len(self.training_rows) > 1 else None

    def episodes(self, split: str, shots: Shots | None, flips: int) -> Episodes:
        source, generator = self.splits[split], torch.Generator().manual_seed(self.protocol.seed)
        if isinstance(source, ClassSampler):
            episodes = source.episodes(self.protocol.episodes, shots or (SHOTS, SHOTS), generator)
        else:
            episodes = source.with_shots(shots, generator) if shots else source
        return episodes.with_flips(flips, generator) if flips else episodes
