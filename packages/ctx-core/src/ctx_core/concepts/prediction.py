"""`predict`: ranks images by any predictor."""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from ctx_core.backbones import Backbone
from ctx_core.concepts.batches import Stream
from ctx_core.concepts.concept import Concept, load_concept
from ctx_core.concepts.decisions import AT_ONCE, Wishes, decide, labels_of, verdict_on
from ctx_core.concepts.entries import Entries
from ctx_core.concepts.quick import glance_for, looked_at_quickly
from ctx_core.concepts.ranking import Ranking
from ctx_core.concepts.sets import ConceptSet, load_concepts
from ctx_core.concepts.uncertainty import sketch, worth_labelling
from ctx_core.datasets.inputs import Data
from ctx_core.errors import CtxError
from ctx_core.predictors import Judge, Predictor, Scored, side_by_side
from ctx_core.regions import Features
from ctx_core.resolve.models import load_run
from ctx_core.resolve.predictors import RunPredictor
from ctx_core.runtime import Runtime, keep_freed_memory
from ctx_core.storage.columns import Column
from ctx_core.storage.runs import is_run

Source = str | Path | Predictor | Mapping[str, Concept]


@torch.no_grad()
def predict(
    concept: Source,
    *images: Data,
    alone: bool = False,
    quick: bool = False,
    threshold: float | None = None,
    prior: float | None = None,
    backbone: str | Path | Backbone | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Ranking:
    """Ranks images, or features, with each other as context unless `alone`. One that cannot be read is `skipped`.

    `concept` is a concept or its file, a folder of them, a run, or any other `Predictor`, such as a rule.
    `threshold` is the probability above which an image matches. `prior` is the share of the images that you expect to
    be positive. Both are estimated unless given. `backbone` finds an encoder that has moved. With `quick`, a
    cheaper encoder sees the new images first, and the full one only those that could match.
    """
    runtime, wishes = Runtime.choose(device, precision), Wishes(prior, threshold)
    predictor = load_predictor(concept, runtime)
    wishes.check(predictor)
    if quick and alone:
        raise CtxError("`quick` learns from the library, which `alone` forbids. Give one of them.")
    stream = Stream.of(predictor, images, backbone, runtime)
    keep_freed_memory()
    if quick:
        stream = looked_at_quickly(stream, predictor, wishes)
    elif not alone and glance_for(stream):
        stream.advice = " With `quick` this one takes about half as long or less, and may miss a few matches."
    search = predictor.search(None if alone else stream.sample, runtime)

    def score(features: list[Features], digests: list[bytes]) -> tuple[Scored, Tensor, Tensor]:
        vectors = side_by_side(features)
        unfamiliar = predictor.out_of_distribution(vectors.to(runtime.device))
        return search(features, digests), unfamiliar.cpu(), sketch(vectors)

    entries, scores, sketches, starts = Entries(), Column(), Column(), Column()
    for batch, (scored, unfamiliar, sketched) in stream.map(score):
        entries.add(batch.images, batch.digests, unfamiliar, scored.boxes)
        scores.add(scored.scores)
        sketches.add(sketched)
        starts.add(batch.starts)

    judge = search.judge(scores.rows)
    decisions, threshold = decide(predictor, judge, scores.rows, wishes)
    tags = None if predictor.exclusive else _probabilities(judge, scores.rows)
    ranking = Ranking(labels_of(predictor), predictor.even_odds is not None, entries, decisions, tags)
    doubtful = worth_labelling(decisions.margin, sketches.rows, entries.digests.rows, set(predictor.digests))
    ranking.label_next, ranking.threshold = list(ranking.at(torch.tensor(doubtful, dtype=torch.long))), threshold
    ranking.verdict = verdict_on(decisions, judge, starts.rows)
    ranking.skipped, ranking.library = stream.skipped, stream.sources.folders
    return ranking


def load_predictor(source: Source, runtime: Runtime | None = None) -> Predictor:
    """A concept from its file, a `ConceptSet` from a folder or a mapping, or the classes of a run."""
    if isinstance(source, Predictor):
        return source
    if isinstance(source, Mapping):
        return ConceptSet(source)
    if is_run(source):
        runtime = runtime or Runtime.choose()
        return RunPredictor(source, load_run(source, device=str(runtime.device), precision=runtime.precision))
    return ConceptSet(load_concepts(source)) if Path(source).is_dir() else load_concept(source)


def _probabilities(judge: Judge, scores: Tensor) -> Tensor:
    column = Column()
    for some in scores.split(AT_ONCE):
        column.add(judge.log_probabilities(some).exp().float())
    return column.rows
