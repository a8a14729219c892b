"""N-way K-shot episodes, whose ways may be unions of classes."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ctx_core.classifiers.ways import way_names
from ctx_core.episodes.base import Episodes
from ctx_core.episodes.classes import Members
from ctx_core.episodes.draws import distinct
from ctx_core.errors import CtxError

QUERIES = 15
MAX_ROWS = 100_000_000  # of all a split's episodes, which are held in memory
log = logging.getLogger(__name__)


@dataclass
class MulticlassEpisodes(Episodes):
    """Labels run from 0 to C - 1. Each episode is a problem, and `names` are those of the dataset's classes."""

    classes: Tensor  # [E, C, U] indices of `names`; a way is the union of U classes

    @property
    def ways(self) -> int:
        return self.classes.shape[1]

    def way_names(self, episode: int) -> list[str]:
        return way_names(self.names, self.classes[episode])

    def namer(self) -> Callable[[int], str]:
        names, classes = self.names, self.classes
        return lambda episode: "; ".join(way_names(names, classes[episode]))

    def with_flips(self, count: int, generator: torch.Generator) -> "MulticlassEpisodes":
        """With `count` random supports of each way given to the next one."""
        labels = self.labels.clone()
        for label in range(self.ways):
            labels.scatter_(1, self._choose(label, count, generator, "`flips`"), (label + 1) % self.ways)
        return replace(self, labels=labels)


class MulticlassSampler:
    """Draws `ways` ways of `union` classes each, all with the same parent. None is as many ways as there can be.

    `concepts` limits the classes.
    """

    def __init__(
        self,
        members: Members,
        parents: Mapping[str, str] | None = None,
        concepts: Sequence[str] | None = None,
        ways: int | None = None,
        union: int = 1,
    ) -> None:
        families = defaultdict(list)
        for name in concepts or members:
            if members[name]:
                families[parents[name] if parents else ""].append(name)
        most = max(map(len, families.values()), default=0)
        self.ways, self.union = ways or max(2, most // union), union
        if most < (needed := self.ways * union):
            each, lower = (f" of {union} classes each", "`ways` or `union`") if union > 1 else ("", "`ways`")
            raise TooFewClasses(
                f"{self.ways} ways{each} need {needed} classes{' with one parent' * bool(parents)}, "
                f"and there are {most}. Lower {lower}."
            )
        if few := [name for family in families.values() if len(family) < needed for name in family]:
            log.warning("Left out for having too few sibling classes: %s.", ", ".join(few))
        kept = [family for family in families.values() if len(family) >= needed]
        self.concepts = [name for family in kept for name in family]
        self.family_sizes = torch.tensor([len(family) for family in kept])
        self.sizes = torch.tensor([len(members[name]) for name in self.concepts])
        self.rows = torch.tensor([row for name in self.concepts for row in members[name]])

    def episodes(
        self,
        count: int,
        shots: int,
        generator: torch.Generator,
        supports: "MulticlassSampler | None" = None,
        queries: int | None = None,
    ) -> MulticlassEpisodes:
        """With `shots` and `queries` a way, spread evenly over its classes. The default is up to 15 queries.

        `supports`, with other images of the same classes, gives the supports in place of this sampler.
        """
        own_shots = math.ceil(shots / self.union)
        taken = 0 if supports else own_shots
        queries = queries or max(1, min(QUERIES, self.union * (int(self.sizes.min()) - taken)))
        own_queries = math.ceil(queries / self.union)
        if count * (rows := self.ways * (shots + queries)) > MAX_ROWS:
            raise CtxError(f"An episode has {rows:,} images, so `episodes` may be at most {MAX_ROWS // rows:,}.")

        family = torch.arange(count) % len(self.family_sizes)
        first = (self.family_sizes.cumsum(0) - self.family_sizes)[family, None]
        classes = first + distinct(self.family_sizes[family], self.ways * self.union, generator)
        classes = classes.view(count, self.ways, self.union)
        query, support = self._draw(classes, own_queries + taken, generator).split([own_queries, taken], -1)
        if supports:
            support = supports._draw(classes, own_shots, generator)
        support, labels = _dealt(support, shots)
        query, query_labels = _dealt(query, queries)
        return MulticlassEpisodes(support, labels, query, query_labels, torch.arange(count), self.concepts, classes)

    def _draw(self, classes: Tensor, size: int, generator: torch.Generator) -> Tensor:
        """Rows [E, C, U, size] of distinct images."""
        if (smallest := int(self.sizes.min())) < size:
            raise CtxError(
                f"The class {self.concepts[int(self.sizes.argmin())]} has {smallest} usable images, and an episode "
                f"needs {size}. Add images, or lower `shots` or `queries`."
            )
        starts = (self.sizes.cumsum(0) - self.sizes)[classes]
        return self.rows.take(distinct(self.sizes[classes], size, generator).add_(starts[..., None]))


class TooFewClasses(CtxError):
    """Some classes cannot fill an episode."""


def _dealt(rows: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """From rows [E, C, U, K], `size` a way with its classes taking turns [E, C * size], and their labels."""
    labels = torch.arange(rows.shape[1]).repeat_interleave(size).expand(len(rows), -1)
    return rows.mT.flatten(2)[..., :size].flatten(1), labels
