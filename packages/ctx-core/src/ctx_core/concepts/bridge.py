"""Features that an image would have, estimated from a cheaper backbone's. `quick` searches these."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.classifiers.auto.vocabulary import vocabulary_features
from ctx_core.features.cache import CachedBackbone
from ctx_core.regions import Features, Regions
from ctx_core.search.context import FLOOR, Whitening

WORD_RIDGE, RIDGE = 1.0, 1.0  # in mean variances of the words; and against unit vectors
MOST_WHITENED = 4096


class Bridge:
    """A linear map from glances to the unit features of whole images and of their regions.

    It starts as the map between the two backbones' features of the vocabulary, so it knows things of which the library
    has shown it no example. A ridge regression on the images that both have seen corrects it.
    """

    def __init__(self, cheap: CachedBackbone, full: CachedBackbone, glances: Tensor, seed: Tensor, seen: Features):
        """From all glances [N, C], those of a random `seed` [S, C], and what the full backbone has `seen` of that."""
        self.layout, self.length = full.layout if seen.regions else None, seen.vectors.norm(dim=1).mean()
        self.whitening = Whitening.of(F.normalize(glances[:MOST_WHITENED], dim=1), FLOOR)
        source, target = (_centred(vocabulary_features(each.backbone, each.runtime)) for each in (cheap, full))
        gram = source.T @ source
        words = torch.linalg.solve(gram + WORD_RIDGE * gram.diag().mean() * torch.eye(len(gram)), source.T @ target)
        maps = [words, *([(words @ self.layout.basis).repeat(1, len(self.layout.boxes))] if self.layout else [])]
        centred, targets = _centred(F.normalize(seed, dim=1)), self._targets(seen)
        self.mean, parts = targets.mean(0), _centred(targets).split([each.shape[1] for each in maps], 1)
        self.prior = torch.cat([each * _slope(centred @ each, own) for each, own in zip(maps, parts, strict=True)], 1)
        self.gram = RIDGE * torch.eye(len(gram) + 1)
        self.moments = self.correction = torch.zeros(len(gram) + 1, len(self.mean))

    def learn(self, glances: Tensor, seen: Features) -> None:
        """From more images that both backbones have seen."""
        centred, keys = self._inputs(glances)
        self.gram = self.gram + keys.T @ keys
        self.moments = self.moments + keys.T @ (self._targets(seen) - self.mean - centred @ self.prior)
        self.correction = torch.linalg.solve(self.gram, self.moments)

    def __call__(self, glances: Tensor) -> Features:
        centred, keys = self._inputs(glances)
        estimates = torch.addmm(self.mean, centred, self.prior).addmm_(keys, self.correction)
        if not self.layout:
            return Features(self.length * estimates)
        width, axes = self.layout.basis.shape
        return Features(self.length * estimates[:, :width], Regions.of(estimates[:, width:].unflatten(1, (-1, axes))))

    def _inputs(self, glances: Tensor) -> tuple[Tensor, Tensor]:
        unit = F.normalize(glances, dim=1)
        return unit - self.whitening.centre, F.pad(F.normalize(self.whitening(unit), dim=1), (0, 1), value=1)

    def _targets(self, seen: Features) -> Tensor:
        return torch.cat([seen.unit(), *([seen.regions.expanded().flatten(1)] if seen.regions else [])], 1)


def _centred(rows: Tensor) -> Tensor:
    return rows - rows.mean(0)


def _slope(x: Tensor, y: Tensor) -> Tensor:
    return (x * y).sum() / x.square().sum().clamp_min(1e-12)
