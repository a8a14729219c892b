"""The images that a search is given: in files, folders, feature files and memory."""

import functools
import heapq
import json
import os
import tempfile
import weakref
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from ctx_core.batching import in_batches
from ctx_core.concepts.copy_records import original_rows
from ctx_core.datasets.base import Dataset, Embedded
from ctx_core.datasets.feature_files import FeatureFile
from ctx_core.datasets.inputs import Data, as_paths, listed
from ctx_core.datasets.recognition import read_dataset
from ctx_core.errors import CtxError
from ctx_core.images.find import ImageRef, Skipped, find_images
from ctx_core.storage.frames import with_frames
from ctx_core.storage.places import common_folder

NAMES_A_LINE = 2048


class Sources:
    """Files are listed once. Their names then wait in a temporary file, so their number does not matter to memory."""

    def __init__(self, inputs: Sequence[Data]) -> None:
        paths: list[str] = []
        datasets: list[Dataset] = []
        for data in (list(each) if isinstance(each, Iterator) else each for each in inputs):
            if (given := as_paths(data)) is None:
                datasets.append(listed(data, f"images{len(datasets) + 1}" if datasets else "images"))
            paths += given or []
        self.where = ", ".join(paths[:3]) or "`images`"
        stored = [path for path in dict.fromkeys(paths) if FeatureFile().recognises(Path(path))]
        datasets, paths = [*map(read_dataset, stored), *datasets], [path for path in paths if path not in stored]
        self.skipped = [entry for dataset in datasets for entry in dataset.skipped]
        self.ready = [dataset for dataset in datasets if isinstance(dataset, Embedded)]  # these have features
        self._in_memory = [image for each in datasets if not isinstance(each, Embedded) for image in each.images]
        roots = [common_folder(image.path for image in each.images) for each in self.ready if each.from_files]
        self.folders = {*filter(os.path.isdir, paths), *roots}  # those that are searched
        self._named = set(map(os.path.realpath, [*paths, *roots]))

        self._names, self.n_pictures = tempfile.TemporaryFile(), len(self._in_memory)  # noqa: SIM115
        weakref.finalize(self, self._names.close)
        files = with_frames(find_images(*paths, skipped=self.skipped, videos=True), self.skipped)
        for some in in_batches(files, NAMES_A_LINE):
            self._names.write(json.dumps([(image.path, image.time) for image in some]).encode() + b"\n")
            self.n_pictures += len(some)

    def pictures(self) -> Iterator[ImageRef]:
        """The images that have no features yet. Finish one pass before starting another."""
        self._names.seek(0)
        for line in self._names:
            yield from (ImageRef(path, time=time) for path, time in json.loads(line))
        yield from self._in_memory

    def original_rows(self, images: Sequence[ImageRef]) -> list[int]:
        """All but the copies and links that an earlier search made."""
        return original_rows(images, self._named)

    def draw(self, count: int) -> tuple[list[Embedded], list[ImageRef]]:
        """Up to `count` of `ready` and `pictures`. They are drawn by name, so a few new photos hardly change them."""
        sources = [*(each.images for each in self.ready), self.pictures()]
        lots = (
            (_lot(image), source, row, image) for source, own in enumerate(sources) for row, image in enumerate(own)
        )
        drawn = sorted(entry[1:] for entry in heapq.nsmallest(count, lots))
        ready = [each.take([row for own, row, _ in drawn if own == source]) for source, each in enumerate(self.ready)]
        return ready, [image for own, _, image in drawn if own == len(ready)]


def nothing_read(where: str, skipped: list[Skipped]) -> CtxError:
    first = "".join(f" could be read, such as {path} ({reason})" for path, reason in skipped[:1])
    return CtxError(f"No image{first or ' was found'} in {where}. Give other paths.")


def _lot(image: ImageRef) -> int:
    """A number that looks random, from the names of the file and its folder, wherever the library lies."""
    folder, _, name = image.path.rpartition(os.sep)
    return zlib.crc32(f"{name} {image.time}".encode(errors="replace"), _folder_lot(folder)) * 2654435761 % 2**32


@functools.lru_cache(1)
def _folder_lot(folder: str) -> int:
    return zlib.crc32(os.fsencode(os.path.basename(os.path.abspath(folder))))
