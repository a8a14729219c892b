"""Groups the copies within each class.

A copy can vouch for its original only where the backbone puts the two close together. So the features nominate pairs,
and the pictures decide.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from ctx_core import distributed, progress
from ctx_core.datasets import Classes, Embedded
from ctx_core.features.cache import CachedBackbone
from ctx_core.features.copies.likeness import likeness
from ctx_core.features.copies.thumbnails import Thumbnailer
from ctx_core.images import ImageRef
from ctx_core.runtime import Runtime
from ctx_core.storage.digests import digest_of
from ctx_core.storage.store import FeatureStore, Space

COPY = 0.78  # the likeness from which two pictures are one
NEIGHBOURS, CHEAP_PAIRS = 2, 1000  # each image is compared with that many, or with more while the pairs stay this few
ROUNDS = 6
CLUMP, CLUMP_RADIUS, CLUMP_WIDTH = 8, 0.2, 32
GROUPINGS = Space(b"groups", "groups of near copies")

Compare = Callable[[Tensor], Tensor]  # pairs [M, 2] of rows -> whether each is of copies [M]


def originals(dataset: Embedded) -> list[bytes]:
    """For each image, the least digest among it and its near copies. A benchmark keeps its published protocol."""
    if dataset.originals is None:
        if dataset.published or not isinstance(dataset.layout, Classes):
            return dataset.digests
        images, labels = dataset.images if dataset.from_files else [], torch.tensor(dataset.layout.labels)
        groups = group_copies(dataset.features, labels, dataset.digests, images)
        dataset.originals = [dataset.digests[row] for row in groups.tolist()]
    return dataset.originals


def group_copies(features: Tensor, labels: Tensor, digests: Sequence[bytes], images: Sequence[ImageRef]) -> Tensor:
    """[N]: for each row of features [N, D], the row that stands for it and for all its copies.

    That is the one with the least digest, so neither the names nor the order of the files matter.
    """
    firsts: dict[bytes, int] = {}
    for _, digest, row in sorted(zip(labels.tolist(), digests, range(len(digests)), strict=True)):
        firsts.setdefault(digest, row)
    rows = torch.tensor(list(firsts.values()))
    if images:
        key = digest_of(b"".join([features[rows, :16].numpy().tobytes(), labels[rows].numpy().tobytes(), *firsts]))
        groups = _remembered(key, lambda: _by_pictures(features, rows, labels, images))
    else:
        groups = _by_clumps(features, rows, labels)
    leaders = dict(zip(firsts, rows[groups].tolist(), strict=True))
    return torch.tensor([leaders[digest] for digest in digests])


def copies_across(features: Tensor, labels: Tensor, images: Sequence[ImageRef]) -> list[list[int]]:
    """The pairs of rows from different classes that are copies of each other."""
    asking = (labels != labels.mode().values).nonzero()[:, 0]  # every such pair has a row outside the largest class
    pairs, distances = _nearest(features, labels, asking, NEIGHBOURS)
    pairs = pairs[distances.argsort(stable=True)[:CHEAP_PAIRS]].sort(1).values.unique(dim=0)
    return pairs[_comparer(images, labels)(pairs)].tolist()


def _by_pictures(features: Tensor, order: Tensor, labels: Tensor, images: Sequence[ImageRef]) -> Tensor:
    """An image that was found to have copies goes on to its nearest neighbours outside its group."""
    labels, images = labels[order], [images[row] for row in order.tolist()]
    are_copies, count = _comparer(images, labels), max(NEIGHBOURS, CHEAP_PAIRS // len(labels))
    groups, asking = torch.arange(len(labels)), torch.ones(len(labels), dtype=torch.bool)
    tried = torch.empty(0, dtype=torch.int64)
    for _ in range(ROUNDS):
        nominated = [
            rows[_nearest(features[order[rows]], groups[rows], asking[rows].nonzero()[:, 0], count)[0]]
            for rows in _classes(labels)
        ]
        low, high = torch.cat(nominated).sort(1).values.T
        codes = (low * len(labels) + high).unique()
        codes = codes[~torch.isin(codes, tried)]
        pairs, tried = torch.stack([codes // len(labels), codes % len(labels)], 1), torch.cat([tried, codes])
        if not len(linked := pairs[are_copies(pairs)]):
            break
        groups = _joined(groups, linked)
        asking = torch.isin(groups, groups[linked[:, 0]])
    return groups


def _by_clumps(features: Tensor, order: Tensor, labels: Tensor) -> Tensor:
    """Without pictures, copies are a few rows far closer together than to the rest. In few channels that is chance."""
    groups = torch.arange(len(order))
    for rows in _classes(labels[order]) if features.shape[1] >= CLUMP_WIDTH else ():
        if len(rows) > 2:
            pairs, distances = _nearest(features[order[rows]], rows, torch.arange(len(rows)), CLUMP)
            distances = distances.view(len(rows), -1)
            groups = _joined(groups, rows[pairs[(distances < CLUMP_RADIUS * distances[:, -1:]).flatten()]])
    return groups


def _comparer(images: Sequence[ImageRef], labels: Tensor) -> Compare:
    """Where any two images agree, as a fixed camera's do, copies must agree far better than images of two classes."""
    encoded = CachedBackbone(Thumbnailer(), Runtime.choose("cpu", "fp32")).encode(images)
    if not encoded.images:
        return lambda pairs: torch.zeros(len(pairs), dtype=torch.bool)
    row = torch.full((len(images),), -1).index_put_(
        (torch.tensor(encoded.positions),), torch.arange(len(encoded.images))
    )

    def scores(pairs: Tensor) -> Tensor:
        present = (row[pairs] >= 0).all(1)  # a file may have gone since it was encoded
        return torch.zeros(len(pairs)).masked_scatter(present, likeness(encoded.features, row[pairs[present]]))

    chance = torch.randint(len(labels), (24, 2), generator=torch.Generator().manual_seed(0))
    chance = chance[labels[chance[:, 0]] != labels[chance[:, 1]]]
    least = max(COPY, 1 - (1 - float(scores(chance).median())) / 8) if len(chance) else COPY

    def are_copies(pairs: Tensor) -> Tensor:
        found = []
        with progress.track("Looking for copies", len(pairs)) as advance:
            for some in pairs.split(1024):
                found.append(scores(some) > least)
                advance(len(some))
        return torch.cat(found)

    return are_copies


