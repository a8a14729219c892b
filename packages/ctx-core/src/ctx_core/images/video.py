"""Samples the frames of a video, and decodes one into the picture a person sees. Times are seconds from its start."""

import itertools
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from PIL import Image

from ctx_core.images.colour import from_cicp
from ctx_core.images.orientation import upright
from ctx_core.images.stored import MAX_PIXELS, UnreadableImage, as_unreadable

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

SPACING_S, MAX_FRAMES = 2.0, 32  # a frame every two seconds, or further apart in a long video
MAX_DECODED = 600  # frames, on the way from a keyframe to the one that is wanted
TICK_S = 0.001  # times are rounded to this
DAMAGED = "video file is truncated or damaged"
# No playlists, which would make FFmpeg open other files and addresses.
CONTAINERS = "asf,avi,dv,flv,matroska,mov,mpeg,mpegts,mxf,ogg,rm"
ORIENTATIONS = {  # as in EXIF, by the signs of the display matrix
    (-1, 0, 0, 1): 2,
    (-1, 0, 0, -1): 3,
    (1, 0, 0, -1): 4,
    (0, 1, 1, 0): 5,
    (0, 1, -1, 0): 6,
    (0, -1, -1, 0): 7,
    (0, -1, 1, 0): 8,
}


def sample_times(path: str) -> list[float]:
    """The times of frames that are spread over the video. Keyframes are preferred, as they cost least."""
    with _opened(path) as video:
        duration = video.duration()
        count = min(max(math.ceil(duration / SPACING_S), 1), MAX_FRAMES)
        step = duration / count
        frames = (video.frame((index + 0.5) * step, step / 4) for index in range(count))
        return sorted({round(video.time_of(frame), 3) for frame in frames})


def load_frame(path: str, time: float, size: int | None = None) -> Image.Image:
    """With `size` it may come smaller, but never under that a side."""
    with _opened(path) as video:
        frame = video.frame(time + TICK_S, 2 * TICK_S)
        width, height = frame.width * float(video.stream.sample_aspect_ratio or 1), frame.height
        scale = min(1, math.sqrt(MAX_PIXELS / (width * height)), 2 * size / min(width, height) if size else 1)
        picture = frame.to_image(width=math.ceil(width * scale), height=math.ceil(height * scale), interpolation="AREA")
        return upright(from_cicp(picture, frame.color_primaries, frame.color_trc), _orientation(frame))


class _Video:
    def __init__(self, container: "InputContainer") -> None:
        streams = [each for each in container.streams.video if not each.disposition & each.disposition.attached_pic]
        if not streams:
            raise UnreadableImage("holds no video")
        self.container, self.stream = container, streams[0]
        if not self.stream.codec_context:
            raise UnreadableImage("a video of a kind that is not read")
        self.stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
        self.start = (container.start_time or 0) / 1e6

    def duration(self) -> float:
        """Up to its last packet. A file that stops well before its header says is truncated."""
        declared = (self.container.duration or 0) / 1e6
        if declared:
            self._seek(declared - 10)
        ends = (
            float((packet.pts + (packet.duration or 0)) * packet.time_base) - self.start
            for packet in self.container.demux()
            if packet.pts is not None and packet.time_base
        )
        if (end := max(ends, default=0)) <= 0 or end < 0.95 * (declared - self.start) - 0.5:
            raise UnreadableImage(DAMAGED)
        return end

    def frame(self, time: float, slack: float) -> "VideoFrame":
        """From the keyframe before `time` on, the first frame that is at most `slack` early; or else the last."""
        for frame in itertools.islice(self._frames_from_before(time), MAX_DECODED):
            if self.time_of(frame) >= time - slack:
                break
        if frame.is_corrupt:
            raise UnreadableImage(DAMAGED)
        return frame

    def time_of(self, frame: "VideoFrame") -> float:
        return max((frame.time or 0) - self.start, 0.0)

    def _frames_from_before(self, time: float) -> Iterator["VideoFrame"]:
        """At least one. In a container without an index, a seek may land beyond the keyframe."""
        for earlier in (0, 1, 4, 16):
            self._seek(time - earlier)
            packets = itertools.dropwhile(lambda packet: not packet.is_keyframe, self.container.demux(self.stream))
            frames = (frame for packet in packets for frame in self.stream.decode(packet) if frame.pts is not None)
            if (first := next(frames, None)) and (self.time_of(first) <= time or earlier == 16):
                return itertools.chain([first], frames)
        raise UnreadableImage(DAMAGED)

    def _seek(self, time: float) -> None:
        self.container.seek(round((self.start + max(time, 0)) / (self.stream.time_base or 1)), stream=self.stream)


@contextmanager
def _opened(path: str) -> Iterator[_Video]:
    with as_unreadable(), open(path, "rb") as file:
        import av

        options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "none"}
        try:
            with av.open(file, "r", container_options=options) as container:
                yield _Video(container)
        except av.FFmpegError as error:
            raise UnreadableImage("a damaged video, or one of a kind that is not read") from error


def _orientation(frame: "VideoFrame") -> int:
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return 1
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    unit = max(abs(a), abs(b), abs(c), abs(d), 1)
    return ORIENTATIONS.get((round(a / unit), round(b / unit), round(c / unit), round(d / unit)), 1)
