"""Several concepts as one predictor."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.backbones import Backbone
from ctx_core.concepts.concept import Concept, load_concept
from ctx_core.concepts.files import SUFFIX
from ctx_core.errors import CtxError
from ctx_core.predictors import Judge, Predictor, Sample, Scored, Search, log_odds
from ctx_core.regions import Features
from ctx_core.runtime import Runtime


class ConceptSet(Predictor):
    """Independent concepts. A yes-or-no one is a class called by its key; the others bring their own classes."""

    exclusive = False

    def __init__(self, concepts: Mapping[str, Concept]) -> None:
        if not concepts:
            raise CtxError("Give at least one concept.")
        self.concepts, self.classes = dict(concepts), []
        self.columns: dict[str, range] = {}  # each concept's, among the classes
        for key, concept in concepts.items():
            names = [key] if concept.binary else concept.classes
            self.columns[key] = range(len(self.classes), len(self.classes) + len(names))
            self.classes = [*self.classes, *names]
        distinct = {concept.made_by[1:3]: concept.made_by for concept in concepts.values()}
        self.backbones = list(distinct.values())
        self.reads = [list(distinct).index(concept.made_by[1:3]) for concept in concepts.values()]  # which backbone
        self.reads_regions = any(concept.reads_regions for concept in concepts.values())
        self.digests = {digest for concept in concepts.values() for digest in concept.digests}

    def prepare(self, backbones: Sequence[Backbone | None], runtime: Runtime) -> None:
        for (key, concept), index in zip(self.concepts.items(), self.reads, strict=True):
            concept.prepare([backbones[index]], runtime, key)

    def each(self, features: Tensor) -> Iterator[tuple[Concept, Tensor]]:
        """Every concept, with the features of its own backbone."""
        parts = features.split([backbone.width for backbone in self.backbones], 1)
        return zip(self.concepts.values(), (parts[index] for index in self.reads), strict=True)

    def combine(self, logs: Sequence[Tensor]) -> Tensor:
        """Its log-probabilities from each concept's, which may end in a column for none of its classes."""
        pairs = zip(self.concepts.values(), logs, strict=True)
        return F.logsigmoid(torch.cat([log_odds(own)[:, each.binary : len(each.classes)] for each, own in pairs], 1))

    def log_probabilities(self, features: Tensor) -> Tensor:
        return self.combine([concept.log_probabilities(own) for concept, own in self.each(features)])

    def search(self, sample: Sample | None, runtime: Runtime) -> Search:
        return _Searches(self, sample, runtime)

    def out_of_distribution(self, features: Tensor) -> Tensor:
        return torch.stack([concept.out_of_distribution(own) for concept, own in self.each(features)]).all(0)


class _Searches(Search):
    """Each concept searches just as it would without the others."""

    def __init__(self, concepts: ConceptSet, sample: Sample | None, runtime: Runtime) -> None:
        def own(index: int) -> Sample | None:
            return None if sample is None else lambda: [sample()[index]]

        pairs = zip(concepts.concepts.values(), concepts.reads, strict=True)
        self.concepts, self.searches = concepts, [concept.search(own(index), runtime) for concept, index in pairs]
        self.widths = [search.width for search in self.searches]
        self.width = sum(self.widths)

    def __call__(self, features: Sequence[Features], digests: Sequence[bytes]) -> Scored:
        parts = [search([features[i]], digests) for search, i in zip(self.searches, self.concepts.reads, strict=True)]
        scores = torch.cat([part.scores for part in parts], 1)
        if self.concepts.exclusive or all(part.boxes is None for part in parts):
            return Scored(scores)  # no one region stands for a rule
        boxes = [torch.full((len(scores), 4), torch.nan) if part.boxes is None else part.boxes for part in parts]
        best = torch.stack([part.scores.amax(1) for part in parts]).argmax(0)
        return Scored(scores, torch.stack(boxes)[best, torch.arange(len(scores))])

    def judge(self, scores: Tensor) -> Judge:
        judges = [search.judge(own) for search, own in zip(self.searches, scores.split(self.widths, 1), strict=True)]

        def log_probabilities(scores: Tensor) -> Tensor:
            pairs = zip(judges, scores.split(self.widths, 1), strict=True)
            return self.concepts.combine([judge.log_probabilities(own).double() for judge, own in pairs])

        return Judge(
            log_probabilities,
            self.concepts.combine([judge.prior.double() for judge in judges]),
            max(judge.threshold for judge in judges),
            max((judge.doubt for judge in judges if judge.doubt is not None), default=None),
            max(judge.caveat for judge in judges),
        )


def load_concepts(folder: str | Path) -> dict[str, Concept]:
    """The .ctx files directly inside a folder, by name."""
    files = sorted(p for p in Path(folder).iterdir() if p.suffix.lower() == SUFFIX and not p.name.startswith("."))
    if not files:
        raise CtxError(f"{folder} is not a run and holds no {SUFFIX} files. Give a concept first, then the images.")
    return {path.stem: load_concept(path) for path in files}
