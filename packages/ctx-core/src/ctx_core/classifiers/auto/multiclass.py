"""`auto` among N classes: a Gaussian process on the images, and text as far as the supports bear it out."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.classifiers.auto.process import SHRINKAGE
from ctx_core.classifiers.auto.words import Words
from ctx_core.classifiers.linear_algebra import invert, shares
from ctx_core.classifiers.ways import Ways, class_means, doublings, unit_length


class Constants(NamedTuple):
    """bench/fit_ways.py chooses them."""

    temperature: float = 0.089
    radial: float = 3.0  # the weight of exp(sharpness * (cosine - 1)), beside the cosine's 1
    sharpness: float = 0.5
    word_kernel: float = 2.4  # the weight of the cosine between two images' readings of the vocabulary
    noise: float = 0.8
    noise_growth: float = 0.95  # for each doubling of the supports
    names: float = 0.34  # the weight of trusted names, as they stand
    names_separation: float = 1.9  # the d' among the supports at which they get half of it
    contrast: float = 0.5  # the weight of the names' differences, for each unit of their cosine with the classes'
    guesses: float = 0.12  # the weight of the words that stand in for names
    guess_sharpness: float = 1.5
    guess_presence: float = 0.16  # the cosine of those words with their classes at which words get half their weight
    text_growth: float = 0.86
    explained: float = 0.2  # the share of the text's logits on the supports that the process takes back


NAMES_SLOPE, PRESENCE_SLOPE = 6.0, 50.0  # how abruptly trust sets in
PRESENCE = 0.5  # in choosing a class's words: how much it shows one, against how much more than the others do
RESIDUAL_PRIOR = 2.0  # supports' worth of doubt in a d'


class Episode:
    """A batch's supports and then its queries [B, S + Q, D], of unit length and centred on the classes' mean."""

    def __init__(self, support: Tensor, labels: Tensor, query: Tensor, ways: Ways) -> None:
        self.size, self.members = labels.shape[1], ways.members(labels)
        self.unit = torch.cat(unit_length(support, labels, query), 1)
        self.means = class_means(self.unit[:, : self.size], self.members)  # [B, C, D]
        self.centred = self.unit - self.means.mean(1, keepdim=True)
        self.balance = F.normalize(self.members, p=1, dim=1).mean(2)[:, None]  # [B, 1, S]; classes weigh the same

    def mean(self, values: Tensor) -> Tensor:
        """[B, 1, X] over the supports, from values [B, S or S + Q, X]."""
        return self.balance @ values[:, : self.size]

    def own(self, values: Tensor) -> Tensor:
        """[B, 1, 1] the supports' mean value for their own class, from values [B, S or S + Q, C]."""
        return self.mean(values[:, : self.size] * self.members).sum(2, keepdim=True)

    def readings(self, images: Tensor, directions: Tensor) -> Tensor:
        """[B, S + Q, C] along each class's direction, less the mean over classes; the supports' mean square is 1."""
        readings = images @ (directions - directions.mean(1, keepdim=True)).mT
        return readings / self.mean(readings.square()).mean(2, keepdim=True).sqrt().clamp_min(1e-6)


def multiclass_logits(episode: Episode, text: Tensor | None, words: Words | None, constants: Constants) -> Tensor:
    """[B, Q, C], given unit features [B, C, D] of the classes' names if there are any."""
    members, doubled = episode.members, doublings(episode.members)
    kernel, suggested = _image_kernel(episode, constants), members.new_zeros(*episode.unit.shape[:2], members.shape[2])
    names_trust = torch.zeros_like(doubled)
    if text is not None:
        named, names_trust = _read_names(episode, text, words, constants)
        suggested = suggested + named
    if words:
        readings = episode.centred @ words.root
        guessed, words_trust = _guess_names(episode, readings, words, constants)
        suggested = suggested + (1 - names_trust) * words_trust * guessed
        kernel = kernel + constants.word_kernel * words_trust * _cosines(readings, episode.size)

    return _regress(episode, kernel, suggested * constants.text_growth**doubled, constants) / constants.temperature


