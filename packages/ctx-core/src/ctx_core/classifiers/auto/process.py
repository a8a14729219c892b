"""Gaussian-process regression of the signs, without and with the direction that the words suggest."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.classifiers.auto.boundary import Boundary, closeness
from ctx_core.classifiers.auto.distractors import Distractors, fit_distractors
from ctx_core.classifiers.auto.sides import Sides
from ctx_core.classifiers.auto.words import Words
from ctx_core.classifiers.linear_algebra import BLOCK, MANY, products, solve_with_diagonal

SHRINKAGE = 0.6  # of each channel's variance, towards the typical channel's
LINEAR, RADIAL, TEXT = 0.1, 1.0, 1.1  # the kernels' weights
NOISE = 0.4  # variance of a label, where the sides are equal
WORD_VARIANCE = 0.7  # prior of the weight on the words' direction
BALANCE = 0.4  # the power of a side's relative size by which its noise grows
STATISTICS = 17  # of how well an episode went; the last seven are zero without words


class Fit(NamedTuple):
    """Two boundaries with the same centre and gain, each zero halfway between the sides' mean scores."""

    plain: Boundary
    correction: Boundary  # what the words add
    distractors: Distractors | None
    statistics: Tensor  # [B, STATISTICS] how well all did, for the gate


def fit_process(support: Tensor, sides: Sides, words: Words | None) -> Fit:
    """For finite support [B, S, D], of unit length if there are words."""
    centre, gain = _standardizer(support, sides)
    z = (support - centre[:, None]) * gain[:, None] * sides.kept[..., None]
    suggested, worded = torch.zeros_like(sides.sign), None  # each support along the words' direction, and along all
    if words:
        evidence = words.evidence(support, sides)
        if support.shape[1] < MANY:
            worded = evidence.readings
        else:  # the same products, in fewer channels
            worded = products(support - centre[:, None], words.root.T).div_(evidence.unit[..., None])
        mixture = evidence.log_weight.softmax(-1)
        suggested = (mixture[:, None] @ evidence.readings.mT)[:, 0]
        spread = sides.means(suggested.square()).mean(1, keepdim=True).sqrt().clamp_min(1e-3)
        suggested, direction = suggested / spread, mixture / spread

    side_size = (sides.count[:, None] @ sides.member)[:, 0] / sides.count.prod(1, keepdim=True).sqrt()
    noise = torch.where(sides.kept, NOISE * side_size.clamp_min(1e-6) ** BALANCE, 1)
    kernel, overlap = _kernel(z, worded, sides)
    kernel.diagonal(dim1=1, dim2=2).add_(noise)
    solved, precision = solve_with_diagonal(kernel, torch.stack([sides.sign, suggested], 1), sides.member)
    dual, explained = solved.unbind(1)
    # Adding suggested x suggested to the kernel changes the solution by a multiple of what the kernel cannot explain.
    strength = (suggested * dual).sum(1, keepdim=True) / (1 / WORD_VARIANCE + (suggested * explained).sum(1, True))
    duals = torch.stack([dual, -strength * explained], 1)  # [B, 2, S]
    fitted = torch.stack([sides.sign - noise * dual, strength * noise * explained], 1)

    weights = LINEAR * duals @ z
    if words:
        along_words = TEXT / len(words.names) * duals @ evidence.readings
        along_words = along_words + F.pad((strength * direction)[:, None], (0, 0, 1, 0))
        weights = weights + words.mix(along_words) / (evidence.unit * gain)[:, None]
    biases = duals.sum(-1) - (fitted * sides.balance).sum(-1)
    plain, correction = (Boundary(centre, gain, weights[:, i], biases[:, i], RADIAL * duals[:, i]) for i in (0, 1))

    held_out = sides.sign - dual / precision  # each support's score without its own label
    statistics = _statistics_of_features(z, overlap, held_out - (fitted[:, :1] * sides.balance).sum(-1), sides)
    distractors = None
    if words:
        distractors, excess = fit_distractors(support, sides, words.rivals, evidence.unit)
        statistics += [*_statistics_of_words(evidence.effect, mixture, suggested, sides), excess.asinh()]
    return Fit(plain, correction, distractors, F.pad(torch.stack(statistics, 1), (0, STATISTICS - len(statistics))))


