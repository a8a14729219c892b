"""From words and answers to a concept, and from a concept to what it says of a library.

This is all that the labelling loop knows of how concepts search.
"""

import math
import os
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.backbones import Backbone, BackboneId
from ctx_core.concepts.batches import SAMPLE, Batch
from ctx_core.concepts.concept import Concept
from ctx_core.concepts.decisions import labels_of
from ctx_core.concepts.entries import Entries
from ctx_core.concepts.examples import Examples
from ctx_core.concepts.fitting import fitted
from ctx_core.concepts.learning import inherited_examples, likely_names
from ctx_core.concepts.library import Library
from ctx_core.concepts.ranking import Ranking
from ctx_core.concepts.review import Review
from ctx_core.concepts.searching import query_for
from ctx_core.concepts.words import word_features
from ctx_core.errors import CtxError
from ctx_core.labelling.answers import NO, YES
from ctx_core.predictors import NONE, SIDES
from ctx_core.regions import Features
from ctx_core.resolve.classifiers import DEFAULT_CLASSIFIER, StoredClassifier, load_classifiers
from ctx_core.resolve.predictors import find_backbones
from ctx_core.runtime import Runtime
from ctx_core.search.finders import InContext
from ctx_core.search.query import HeldOut

CAUTION = 0.25  # at 1 it is uncertainty sampling. Below, questions lean to matches, since a yes teaches more than a no
ENOUGH_POSITIVES = 3  # with fewer, the cut is a guess, so questions are about the likeliest photos
SUSPECT = 0.1  # an answer is suspect if the other answers give it less than this probability
LEAST_WITNESSES = 3  # on each side


class Learner:
    """Makes concepts with one backbone and classifier. `classes` is empty for yes or no."""

    def __init__(
        self, earlier: Concept | None, classes: Sequence[str], backbone: str | Path | Backbone | None, runtime: Runtime
    ) -> None:
        self.earlier, self.classes, self.runtime = earlier, list(classes), runtime
        self.labels = [*classes, NONE] if classes else [NO, YES]  # what the labels of examples index
        if earlier:
            encoder = find_backbones(earlier.backbones, backbone)[0]
            self.classifier = earlier.classifier.load(encoder, runtime)
        else:
            [self.classifier], encoder = load_classifiers([DEFAULT_CLASSIFIER], runtime, backbone)
        if encoder is None:
            raise CtxError("The concept was fitted on features alone. Name their encoder with `backbone`.")
        self.encoder = encoder
        self._hints = [hint for hint in earlier.classifier.hints if hint != earlier.text] if earlier else []

    def inherited(self) -> Examples | None:
        """The earlier concept's examples, with this learner's labels."""
        if not (earlier := self.earlier) or not earlier.digests:
            return None
        labels = torch.tensor(list(map(self.labels.index, self.labels if earlier.binary else earlier.classes)))
        return inherited_examples(earlier, self.encoder.region_layout())._replace(labels=labels[earlier.labels])

    def read(self, text: str | None) -> None:
        """Stores the features of the words and the classes' names. That takes seconds, the first time."""
        word_features(self.classes and self.labels, text, self._hints, self.encoder, self.runtime)

    def concept(self, text: str | None, examples: Examples) -> Concept:
        """Nothing is fitted until it searches."""
        classes = self.classes and (self.labels if len(self.classes) in examples.labels else self.classes)
        return self._concept(classes, text, self._hints, examples)

    def probe(self, text: str | None, library: Library, rows: list[int]) -> Concept:
        """For one search, by words or by some rows."""
        yes = torch.ones(len(rows), dtype=torch.long)
        digests = [library.digests[row] for row in rows]
        examples = Examples(library.features.take(rows), yes, digests, ~yes.bool(), torch.arange(len(rows)))
        return self._concept([], text, [], examples)

    def library(self, concept: Concept, earlier: Library | None, batches: Sequence[Batch]) -> Library:
        """A longer library, in which the rows of the `earlier` one keep their places."""
        if earlier:
            starts = torch.ones(len(earlier), dtype=torch.bool)
            batches = [Batch(earlier.images, earlier.digests, [earlier.features], starts), *batches]
        digests = [digest for batch in batches for digest in batch.digests]
        sample = Features.join([batch.features[0].take(slice(SAMPLE)) for batch in _first(batches, SAMPLE)])
        distinct = {digest: row for row, digest in enumerate(digests[:SAMPLE])}
        library = Library.of(concept, sample.take([distinct[key] for key in sorted(distinct)]), batches, self.runtime)
        if earlier:  # the first search places every image, and no answer should wait for that
            self.result(concept, library, None)
        return library

    def result(self, concept: Concept, library: Library, threshold: float | None) -> "Result | None":
        """None while there is nothing to look for."""
        queries = (query_for(concept, label) for label in concept.sought)
        ready = all(query.positive.any() or query.text is not None for query in queries)
        return Result(concept, library, threshold) if ready else None

    def lacking(self, text: str | None, labels: Collection[str]) -> list[str]:
        """The labels that a concept file needs an example of, and that are not among these."""
        needed = self.classes or ([] if text or (self._hints and self.encoder.has_text) else [YES])
        return [label for label in needed if label not in labels]

    def names(self, concept: Concept) -> list[str]:
        """What the positives of a yes-or-no concept seem to show. The negatives are too alike to help."""
        if not (concept.binary and concept.labels.any()):
            return []
        features, labels, digests, asked, groups = concept.examples
        rows = labels.nonzero()[:, 0]
        kept = [digests[row] for row in rows]
        positives = Examples(features.take(rows), labels[rows], kept, asked[rows], groups[rows])
        return likely_names(self._concept([], None, [], positives), self.runtime)

    @torch.no_grad()
    def finished(self, concept: Concept) -> Concept:
        """As `learn` would have made it from the same words and examples."""
        self.classifier.hints = list(concept.classifier.hints)
        if len(concept.labels.unique()) == len(concept.classes):
            return fitted(concept, self.classifier, Review(), self.runtime)
        concept.class_names = {SIDES[1]: likely_names(concept, self.runtime)}
        return concept

    def _concept(self, classes: list[str], text: str | None, hints: list[str], examples: Examples) -> Concept:
        words, layout = word_features(classes, text, hints, self.encoder, self.runtime), self.encoder.region_layout()
        key = layout.key if layout and not examples.lack_regions else None
        made_by = BackboneId.of(self.encoder, examples.features.vectors.shape[1])
        stored = StoredClassifier.of(self.classifier)._replace(hints=[*hints, text] if text else hints)
        names, binary = classes or SIDES, not classes
        return Concept(names, binary, examples, text, words, made_by, key, stored, loaded=self.classifier)


