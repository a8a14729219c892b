import csv
import os
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import ctx_core
from ctx_backbones.pixels import Pixels
from ctx_core.images import ImageRef, load_image, video
from ctx_core.storage import digests, frames


def write_video(path, pictures, rate=5, codec="libx264", turn=None, **options):
    with av.open(str(path), "w", container_options=options) as container:
        stream = container.add_stream(codec, rate, width=pictures[0].width, height=pictures[0].height)
        stream.codec_context.pix_fmt = "yuv420p"
        stream.codec_context.gop_size, stream.codec_context.bit_rate = 12, 400_000
        if turn:
            stream.set_display_rotation(*turn)
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
    return str(path)


@pytest.fixture
def ring_at_7(photos):
    """Twelve seconds at five frames each, with a ring from 6 to 8."""
    dots, ring = (Image.open(photos / name / "20.png") for name in ("dots", "rings"))
    return [dots] * 30 + [ring] * 10 + [dots] * 20


@pytest.fixture
def library(ctx, photos, ring_at_7):
    ctx_core.learn(photos / "rings", photos / "dots", backbone="pixels", out="rings.ctx")
    shutil.copytree(photos / "dots", "lib")
    write_video("lib/clip.mp4", ring_at_7, movflags="faststart")
    write_video("lib/dull.mkv", ring_at_7[:30])


def test_a_video_is_one_row_with_its_best_time(ctx, library):
    command = "predict", "rings.ctx", "lib", "--csv", "x.csv", "--copy-to", "lib/found"
    found = ctx.json(*command, "--report", "x.html")
    best = found["predictions"][0]
    assert (found["images"], found["videos"], found["matches"], found["skipped"]) == (26, 2, 1, [])
    assert best["path"] == "lib/clip.mp4" and 6 <= best["time"] < 8
    rows = list(csv.DictReader(Path("x.csv").read_text().splitlines()))
    assert float(rows[0]["time"]) == best["time"] and [row["time"] for row in rows].count("") == 24
    assert f"clip.mp4 at 0:0{int(best['time'])}" in (page := Path("x.html").read_text()) and 'src=""' not in page
    assert Path("lib/found/clip.mp4").read_bytes() == Path("lib/clip.mp4").read_bytes()
    code, out, err = ctx(*command)
    assert code == 0 and f"0:0{int(best['time'])}  lib/clip.mp4" in out and "1 of 26" in out and "Copied 0" in err
    assert not [path for path in found["label_next"] if not path.endswith(".png")]


def test_a_known_video_is_not_read_again(ctx, library, monkeypatch):
    for path in Path("lib").iterdir():
        os.utime(path, (1e9, 1e9))
    first = ctx.json("predict", "rings.ctx", "lib")
    for owner, name in ((frames, "sample_times"), (digests, "digest_of_open_file"), (Pixels, "module")):
        monkeypatch.setattr(owner, name, None)
    assert ctx.json("predict", "rings.ctx", "lib") == first


def test_damaged_videos_are_reported_once(ctx, library):
    for name in ("clip.mp4", "dull.mkv"):
        Path(f"lib/cut-{name}").write_bytes((whole := Path("lib", name).read_bytes())[: len(whole) * 6 // 10])
    Path("lib/empty.mov").touch()
    Path("lib/playlist.avi").write_text("ffconcat version 1.0\nfile clip.mp4\n")
    found = ctx.json("predict", "rings.ctx", "lib")
    names = [Path(each["path"]).name for each in found["skipped"]]
    assert names == ["cut-clip.mp4", "cut-dull.mkv", "empty.mov", "playlist.avi"] and found["videos"] == 2


def test_datasets_leave_videos_out(library):
    shutil.copytree("lib", "data/a")
    shutil.copytree("lib", "data/b")
    assert [reason for _, reason in ctx_core.read_dataset("data").skipped] == ["videos are not read"] * 4


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mov", "libx264"), ("a.mts", "libx264"), ("a.avi", "mpeg4"), ("a.mpg", "mpeg2video"), ("a.webm", "libvpx")],
)
def test_each_frame_is_the_one_at_its_time(tmp_path, name, codec):
    clock = [Image.new("RGB", (32, 32), (number,) * 3) for number in range(250)]
    times = video.sample_times(path := write_video(tmp_path / name, clock, 25, codec))
    shown = [np.mean(load_image(ImageRef(path, time=time))) / 25 for time in times]
    assert shown == pytest.approx(times, abs=0.2) and times == pytest.approx([1, 3, 5, 7, 9], abs=0.7)


def test_long_and_short_videos(tmp_path):
    picture = Image.new("RGB", (16, 16))
    times = video.sample_times(write_video(tmp_path / "long.mp4", [picture] * 1200, 1))
    assert len(times) == video.MAX_FRAMES and times[-1] > 1150
    assert video.sample_times(write_video(tmp_path / "still.mp4", [picture])) == [0]


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_frames_are_upright(tmp_path, degrees, mirrored):
    stored = Image.new("RGB", (64, 32))
    stored.paste("white", (0, 0, 16, 16))
    path = write_video(tmp_path / "a.mp4", [stored], turn=(degrees, mirrored))
    shown = np.asarray(stored.rotate(degrees, expand=True), float)[:, :: -1 if mirrored else 1]
    assert np.abs(load_image(ImageRef(path, time=0)) - shown).mean() < 5


def test_a_title_that_is_not_utf_8_does_not_matter(tmp_path):
    with av.open(str(path := tmp_path / "a.avi"), "w") as container:
        container.metadata["title"] = "Cafe au lait"
        stream = container.add_stream("mpeg4", 5, width=32, height=32)
        container.mux([*stream.encode(av.VideoFrame.from_image(Image.new("RGB", (32, 32)))), *stream.encode()])
    before, _, after = path.read_bytes().partition(b"Cafe")
    path.write_bytes(before + "Café".encode("latin-1") + after)
    assert after and video.sample_times(str(path)) == [0]
