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
from ctx_core.predictors import Predictor, log_odds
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
        self._reads = [list(distinct).index(concept.made_by[1:3]) for concept in concepts.values()]
        self.digests = {digest for concept in concepts.values() for digest in concept.digests}

    def prepare(self, backbones: Sequence[Backbone | None], runtime: Runtime) -> None:
        for (key, concept), index in zip(self.concepts.items(), self._reads, strict=True):
            concept.prepare([backbones[index]], runtime, key)

    def each(self, features: Tensor) -> Iterator[tuple[Concept, Tensor]]:
        """Every concept, with the features of its own backbone."""
        parts = features.split([backbone.width for backbone in self.backbones], 1)
        return zip(self.concepts.values(), (parts[index] for index in self._reads), strict=True)

    def log_probabilities(self, features: Tensor) -> Tensor:
        odds = [log_odds(concept.log_probabilities(own))[:, concept.binary :] for concept, own in self.each(features)]
        return F.logsigmoid(torch.cat(odds, 1))

    def out_of_distribution(self, features: Tensor) -> Tensor:
        return torch.stack([concept.out_of_distribution(own) for concept, own in self.each(features)]).all(0)


def load_concepts(folder: str | Path) -> dict[str, Concept]:
    """The .ctx files directly inside a folder, by name."""
    files = sorted(p for p in Path(folder).iterdir() if p.suffix.lower() == SUFFIX and not p.name.startswith("."))
    if not files:
        raise CtxError(f"{folder} is not a run and holds no {SUFFIX} files. Give a concept first, then the images.")
    return {path.stem: load_concept(path) for path in files}