def _regress(episode: Episode, kernel: Tensor, suggested: Tensor, constants: Constants) -> Tensor:
    """The process's mean at the queries [B, Q, C], plus what the text `suggested` [B, S + Q, C]."""
    size, members, doubled = episode.size, episode.members, doublings(episode.members)
    kept = members.sum(2, keepdim=True)
    # A class with more supports has noisier ones, so that it is no likelier for it.
    crowding = (members @ members.sum(1)[..., None] / 2**doubled).clamp_min(1e-3).sqrt().where(kept > 0, 1)
    noise = (constants.noise * constants.noise_growth**doubled * crowding)[..., 0]
    kernel, targets = kernel * kept.mT, members - 1 / members.shape[2] - constants.explained * suggested[:, :size]
    dual_coef = invert(kernel[:, :size] * kept + noise.diag_embed()) @ (targets * kept)
    return kernel[:, size:] @ dual_coef + suggested[:, size:]


def _image_kernel(episode: Episode, constants: Constants) -> Tensor:
    """[B, S + Q, S], on the cosines between gently standardized features."""
    variance = episode.mean(episode.centred[:, : episode.size].square())
    shrunk = (1 - SHRINKAGE) * variance + SHRINKAGE * variance.mean(2, keepdim=True)
    cosines = _cosines(episode.centred * (shrunk + 1e-12).rsqrt(), episode.size)
    return cosines + constants.radial * (constants.sharpness * (cosines - 1)).exp()


def _cosines(points: Tensor, size: int) -> Tensor:
    """Of all the points to the first `size`."""
    unit = F.normalize(points, dim=-1)
    return unit @ unit[:, :size].mT


def _read_names(episode: Episode, text: Tensor, words: Words | None, constants: Constants) -> tuple[Tensor, Tensor]:
    """The names' logits [B, S + Q, C], and the trust [B, 1, 1] in them as they stand.

    Where one name draws every image, as on specialist data, the differences between the names may still be right.
    So those have a term and evidence of their own.
    """
    plain, count = episode.readings(episode.unit, text), text.shape[1]
    own = episode.own(plain)
    residual = (1 - own.square() / (count - 1)).clamp_min(0) + RESIDUAL_PRIOR / episode.members.sum((1, 2), True)
    separation = own * count / (count - 1) / residual.sqrt()  # d' between a support's own name and the others
    trust = torch.sigmoid(NAMES_SLOPE * (separation - constants.names_separation))

    directions = words.space.direction(text) if words else text
    differences = F.normalize(directions - directions.mean(1, keepdim=True), dim=-1)
    agreement = episode.own(F.normalize(episode.centred[:, : episode.size], dim=-1) @ differences.mT).clamp_min(0)
    contrast = episode.readings(episode.centred, directions)
    return constants.names * trust * plain + constants.contrast * agreement * contrast, trust


def _guess_names(episode: Episode, readings: Tensor, words: Words, constants: Constants) -> tuple[Tensor, Tensor]:
    """The logits [B, S + Q, C] of each class's likeliest words, and the trust [B, 1, 1] that words suit the images."""
    presence = episode.means @ words.directions.T  # [B, C, V]
    excess = presence - presence.mean(1, keepdim=True)
    spread = episode.mean(readings[:, : episode.size].square()).sum(2, keepdim=True).sqrt().clamp_min(1e-6)
    evidence = excess / spread + PRESENCE * presence / presence.std((1, 2), keepdim=True).clamp_min(1e-6)
    sharpness = constants.guess_sharpness * 2 ** (doublings(episode.members) / 4)
    weights = shares(words.log_prior + sharpness * evidence)
    described = (weights * presence).sum(2, keepdim=True).mean(1, keepdim=True)
    logits = constants.guesses * episode.readings(episode.centred, F.normalize(weights @ words.directions, dim=-1))
    return logits, torch.sigmoid(PRESENCE_SLOPE * (described - constants.guess_presence))
