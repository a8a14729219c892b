"""`predict`: ranks images by any predictor."""

import math
from collections.abc import Mapping
from pathlib import Path

import torch

from ctx_core.backbones import Backbone
from ctx_core.concepts.batches import batches
from ctx_core.concepts.concept import Concept, load_concept
from ctx_core.concepts.decisions import decide, labels_of
from ctx_core.concepts.ranking import Ranking
from ctx_core.concepts.sets import ConceptSet, load_concepts
from ctx_core.concepts.uncertainty import UncertaintySampler
from ctx_core.datasets.inputs import Data, as_paths
from ctx_core.errors import CtxError
from ctx_core.predictors import Predictor
from ctx_core.resolve.models import load_run
from ctx_core.resolve.predictors import RunPredictor, find_backbones
from ctx_core.runtime import Runtime, keep_freed_memory
from ctx_core.storage.runs import is_run

Source = str | Path | Predictor | Mapping[str, Concept]


@torch.no_grad()
def predict(
    concept: Source,
    *images: Data,
    prior: float | None = None,
    backbone: str | Path | Backbone | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Ranking:
    """Ranks images, or features. One that cannot be read is listed in `skipped`.

    `concept` is a concept or its file, a folder of them, a run, or any other `Predictor`, such as a rule.
    `prior` is the share of the images that you expect to be positive. `backbone` finds an encoder that has moved.
    """
    runtime = Runtime.choose(device, precision)
    predictor = load_predictor(concept, runtime)
    shift = _shift(predictor, prior)
    backbones = find_backbones(predictor.backbones, backbone)
    predictor.prepare(backbones, runtime)
    keep_freed_memory()

    ranking = Ranking(labels_of(predictor), yes_or_no=predictor.even_odds is not None)
    sampler = UncertaintySampler(set(predictor.digests))
    for batch in batches(images, predictor.backbones, backbones, runtime, ranking.skipped):
        features = batch.features.to(runtime.device)
        decisions = decide(predictor, predictor.log_probabilities(features), shift)
        if decisions.logit.isnan().any():
            raise CtxError("The concept or run gives NaN for these images. Learn or train it again.")
        sampler.add(batch, decisions.margin.cpu(), ranking.n_rows)
        ranking.add(batch.images, batch.digests, decisions, predictor.out_of_distribution(features))
        ranking.library.update(batch.library)
    if not len(ranking):
        first = "".join(f" could be read, such as {path} ({reason})" for path, reason in ranking.skipped[:1])
        where = ", ".join([path for each in images for path in as_paths(each) or ()][:3]) or "`images`"
        raise CtxError(f"No image{first or ' was found'} in {where}. Give other paths.")
    ranking.label_next = [ranking.at(row) for row in sampler.rows()]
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


def _shift(predictor: Predictor, prior: float | None) -> float:
    """By Bayes' rule, a change of prior adds a constant to every logit."""
    if prior is None:
        return 0.0
    if not 0 < prior < 1:
        raise CtxError(f"`prior` {prior:g} must lie between 0 and 1: for one image in fifty, give 0.02.")
    if predictor.even_odds is None:
        raise CtxError("`prior` is the share of positives, so it needs one yes-or-no concept or a rule.")
    return math.log(prior / (1 - prior)) - predictor.even_odds
