"""A library in memory, to search again and again as a concept gains examples."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from ctx_core.backbones import Backbone
from ctx_core.concepts.batches import Batch, Stream
from ctx_core.concepts.concept import Concept
from ctx_core.concepts.decisions import Decisions, Wishes, decide, verdict_on
from ctx_core.concepts.examples import Examples
from ctx_core.concepts.searching import ConceptSearch, context_for
from ctx_core.concepts.uncertainty import CHOSEN, worth_labelling
from ctx_core.concepts.verdict import Verdict
from ctx_core.datasets.inputs import Data
from ctx_core.regions import Features
from ctx_core.runtime import Runtime
from ctx_core.search.context import Graph, Placed
from ctx_core.storage.digests import pack_digests, rows_by

SHORTLIST = 4096  # images whose regions are read


class Found(NamedTuple):
    """What one search says of each row of a `Library`. Examples have the probability of their label."""

    decisions: Decisions  # `logit`, `label`, `match` and `margin`, [N] each
    verdict: Verdict
    threshold: float
    scores: Tensor  # [N, K], infinite for examples
    search: ConceptSearch


class Library:
    """Images as `concept` sees them, at about 11 kB each. Any concept of that backbone may then search them."""

    @torch.no_grad()
    def __init__(
        self,
        concept: Concept,
        *images: Data,
        backbone: str | Path | Backbone | None = None,
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        runtime = Runtime.choose(device, precision)
        stream = Stream.of(concept, images, backbone, runtime)
        self._hold(concept, stream.sample()[0], list(stream), runtime)
        self.skipped = stream.skipped

    @classmethod
    @torch.no_grad()
    def of(cls, concept: Concept, sample: Features, batches: Sequence[Batch], runtime: Runtime) -> "Library":
        """From images that are already encoded, and the sample of them that is their context."""
        library = cls.__new__(cls)
        library._hold(concept, sample, batches, runtime)
        library.skipped = []
        return library

    def _hold(self, concept: Concept, sample: Features, batches: Sequence[Batch], runtime: Runtime) -> None:
        self._runtime, self._encoder, self._context = runtime, concept.encoder, context_for(concept, sample, runtime)
        self.images = [image for batch in batches for image in batch.images]
        self.digests = [digest for batch in batches for digest in batch.digests]
        self.features = Features.join([batch.features[0] for batch in batches])
        self._starts = torch.cat([batch.starts for batch in batches])
        self._rows, self._packed = rows_by(self.digests), pack_digests(self.digests)
        self._placements: dict[Graph | None, Placed] = {}

    def __len__(self) -> int:
        return len(self.images)

    def teach(self, concept: Concept, answers: Mapping[int, int]) -> Concept:
        """The concept with these rows as further examples, each with its label: True, False or a class's index."""
        rows, count = list(answers), len(answers)
        labels, digests = torch.tensor([int(answers[row]) for row in rows]).long(), [self.digests[row] for row in rows]
        asked = torch.ones(count, dtype=torch.bool)
        return concept.with_examples(Examples(self.features.take(rows), labels, digests, asked, torch.arange(count)))

    @torch.no_grad()
    def search(self, concept: Concept, threshold: float | None = None) -> Found:
        """As `predict`, except that regions are read only for the likeliest few thousand images."""
        concept.prepare([self._encoder], self._runtime)
        context = self._context if concept.layout or not self._context else self._context._replace(regional=None)
        search = ConceptSearch(concept, context, self._runtime)
        placed, opinions = [self._placed(each.graph) for each in search.finders], search.opinions(self.features.vectors)
        if len(self) > SHORTLIST or not concept.layout:
            scores = search.scores([each._replace(regions=None) for each in placed], opinions)
            if concept.layout:
                rows = scores.amax(1).topk(SHORTLIST, sorted=False).indices
                scores[rows] = search.scores(
                    [each.take(rows) for each in placed], None if opinions is None else opinions[rows]
                )
        else:
            scores = search.scores(placed, opinions)
        if rows_known := [row for digest in concept.digests for row in self._rows.get(digest, ())]:
            scores[rows_known] = search.certain([self.digests[row] for row in rows_known])
        judge = search.judge(scores)
        decisions, threshold = decide(concept, judge, scores, Wishes(threshold=threshold))
        verdict = verdict_on(decisions, judge, self._starts)
        assert verdict is not None
        return Found(decisions, verdict, threshold, scores, search)

    def doubtful(self, found: Found, count: int = CHOSEN) -> list[int]:
        """Varied rows near the boundary that are not examples yet."""
        return worth_labelling(found.decisions.margin, self.features.vectors, self._packed, found.search.known, count)

    def boxes(self, found: Found, rows: Sequence[int]) -> Tensor | None:
        """[n, 4]: the best region of each of these rows, or NaN."""
        return found.search.boxes(self.features.take(list(rows)), found.scores[list(rows)])

    def _placed(self, graph: Graph | None) -> Placed:
        if graph not in self._placements:
            self._placements[graph] = self._place(graph)
        return self._placements[graph]

    def _place(self, graph: Graph | None) -> Placed:
        if graph is None:
            return Placed.nowhere(self.features)
        parts = (graph.place(Features(vectors))[2:] for vectors in self.features.vectors.split(SHORTLIST))
        return Placed(self.features.unit(), self.features.regions, *map(torch.cat, zip(*parts, strict=True)))
