"""`predict`: ranks images by a concept, by several, or by a run's classes."""

import math
from pathlib import Path

import torch

from ctx_core.backbones import Backbone
from ctx_core.concepts.batches import Batch, batches, find_backbones
from ctx_core.concepts.doubts import Doubts
from ctx_core.concepts.examples import Paths, as_paths
from ctx_core.concepts.judges import Judge, Source, judge_of
from ctx_core.concepts.ranking import Ranking
from ctx_core.errors import CtxError
from ctx_core.runtime import Runtime, keep_freed_memory


@torch.no_grad()
def predict(
    concept: Source | Judge,
    *paths: Paths,
    prior: float | None = None,
    backbone: str | Path | Backbone | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Ranking:
    """Ranks the images in files, folders and feature files. One that cannot be read is listed in `skipped`.

    `concept` is a concept or its file, a folder of them, a run, or a rule from `ctx_logic.combine`.
    `prior` is the share of the images that you expect to be positive. `backbone` finds an encoder that has moved.
    """
    runtime = Runtime.choose(device, precision)
    judge = concept if isinstance(concept, Judge) else judge_of(concept, runtime)
    shift = _shift(judge, prior)
    backbones = find_backbones(judge.needs, backbone)
    judge.prepare(backbones, runtime)
    keep_freed_memory()

    given = [path for each in paths for path in as_paths(each)]
    ranking = Ranking(judge.labels, yes_or_no=judge.even_odds is not None)
    doubts = Doubts({digest for each in judge.concepts for digest in each.digests})
    for batch in batches(given, backbones, runtime, ranking.skipped):
        _check_widths(judge, batch)
        features = {key: matrix.to(runtime.device) for key, matrix in batch.features.items()}
        verdicts = judge(features, shift)
        if verdicts.logit.isnan().any():
            raise CtxError("The concept or run gives NaN for these images. Learn or train it again.")
        doubts.add(batch, verdicts.margin.cpu(), len(ranking))
        ranking.add(batch.images, batch.digests, verdicts, judge.unfamiliar(features))
        ranking.library.update(batch.library)
    if not len(ranking):
        first = "".join(f" could be read, such as {path} ({reason})" for path, reason in ranking.skipped[:1])
        raise CtxError(f"No image{first or ' was found'} in {', '.join(map(str, given[:3]))}. Give other paths.")
    ranking.label_next = [ranking.at(row) for row in doubts.rows()]
    return ranking


def _shift(judge: Judge, prior: float | None) -> float:
    """By Bayes' rule, a change of prior adds a constant to every logit."""
    if prior is None:
        return 0.0
    if not 0 < prior < 1:
        raise CtxError(f"--prior {prior:g} must lie between 0 and 1: for one image in fifty, give 0.02.")
    if judge.even_odds is None:
        raise CtxError("--prior is the share of positives, so it needs one yes-or-no concept or a --rule.")
    return math.log(prior / (1 - prior)) - judge.even_odds


def _check_widths(judge: Judge, batch: Batch) -> None:
    for need in judge.needs:
        if need.width not in (None, width := batch.features[need.fingerprint].shape[1]):
            raise CtxError(f"The concept reads {need.width} channels, and {batch.images[0].path} has {width}.")
