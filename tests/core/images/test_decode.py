import io
import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from ctx_core import ImageRef
from ctx_core.images import Box, UnreadableImage, decode_image, load_image

imagecodecs = pytest.importorskip("imagecodecs")
pytestmark = pytest.mark.filterwarnings("error")


def pixels(path, **options):
    return np.asarray(load_image(ImageRef(str(path)), **options), dtype=float)


@pytest.mark.parametrize(
    ("format", "mode"),
    [
        ("JPEG", "RGB"),
        ("JPEG", "CMYK"),
        ("GIF", "RGB"),
        *((f, "RGB") for f in ("PNG", "WEBP", "AVIF", "TIFF", "HEIF", "BMP", "PPM")),
    ],
)
def test_formats_are_told_by_content(picture, save, tmp_path, format, mode):
    (tmp_path / "a.jpg").write_bytes(save(picture.convert(mode), format))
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


@pytest.mark.parametrize("side", [10_000, 100_000])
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


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("size", [None, 5, 20, 40])
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}, {"restart_marker_blocks": 3}])
def test_an_ordinary_jpeg_has_the_pixels_that_pillow_gives(noise, save, mode, size, options):
    data = save(noise.resize((123, 97)).convert(mode), "JPEG", **options)
    expected = Image.open(io.BytesIO(data))
    expected.draft(None, size and (size, size))
    assert np.array_equal(decode_image(io.BytesIO(data), size=size), expected.convert("RGB"))


def test_common_formats_need_only_pillow(picture, save, error, monkeypatch):
    for name in ("imagecodecs", "simplejpeg", "tifffile"):
        monkeypatch.setitem(sys.modules, name, None)
    assert all(error(save(picture, format)) < 3 for format in ("JPEG", "PNG", "TIFF"))
    with pytest.raises(UnreadableImage, match="needs the package imagecodecs"):
        error(b"\xff\x0a")


def test_two_hundred_megapixels_are_read_without_a_warning(tmp_path):
    Image.new("L", (16320, 12240), 120).save(tmp_path / "a.jpg")
    path = str(tmp_path / "a.jpg")
    assert load_image(ImageRef(path), 448).size == (2040, 1530)
    part = load_image(ImageRef(path, Box(16000, 12000, 16320, 12240)))
    assert part.size == (160, 120) and part.getpixel((0, 0)) == (120, 120, 120)


def test_an_mpo_is_its_first_picture(picture, noise, save, error):
    assert error(save(picture, "MPO", save_all=True, append_images=[noise])) < 3


def test_jpeg_xl(picture, save, error):
    samples = np.asarray(picture)
    assert error(imagecodecs.jpegxl_encode(samples, lossless=True)) == 0
    assert error(imagecodecs.jpegxl_encode(samples, distance=1, lossless=False)) < 3
    assert error(imagecodecs.jpegxl_encode_jpeg(save(picture, "JPEG"))) < 3
    header = (0b11 << 1 | 99_999 << 3 | 1 << 33).to_bytes(10, "little")  # a 30-bit height, and the ratio 1:1
    with pytest.raises(UnreadableImage, match="pixels"):
        error(b"\xff\x0a" + header)


@pytest.mark.parametrize("mode", ["1", "L", "P", "LA", "RGBA", "CMYK", "YCbCr", "LAB"])
@pytest.mark.parametrize("compression", [None, "tiff_lzw", "packbits"])
def test_an_ordinary_tiff_has_the_pixels_that_pillow_gives(picture, save, error, mode, compression):
    image = picture.convert(mode)
    assert error(save(image, "TIFF", compression=compression), image.convert("RGB")) < 1


@pytest.mark.parametrize(("mode", "compression"), [("1", "group4"), ("RGB", "jpeg"), ("YCbCr", "jpeg")])
def test_scanners_tiffs(picture, save, error, mode, compression):
    image = picture.convert(mode)
    assert error(save(image, "TIFF", compression=compression), image.convert("RGB")) < 3


def test_an_avif_is_cropped_before_it_is_turned(picture, save, error):
    exif = Image.Exif()
    exif[274] = 6
    data = save(picture, "AVIF", icc_profile=bytes(28), exif=exif)  # the profile reserves a box of the right size
    start = data.index(b"colrprof")
    data = bytearray(data[:start] + b"clap" + struct.pack(">8i", 32, 1, 20, 1, -6, 1, 4, 1) + data[start + 36 :])
    links = data.index(b"ipma") + 15
    at, number = data.index(b"ipco") + 4, 1
    while at + 4 < start:
        at, number = at + int.from_bytes(data[at : at + 4]), number + 1
    *others, turn = (link for link in data[links : links + data[links - 1]] if link != number)
    data[links : links + len(others) + 2] = [*others, 0x80 | number, turn]
    assert error(data, picture.crop((10, 18, 42, 38)).rotate(-90, expand=True)) < 3
