"""The images that a search went through, and what it noticed of each apart from its score."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ctx_core.images import ImageRef
from ctx_core.storage.columns import Column
from ctx_core.storage.digests import pack_digests


class Entries:
    """A row for each image, and for each frame of a video. Add them all before reading any."""

    def __init__(self) -> None:
        self.digests, self.unfamiliar, self.regions, self.times = Column(), Column(), Column(), Column()
        self.frames: dict[str, list[int]] = defaultdict(list)  # the rows of each video
        self._text, self._spans = Column(), Column()  # the paths end to end, and where each starts and ends
        self._rows = self._bytes = 0

    def add(
        self, images: Sequence[ImageRef], digests: Sequence[bytes], unfamiliar: Tensor, regions: Tensor | None = None
    ) -> None:
        """`regions` [N, 4] are as `Region`, or NaN."""
        paths = [image.path.encode(errors="surrogatepass") for image in images]
        ends = torch.from_numpy(np.cumsum([self._bytes, *map(len, paths)]))
        times = np.array([image.time for image in images], np.float64)  # None becomes NaN
        for row in np.flatnonzero(~np.isnan(times)).tolist():
            self.frames[images[row].path].append(self._rows + row)
        self._text.add(torch.from_numpy(np.frombuffer(bytearray().join(paths), np.uint8)))
        self._spans.add(ends.unfold(0, 2, 1))
        self.times.add(torch.from_numpy(times))
        self.digests.add(pack_digests(digests))
        self.unfamiliar.add(unfamiliar)
        self.regions.add(torch.full((len(images), 4), math.nan) if regions is None else regions.float())
        self._rows, self._bytes = self._rows + len(images), int(ends[-1])

    def paths(self, rows: Tensor) -> list[str]:
        text, (starts, ends) = self._text.rows.numpy().data, self._spans.rows[rows].T.tolist()
        return [str(text[start:end], "utf-8", "surrogatepass") for start, end in zip(starts, ends, strict=True)]
