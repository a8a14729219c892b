"""The cues to a class. Each is a direction: among whole images, or among regions, where an image's best one counts."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.classifiers.auto.words import WordSpace
from ctx_core.regions import Regions
from ctx_core.search.context import Context, Lexicon, Placed, RegionContext
from ctx_core.search.query import Query, ridge

EXAMPLES, VOCABULARY, TEXT = range(3)  # where a cue comes from
MOST_EVIDENCE = 16  # more positives than this do not sharpen the choice among the vocabulary's words
MOST_REGION_EXAMPLES = 128  # a side
FOCUS = 1.5  # of the softmax over an example's regions, for each standard deviation


class Cues(NamedTuple):
    """For each of F fits, a direction from each source. One that cannot be had is zero."""

    whole: Tensor  # [F, 3, D]
    regional: Tensor | None  # [F, 3, C]

    def __call__(self, images: Placed) -> Tensor:
        """[N, F, 6]: the readings of the whole image, then those of the best region."""
        whole = (images.unit @ self.whole.flatten(0, 1).T).unflatten(1, (-1, 3))
        if self.regional is None or images.regions is None:
            return F.pad(whole, (0, 3))
        return torch.cat([whole, images.regions.best(self.regional.flatten(0, 1)).unflatten(1, (-1, 3))], 2)


def fit_cues(query: Query, seen: Tensor, context: Context, words: WordSpace | None) -> Cues:
    """`seen` [F, S] says which examples each fit may use."""
    unit, positive = query.examples.unit(), query.positive
    whole, damped = torch.zeros(len(seen), 3, unit.shape[1]), None
    if positive.any():
        whole[:, EXAMPLES] = _regress(context.whitening(unit), positive, seen) @ context.whitening.matrix.T
    if positive.any() and context.lexicon:
        whole[:, VOCABULARY] = _mix_words(context.lexicon, unit @ context.lexicon.directions.T, positive, seen)
    if query.text is not None and words:
        both = torch.stack([query.text, damped := words.direction(query.text)])
        whole[:, TEXT] = (context.sample.unit @ both.T).std(0, correction=0).clamp_min(1e-9).reciprocal() @ both
    if not context.regional:
        return Cues(whole, None)
    regional = torch.zeros(len(seen), 3, context.regional.basis.shape[1])
    if damped is not None:
        regional[:, TEXT] = damped @ context.regional.basis
    if positive.any():
        kept = torch.where(positive, positive.cumsum(0), (~positive).cumsum(0)) <= MOST_REGION_EXAMPLES
        if regions := query.examples.take(kept).regions:
            _fit_regions(regional, regions, positive[kept], seen[:, kept], context.regional, whole[:, EXAMPLES])
    return Cues(whole, regional)


def _fit_regions(
    cues: Tensor, regions: Regions, positive: Tensor, seen: Tensor, context: RegionContext, look: Tensor
) -> None:
    """Fills in cues [F, 3, C]. Words point at a region of each example, and those are then examples in their turn.

    Without words, the examples' `look` [F, D] as a whole does the pointing.
    """
    pointer = look @ context.basis
    if lexicon := context.lexicon:
        cues[:, VOCABULARY] = _mix_words(lexicon, regions.best(lexicon.directions), positive, seen)
        pointer = F.normalize(cues[:, [VOCABULARY, TEXT]], dim=2).sum(1)
    readings = regions.read(pointer)  # [F, S, R]
    attention = (FOCUS * readings / readings.flatten(1).std(1, correction=0).clamp_min(1e-9)[:, None, None]).softmax(2)
    chosen = context.whitening(torch.einsum("fsr,src->fsc", attention, regions.expanded()))
    fits = [_regress(z, positive, rows[None]) for z, rows in zip(chosen, seen, strict=True)]
    cues[:, EXAMPLES] = torch.cat(fits) @ context.whitening.matrix.T


def _regress(z: Tensor, positive: Tensor, seen: Tensor) -> Tensor:
    """Positives aim at 1 and negatives at 0, the library's mean. On whitened z, the penalty stands for the library."""
    return ridge(z, positive, seen, 1 + len(z) / 32)


def _mix_words(lexicon: Lexicon, readings: Tensor, positive: Tensor, seen: Tensor) -> Tensor:
    return choose_words(lexicon.scale(readings), positive, seen) / lexicon.scale.std @ lexicon.directions


def choose_words(readings: Tensor, positive: Tensor, seen: Tensor, shrinkage: float = 16) -> Tensor:
    """[F, V]: softmax(sqrt(n) * gap), from standardized readings [S, V].

    The gap is the positives' mean reading, less what the negatives have above the library's mean, shrunk.
    """
    yes, no = (seen & positive).float(), (seen & ~positive).float()
    count = yes.sum(1, keepdim=True)
    gap = yes @ readings / count.clamp_min(1) - (no @ readings / (no.sum(1, keepdim=True) + shrinkage)).clamp_min(0)
    logs = count.clamp_max(MOST_EVIDENCE).sqrt() * gap
    return (logs - logs.amax(1, keepdim=True)).clamp_min(-30).softmax(1) * (count > 0)  # denormal numbers are slow
