"""Scores an image against a library: cues, weighed by their held-out evidence, for the image and its neighbours."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.classifiers.auto.words import WordSpace
from ctx_core.search.context import Context, Placed, Scale
from ctx_core.search.cues import TEXT, fit_cues
from ctx_core.search.query import HeldOut, Query

# Seven cues: examples, vocabulary and text in the whole image, the same in its best region, and the classifier.
WHOLE, REGIONAL, OPINION = slice(0, 3), slice(3, 6), 6
PRIOR = ((1.0, 1.0, 1.0, 2.0, 1.0, 1.5, 1.0), (1.0, 1.0, 1.0, 2.0, 1.0, 0.75, 0.0))  # the image's own; its neighbours'
SHARPNESS, MOST_EVIDENCE = 0.3, 12  # evidence counts for SHARPNESS * (n + 1), up to this many positives
TEXT_LEAD = 3.4  # the text's log weight starts this / (n + 1) ahead
UNTESTED = 1.5  # the evidence granted to cues from a single positive, which cannot be held out
TOP = 0.02  # ranks within about this share of the library count alike
LEAST_TRUST = 0.15  # a classifier with a smaller share is not worth running
USUAL_NEIGHBOURS = 0.45  # their share of the weight where they neither help nor harm


class Ranker(NamedTuple):
    """score(x) = whole . x + weights . x's best regions + trust * opinion + its neighbours' mean vote + bias

    Concept files store it, so this formula must never change.
    """

    whole: Tensor  # [D]
    regional: Tensor  # [3, C]; C is 0 without regions
    weights: Tensor  # [3]
    trust: Tensor
    votes: Tensor  # [M, 1]
    bias: Tensor
    guess: Tensor  # [2] the slope and intercept that give the regions' term from the rest, for images without them

    def __call__(self, images: Placed, opinions: Tensor | None) -> Tensor:
        """[N], with mean 0 and standard deviation 1 in the context. Images do not affect each other."""
        scores = images.unit @ self.whole + images.average(self.votes)[:, 0] + self.bias
        scores = scores if opinions is None else scores + self.trust * opinions
        if images.regions and self.regional.numel():
            return scores + images.regions.best(self.regional) @ self.weights
        return scores + self.guess[0] * scores + self.guess[1]


def fit_ranker(query: Query, context: Context, words: WordSpace | None) -> tuple[Ranker, HeldOut, float]:
    """With the examples' scores, and the neighbours' share beyond the usual, or 0 where evidence could not tell."""
    fold, seen = query.folds()
    cues, placed = fit_cues(query, seen, context, words), context.graph.place(query.examples)
    readings = F.pad(cues(context.sample), (0, 1))  # [M, F, 7]
    tested = F.pad(cues(placed), (0, 1))  # [S, F, 7]
    if (opinions := query.opinions) and opinions.held_out is not None and opinions.sample is not None:
        readings[..., OPINION], tested[..., OPINION] = opinions.sample[:, None], opinions.held_out[:, None]

    def around(images: Placed, values: Tensor) -> Tensor:
        return images.average(values.flatten(1)).unflatten(1, values.shape[1:])

    scale = Scale.of(readings)
    own = scale(readings)
    spread = (own + around(context.sample, own)) / 2  # so that neighbours' neighbours count too
    sample = torch.stack([own, around(context.sample, spread)], 2)  # [M, F, 2, 7]
    examples = torch.stack([scale(tested), around(placed, spread)], 2)[torch.arange(len(fold)), fold]  # [S, 2, 7]

    shares = _weigh(sample[:, 0], examples, query)
    total = Scale.of(sample.flatten(2) @ shares.flatten())  # [F]
    scores = (examples.flatten(1) @ shares.flatten() - total.mean[fold]) / total.std[fold]
    if query.n_positives == 1 and query.text is None:
        scores = scores.masked_fill(query.positive, torch.nan)  # nothing is left to score it by
    direct, indirect = shares[0] / total.std[0] / scale.std[0], shares[1] / total.std[0]
    ranker = Ranker(
        whole=direct[WHOLE] @ cues.whole[0],
        regional=torch.empty(3, 0) if cues.regional is None else cues.regional[0],
        weights=direct[REGIONAL],
        trust=direct[OPINION],
        votes=spread[:, 0] @ indirect[:, None],
        bias=-direct @ scale.mean[0] - total.mean[0] / total.std[0],
        guess=torch.zeros(2),
    )
    regional = readings[:, 0, REGIONAL] @ ranker.weights
    rest = ranker(context.sample._replace(regions=None), readings[:, 0, OPINION])
    slope = (rest - rest.mean()) @ regional / (rest - rest.mean()).square().sum().clamp_min(1e-9)
    ranker = ranker._replace(guess=torch.stack([slope, regional.mean() - slope * rest.mean()]))
    decided = query.n_positives > 1 and shares[1].any()
    return ranker, HeldOut.of(query, scores), float(shares[1].sum()) - USUAL_NEIGHBOURS if decided else 0.0


def _weigh(sample: Tensor, examples: Tensor, query: Query) -> Tensor:
    """Shares [2, 7] in proportion to prior * exp(sharpness * evidence), from the sample's and the held-out readings.

    Evidence is the mean of -log(the share of the library and the negatives that outrank a positive).
    """
    count, positive, logs = query.n_positives, query.positive, torch.tensor(PRIOR).log()
    if query.opinions and query.opinions.decisive:
        return F.pad(torch.ones(1, 1), (OPINION, 0, 0, 1))
    if count:
        is_text = torch.arange(logs.shape[1]) % 3 == TEXT
        outranked = _above(sample, examples[positive])
        if negatives := int((~positive).sum()):
            outranked = outranked.lerp(_above(examples[~positive], examples[positive]), negatives / (negatives + 32))
        evidence = -(outranked + TOP).log().mean(0)
        if count == 1:
            evidence = evidence.where(is_text, UNTESTED)
        logs = logs + SHARPNESS * (min(count, MOST_EVIDENCE) + 1) * evidence + is_text * TEXT_LEAD / (count + 1)
    weights = (logs - logs.max()).exp() * (sample.abs().amax(0) > 0)
    weights[0, OPINION] *= weights[0, OPINION] > LEAST_TRUST * weights.sum()
    return weights / weights.sum().clamp_min(1e-30)


def _above(rivals: Tensor, values: Tensor) -> Tensor:
    """The share of rivals [M, ...] above each of values [S, ...]; ties count half."""
    ordered, wanted = rivals.flatten(1).T.contiguous().sort().values, values.flatten(1).T.contiguous()
    below = torch.searchsorted(ordered, wanted) + torch.searchsorted(ordered, wanted, right=True)
    return (1 - below.T / (2 * len(rivals))).reshape(values.shape)