def _nearest(features: Tensor, groups: Tensor, asking: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Pairs [M, 2] of each row in `asking` with its `count` nearest of other groups, and their distances [M]."""
    centred, pairs, distances = features - features.mean(0), [], []
    for rows in asking.split(max(1, (1 << 22) // len(features))):
        apart = torch.cdist(centred[rows], centred).masked_fill_(groups[rows, None] == groups, torch.inf)
        least, others = apart.topk(min(count, len(features)), largest=False)
        pairs.append(torch.stack([rows[:, None].expand_as(others), others], 2)[least.isfinite()])
        distances.append(least[least.isfinite()])
    return torch.cat(pairs), torch.cat(distances)


def _classes(labels: Tensor) -> Sequence[Tensor]:
    """The rows of each class, from sorted labels."""
    return torch.arange(len(labels)).split(labels.unique_consecutive(return_counts=True)[1].tolist())


def _joined(groups: Tensor, pairs: Tensor) -> Tensor:
    """The groups after joining those of each pair, by pointer jumping. Each goes by its first row."""
    while (groups[pairs[:, 0]] != groups[pairs[:, 1]]).any():
        low, high = groups[pairs].sort(1).values.T
        groups = groups.scatter_reduce(0, high, low, "amin")
        while not torch.equal(groups, groups[groups]):
            groups = groups[groups]
    return groups


def _remembered(key: bytes, compute: Callable[[], Tensor]) -> Tensor:
    with FeatureStore() as store:
        if stored := distributed.from_first_rank(store.vectors(GROUPINGS, [key])):
            return torch.tensor(np.frombuffer(stored[key], np.int64))
        groups = distributed.from_first_rank(compute())
        store.add_vectors(GROUPINGS, {key: groups.numpy().tobytes()})
        return groups