class Result:
    """What one concept says of each row of a library."""

    def __init__(self, concept: Concept, library: Library, threshold: float | None = None) -> None:
        self.concept, self.library, self._found = concept, library, library.search(concept, threshold)
        self.decisions, self.verdict, self.threshold = self._found.decisions, self._found.verdict, self._found.threshold
        self.labels = [NO, YES] if concept.binary else labels_of(concept)  # what `decisions.label` indexes

    @property
    def probabilities(self) -> Tensor:
        return self.decisions.logit.sigmoid().float()

    def order(self, label: str | None = None) -> Tensor:
        """Rows, the best first; with `label`, only those that are given it."""
        if label is None:
            return self._order
        wanted = self.labels.index(label) if label in self.labels else -1
        return self._order[self.decisions.label[self._order] == wanted]

    @cached_property
    def _order(self) -> Tensor:
        order = self.decisions.logit.argsort(descending=True, stable=True)
        return torch.cat([order[self.decisions.match[order]], order[~self.decisions.match[order]]])

    def worth(self) -> Tensor:
        """[N]: the log of how much each row's label would teach, p (1 - p)^CAUTION, with p = 1/2 at the cut."""
        if torch.isin(self.concept.labels, torch.tensor(self.concept.sought)).sum() < ENOUGH_POSITIVES:
            return self.decisions.logit.float()
        margin = self.decisions.margin.float() * (2 * self.decisions.match - 1)
        return F.logsigmoid(margin) + CAUTION * F.logsigmoid(-margin)

    def regions(self, rows: Sequence[int]) -> Tensor:
        """[n, 4], or NaN."""
        boxes = self.library.boxes(self._found, rows) if rows else None
        return torch.full((len(rows), 4), math.nan) if boxes is None else boxes

    def threshold_for(self, matches: int) -> float:
        """The probability that lets about so many rows match."""
        logits = self.decisions.logit.double().sort(descending=True).values
        ends = torch.cat([logits[:1] + 1, logits, logits[-1:] - 1])
        return float(ends[min(max(matches, 0), len(logits)) :][:2].mean().sigmoid())

    @cached_property
    def suspects(self) -> Mapping[bytes, str]:
        """Examples that score like the other side when they are held out, the worst first, with their labels."""
        search, suspects = self._found.search, dict[int, float]()
        curves = search.curves(self._found.scores)
        for label, finder, curve in zip(self.concept.sought, search.finders, curves, strict=True):
            if not isinstance(finder, InContext):
                continue
            scores, positive, _ = finder.clues.held_out
            rows = HeldOut.of(query_for(self.concept, label), torch.arange(len(self.concept.digests)).float()).scores
            if len(rows) == len(scores) and min(int(positive.sum()), int((~positive).sum())) >= LEAST_WITNESSES:
                belief = (curve(scores) * (2 * positive - 1)).sigmoid()
                astray = torch.where(positive, scores < scores[~positive].median(), scores > scores[positive].median())
                odd = astray & (belief < SUSPECT)
                suspects |= zip(rows[odd].long().tolist(), belief[odd].tolist(), strict=True)
        _, labels, digests, _, _ = self.concept.examples
        return {digests[row]: self.labels[labels[row]] for row in sorted(suspects, key=suspects.__getitem__)}

    def ranking(self, paths: Sequence[str]) -> Ranking:
        """As `predict` gives one, for the library at these paths."""
        library, entries = self.library, Entries()
        regions, matches = torch.full((len(library), 4), math.nan), self.decisions.match.nonzero()[:, 0]
        regions[matches] = self.regions(matches.tolist())
        entries.add(library.images, library.digests, torch.zeros_like(self.decisions.match), regions)
        ranking = Ranking(labels_of(self.concept), self.concept.binary, entries, self.decisions)
        ranking.threshold, ranking.verdict = self.threshold, self.verdict
        ranking.library = {*filter(os.path.isdir, paths)}
        return ranking


def _first(batches: Sequence[Batch], count: int) -> Sequence[Batch]:
    """As many as hold the first `count` images."""
    ends = torch.tensor([len(batch.images) for batch in batches]).cumsum(0)
    return batches[: int((ends < count).sum()) + 1]
