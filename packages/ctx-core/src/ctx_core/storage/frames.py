"""Turns the videos among some files into their sampled frames. The store remembers which those are."""

import array
from collections.abc import Iterable, Iterator

from ctx_core import progress
from ctx_core.batching import in_batches
from ctx_core.images import ImageRef, Skipped, UnreadableImage
from ctx_core.images.names import is_video
from ctx_core.images.video import sample_times
from ctx_core.storage.digests import digest_files
from ctx_core.storage.store import FeatureStore

SAMPLING = b"frames 1\0"  # starts a name that no path has; raise the number whenever other frames are chosen
AT_ONCE = 2048


def with_frames(files: Iterable[ImageRef], skipped: list[Skipped]) -> Iterator[ImageRef]:
    """Images as they are, and frames in place of each video. One that cannot be read is added to `skipped`."""
    for some in in_batches(files, AT_ONCE):
        times = _sampled([file.path for file in some if is_video(file.path)], skipped)
        for file in some:
            yield from (file._replace(time=time) for time in times[file.path]) if file.path in times else [file]


def _sampled(videos: list[str], skipped: list[Skipped]) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {path: [] for path in videos}
    if videos:
        with FeatureStore() as store, progress.track("Sampling videos", len(videos)) as advance:
            for path in videos:
                try:
                    times[path] = _times(path, store)
                except UnreadableImage as error:
                    skipped.append(Skipped(path, str(error)))
                advance(1)
    return times


def _times(path: str, store: FeatureStore) -> list[float]:
    [digest] = digest_files([path], store)
    if isinstance(digest, OSError):
        raise UnreadableImage(digest.strerror)
    if known := store.digests([name := SAMPLING + digest]).get(name):
        return array.array("d", known).tolist()
    times = sample_times(path)
    store.add_digests([(name, b"", array.array("d", times).tobytes())])
    return times
