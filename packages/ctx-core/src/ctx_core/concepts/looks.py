"""What a quick search knows of a library."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ctx_core.batching import in_batches
from ctx_core.concepts.batches import BATCH, Part, Stream
from ctx_core.concepts.bridge import Bridge
from ctx_core.features.cache import CachedBackbone, Encoded
from ctx_core.images import ImageRef, Skipped
from ctx_core.regions import Features

SEED, LEAST_SEED, MOST_SEED = 0.015, 32, 512  # the share of random images that start the bridge, and their number


class Looks:
    """A library in memory: a glance at each new image, and the full features of those that have them."""

    def __init__(self, stream: Stream, cheap: CachedBackbone) -> None:
        self.full, self.cheap, self.regions = stream.encoders[0], cheap, stream.regions
        self.digests: dict[ImageRef, bytes] = {}
        self.seen: dict[bytes, tuple[Features, int]] = {}  # each digest's row of some features
        self.failures: dict[ImageRef, Skipped] = {}
        self.rows: dict[bytes, int] = {}  # of `glances`, by digest, and so in random order
        self.glances = torch.empty(0, 0)
        images = []
        for some in in_batches(stream.sources.pictures(), BATCH):
            images += (some := [some[row] for row in stream.sources.original_rows(some)])
            self._keep(self.full.stored(some, self.regions))
        self.new = [image for image in images if image not in self.digests]

    def glance(self) -> bool:
        """At every new image. False if too few can be read to learn from."""
        parts = [self.cheap.stored(list(self.digests)), self._noting_failures(self.cheap.encode(self.new), self.new)]
        if len(set(parts[1].digests)) < LEAST_SEED:
            return False
        self.digests |= zip(parts[1].images, parts[1].digests, strict=True)
        rows = {digest: row for row, digest in enumerate(digest for part in parts for digest in part.digests)}
        self.rows = {digest: row for row, digest in enumerate(sorted(rows))}
        self.glances = torch.cat([part.features for part in parts if part.images])[[rows[each] for each in self.rows]]
        seed = set(list(self.rows)[: max(LEAST_SEED, min(MOST_SEED, round(SEED * len(rows))))])
        self._encode([image for image, digest in self.digests.items() if digest in seed and digest not in self.seen])
        self.bridge = Bridge(self.cheap, self.full, self.glances, *self._pairs(sorted(seed & self.seen.keys())))
        self._learn([digest for digest in self.rows if digest in self.seen])
        return True

    def is_estimated(self, image: ImageRef) -> bool:
        return image in self.digests and self.digests[image] not in self.seen and image not in self.failures

    def look(self, images: list[ImageRef]) -> None:
        self._learn(list(dict.fromkeys(self._encode(images).digests)))

    def part(self, images: Sequence[ImageRef]) -> Part:
        """Real features where there are any, and else estimates."""
        kept = [image for image in images if image in self.digests and image not in self.failures]
        digests = [self.digests[image] for image in kept]
        real = [row for row, digest in enumerate(digests) if digest in self.seen]
        rest = [row for row, digest in enumerate(digests) if digest not in self.seen]
        parts = [self._real([digests[row] for row in real])] if real else []
        parts.append(self.bridge(self.glances[[self.rows[digests[row]] for row in rest]]))
        features = Features.join(parts).take(torch.tensor(real + rest).long().argsort())
        return Part(kept, digests, [features], [self.failures[image] for image in images if image in self.failures])

    def _encode(self, images: list[ImageRef]) -> Encoded:
        return self._keep(self._noting_failures(self.full.encode(images, self.regions), images))

    def _keep(self, result: Encoded) -> Encoded:
        features = Features(result.features, result.regions)
        self.digests |= zip(result.images, result.digests, strict=True)
        self.seen |= {digest: (features, row) for row, digest in enumerate(result.digests)}
        return result

    def _noting_failures(self, result: Encoded, asked: list[ImageRef]) -> Encoded:
        read = set(result.positions)
        self.failures |= zip((image for row, image in enumerate(asked) if row not in read), result.skipped, strict=True)
        return result

    def _real(self, digests: list[bytes]) -> Features:
        places = (self.seen[digest] for digest in digests)
        return Features.join([features.take(slice(row, row + 1)) for features, row in places])

    def _pairs(self, digests: list[bytes]) -> tuple[Tensor, Features]:
        return self.glances[[self.rows[digest] for digest in digests]], self._real(digests)

    def _learn(self, digests: list[bytes]) -> None:
        for some in in_batches((digest for digest in digests if digest in self.rows), BATCH):
            self.bridge.learn(*self._pairs(some))