def _kernel(z: Tensor, worded: Tensor | None, sides: Sides) -> tuple[Tensor, Tensor]:
    """The kernel's lower triangle [B, S, S]; and the mean square product [B], 1 / the number of directions in use."""
    size, lengths = z.shape[1], torch.linalg.vector_norm(z, dim=-1).square()
    kernel, overlap, step = z.new_empty(len(z), size, size), z.new_zeros(len(z)), BLOCK if size >= MANY else size
    for start in range(0, size, step):
        rows, columns = slice(start, None), slice(start, start + step)
        gram = products(z[:, rows], z[:, columns])
        block = closeness(gram, lengths[:, rows], lengths[:, columns]).mul(RADIAL).add_(gram, alpha=LINEAR).add_(1)
        if worded is not None:
            block.add_(products(worded[:, rows], worded[:, columns]), alpha=TEXT / worded.shape[-1])
        kernel[:, rows, columns] = block.mul_(sides.kept[:, rows, None] & sides.kept[:, None, columns])
        squares = (gram.square() @ sides.balance[..., columns].mT)[..., 0] * sides.balance[:, 0, rows]
        overlap = overlap + squares.sum(1) + squares[:, step:].sum(1)  # the upper triangle mirrors these
    return kernel, overlap


def _standardizer(support: Tensor, sides: Sides) -> tuple[Tensor, Tensor]:
    """The midpoint of the sides' means [B, D], and gains [B, D] that give the supports a mean square length of 1."""
    centre = sides.balance @ support
    variance = (sides.balance @ (support - centre).square())[:, 0]
    rounding = 1e-10 * centre.square().mean(-1) + 1e-24
    typical = variance.sqrt().mean(-1, keepdim=True).square()  # one huge channel sways this less than the mean
    precision = 1 / ((1 - SHRINKAGE) * variance + SHRINKAGE * typical + rounding)
    return centre[:, 0], (precision / (precision * variance).sum(-1, keepdim=True).clamp_min(1)).sqrt()


def _statistics_of_features(z: Tensor, overlap: Tensor, held_out: Tensor, sides: Sides) -> list[Tensor]:
    """Ten numbers [B] that stay in a narrow range whatever the encoder and the number of supports.

    The first four are leanings: they change sign when the sides are swapped.
    """
    means, variances = sides.means(held_out), sides.variances(held_out)
    gap, variance = (means[:, 0] - means[:, 1]) / 2, variances.mean(1) + 0.01
    between = (sides.share @ z).square().sum(-1)  # [B, 2] squared length of each mean
    scatter = (sides.means(z.square().sum(-1)) - between).clamp_min(0) * sides.count
    within = (scatter + 0.5) / (sides.count - 0.5)
    ratio = (4 * between[:, 0] + 1e-3) / (within / sides.count).sum(1)  # about 1 by chance
    scarcity = sides.count.rsqrt()
    return [
        scarcity[:, 0] - scarcity[:, 1],
        means.mean(1),
        ((variances[:, 0] + 0.01) / (variances[:, 1] + 0.01)).log() / 4,
        (within[:, 0] / within[:, 1]).log().tanh(),
        scarcity.sum(1),
        gap,
        variance.sqrt(),
        (gap / variance).asinh(),
        ratio.log() / 2,
        overlap.sqrt(),
    ]


def _statistics_of_words(effect: Tensor, mixture: Tensor, suggested: Tensor, sides: Sides) -> list[Tensor]:
    """Six of [B]: that there are words, how well the chosen, best and worst separate, and how few are chosen."""
    separation = sides.means(suggested)[:, 0] / (sides.variances(suggested).mean(1) + 0.01).sqrt()
    effects = separation, (mixture * effect).sum(1), effect.amax(1), effect.amin(1)
    focus = torch.linalg.vector_norm(mixture, dim=1).log() / math.log(mixture.shape[1])
    return [torch.ones_like(focus), *(value.asinh() for value in effects), focus]
