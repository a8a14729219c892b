"""Augmented views of training images, for a frozen encoder."""

import torch
from torch import Tensor

from ctx_core import CtxError, Embedded
from ctx_core.features import CachedBackbone, Encoded


class StoredViews:
    """A few augmented views of each training image, encoded once and kept in the store."""

    def __init__(self, encoder: CachedBackbone, dataset: Embedded, rows: list[int], count: int) -> None:
        views = [dataset.images[row]._replace(view=view + 1) for row in rows for view in range(count)]
        self.features, self.count = _complete(encoder.encode(views)).to(encoder.runtime.device), count
        self.first_view = torch.zeros(len(dataset.images), dtype=torch.long, device=encoder.runtime.device)
        self.first_view[rows] = count * torch.arange(len(rows), device=encoder.runtime.device)

    def __call__(self, rows: Tensor, views: Tensor) -> Tensor:
        return torch.embedding(self.features, self.first_view[rows] + views % self.count)


class FreshViews:
    """A new augmented view of every image at every step, as in the paper."""

    def __init__(self, encoder: CachedBackbone, dataset: Embedded) -> None:
        self.encoder, self.images = encoder, dataset.images

    def __call__(self, rows: Tensor, views: Tensor) -> Tensor:
        pairs = zip(rows.flatten().tolist(), views.flatten().tolist(), strict=True)
        images = [self.images[row]._replace(view=view + 1) for row, view in pairs]
        return _complete(self.encoder.encode_once(images)).view(*rows.shape, -1).to(rows.device)


def _complete(encoded: Encoded) -> Tensor:
    for path, reason in encoded.skipped:
        raise CtxError(f"{path} can no longer be read ({reason}). Restore it and use `resume`.")
    return encoded.features
