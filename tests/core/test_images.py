import io
import os
import struct
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ctx_core import CtxError, ImageRef
from ctx_core.images import UnreadableImage, decode_image, find_images, load_image


def pixels(path, **options):
    return np.asarray(load_image(ImageRef(str(path)), **options), dtype=float)


@pytest.fixture
def picture():
    y, x = np.mgrid[:48, :64]
    return Image.fromarray(np.stack([4 * x, 5 * y, 255 - 2 * x - y], -1).astype(np.uint8))


@pytest.mark.parametrize(
    ("format", "mode"),
    [("JPEG", "RGB"), ("JPEG", "CMYK"), ("GIF", "RGB"), *((f, "RGB") for f in ("PNG", "WEBP", "AVIF", "TIFF", "HEIF"))],
)
def test_formats_are_told_by_content(picture, tmp_path, format, mode):
    pytest.importorskip("pillow_heif").register_heif_opener()
    picture.convert(mode).save(tmp_path / "a.jpg", format)
    assert np.abs(pixels(tmp_path / "a.jpg") - np.asarray(picture)).mean() < 6


def test_exif_rotation(picture, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    picture.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.jpg", exif=exif)
    assert np.abs(pixels(tmp_path / "a.jpg") - np.asarray(picture)).mean() < 3


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_becomes_white(tmp_path, mode):
    drawing = Image.new("RGBA", (4, 4))
    drawing.putpixel((1, 1), (0, 0, 0, 255))
    drawing.convert(mode).save(tmp_path / "a.png")
    assert pixels(tmp_path / "a.png")[[0, 1], [0, 1], 0].tolist() == [255, 0]


def test_sixteen_bits_are_scaled(tmp_path):
    Image.fromarray(np.array([[0, 257 * 100, 65535]], np.uint16)).save(tmp_path / "a.png")
    assert pixels(tmp_path / "a.png")[0, :, 0].tolist() == [0, 100, 255]


def test_a_large_jpeg_is_decoded_small_but_large_enough(picture, tmp_path):
    picture.resize((2000, 1500)).save(tmp_path / "a.jpg")
    assert pixels(tmp_path / "a.jpg", size=224).shape == (375, 500, 3)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "GIF", "TIFF"])
@given(share=st.floats(0, 0.9))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_truncated_file_is_never_half_read(format, share):
    noise = np.random.default_rng(0).integers(0, 256, (40, 40, 3), dtype=np.uint8)
    Image.fromarray(noise).save(file := io.BytesIO(), format)
    with pytest.raises(UnreadableImage):
        decode_image(io.BytesIO(file.getvalue()[: int(share * file.tell())]))


@pytest.mark.parametrize("side", [10_000, 100_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_decompression_bomb_is_refused_from_its_header(side):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    with pytest.raises(UnreadableImage, match="pixels"):
        decode_image(io.BytesIO(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT")))


def test_real_awkward_files(shared_data):
    folder = shared_data / "awkward"
    for name in ("UPPER.JPG", "a.avif", "a.heic", "a.tif", "a.webp", "cmyk.jpg", "exif6.jpg", "pal.gif"):
        assert np.abs(pixels(folder / name) - pixels(folder / "ref.png")).mean() < 8, name
    assert np.abs(pixels(folder / "gray16.png") - pixels(folder / "gray8.png")).max() <= 1
    assert pixels(folder / "alpha_circle.png").mean() > 200


def test_finding_leaves_out_litter_and_survives_loops(tmp_path):
    wanted = ["B.JPG", "a/x.png", "b/x.png", "b/é 猫.jpeg", os.fsdecode(b"c/\xff" + b"n" * 240 + b".png")]
    for name in [*wanted, "._B.JPG", ".git/y.png", "__MACOSX/z.png", "Thumbs.db", "notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    (tmp_path / "self").symlink_to("self")
    assert [os.path.relpath(image.path, tmp_path) for image in find_images(tmp_path)] == wanted
    assert [image.path for image in find_images(tmp_path / "a")] == [str(tmp_path / "a" / "x.png")]


def test_a_file_given_beside_its_folder_is_listed_once(photos):
    file = photos / "dots" / "00.png"
    assert len(list(find_images(file, photos / "dots", file))) == 24


def test_nesting_has_a_limit(tmp_path):
    tmp_path.joinpath(*"d" * 102).mkdir(parents=True)
    with pytest.raises(CtxError, match="100 folders deep"):
        list(find_images(tmp_path))
