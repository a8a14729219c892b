import io

import numpy as np
import pytest

from ctx_core.images import decode_image

imagecodecs = pytest.importorskip("imagecodecs")
tifffile = pytest.importorskip("tifffile")
pytestmark = pytest.mark.filterwarnings("error")


def tiff(samples, **options):
    tifffile.imwrite(file := io.BytesIO(), samples, **{"photometric": "rgb" if samples.ndim == 3 else None, **options})
    return file.getvalue()


def netpbm(samples, white=65535):
    return b"P%d #\n64 48\n%d\n" % (3 + samples.ndim, white) + samples.astype(">u2").tobytes()


@pytest.fixture(params=["grey", "colour"])
def shades(request, picture):
    """From 0 to 255."""
    samples = np.asarray(picture, float)
    return samples if request.param == "colour" else samples[..., 0] * 255 / 252


@pytest.mark.parametrize("write", [tiff, imagecodecs.png_encode, imagecodecs.jpegxl_encode, netpbm])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("has_hot_pixel", [False, True])
def test_fewer_bits_held_in_sixteen(shades, error, write, bits, has_hot_pixel):
    samples = (shades / 255 * (2**bits - 1)).round().astype(np.uint16)
    if has_hot_pixel:
        samples[0, 0] = 65535
    assert error(write(samples), shades) < 0.6


@pytest.mark.parametrize("white", [1, 255, 65535, 7.5, 1e-3, 1e9])
@pytest.mark.parametrize("odd", [0, 1.01, np.nan, np.inf, -np.inf, 1e6, -1e6])
def test_floats_with_an_odd_pixel(shades, error, white, odd):
    samples = (shades / 255 * white).astype(np.float32)
    samples[0, 0] = odd * white
    assert error(tiff(samples), shades) < 2.5


@pytest.mark.parametrize(
    ("dtype", "black", "white"),
    [
        *(("f2", 0, 1), ("f8", -1, 1), ("f4", 280, 300), ("i1", -128, 127), ("i2", -32768, 32767), ("i2", -1000, 3000)),
        *(("i2", 0, 32767), ("i4", 0, 4095), ("i4", 0, 10**6), ("u4", 0, 2**32 - 1)),
    ],
)
def test_other_kinds_of_sample(shades, error, dtype, black, white):
    assert error(tiff((black + shades / 255 * (white - black)).astype(dtype)), shades) < 2.5


def test_a_dark_picture_stays_dark(shades, error):
    dark = shades // 8
    assert error(tiff((dark * 257).astype("u2")), dark) == error(tiff((dark / 255).astype("f4")), dark) == 0
    assert error(tiff((dark / 255 * 4095).astype("u2"), bitspersample=12), dark) == 0
    assert error(netpbm(dark / 255 * 1000, 1000), dark) == 0


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("u2", 65535), ("f4", 1)])
def test_white_is_zero(picture, error, dtype, white):
    grey = np.asarray(picture.convert("L"))
    assert error(tiff(((255 - grey) / 255 * white).astype(dtype), photometric="miniswhite"), grey) < 1


def test_planes_tiles_and_alpha(picture, error):
    samples = np.asarray(picture) / np.float32(255)
    assert error(tiff(np.moveaxis(samples, 2, 0), planarconfig="separate", tile=(16, 16), compression="zstd")) == 0
    alpha, expected = np.full((48, 64, 1), 0.5, np.float32), 127.5 * (samples + 1)
    assert error(tiff(np.dstack([samples, alpha]), extrasamples=["unassalpha"]), expected) < 1
    assert error(tiff(np.dstack([samples / 2, alpha]), extrasamples=["assocalpha"]), expected) < 1
    assert error(imagecodecs.png_encode((np.dstack([samples, alpha]) * 65535).astype("u2")), expected) < 1


def test_a_thin_line_is_no_outlier_and_gaps_are_no_data(error):
    line = np.zeros((300, 300), np.float32)
    line[5, :20] = 3000
    assert error(tiff(line), (line > 0) * round(3000 / 4095 * 255)) == 0
    heights = np.tile(np.linspace(0, 1, 256, dtype="f4"), (10, 1))
    assert (
        error(tiff(np.vstack([heights, np.full_like(heights, -9999)])), np.vstack([heights, 0 * heights]) * 255) < 0.1
    )
    assert decode_image(io.BytesIO(tiff(line * np.nan))).getextrema() == ((0, 0),) * 3


def test_a_portable_float_map(shades, error):
    kind = b"PF" if shades.ndim == 3 else b"Pf"
    assert error(kind + b"\n64 48\n-1.0\n" + (shades[::-1] / 255).astype("<f4").tobytes(), shades) < 0.5


@pytest.mark.parametrize("bits", [10, 12])
def test_deep_avif_and_heif(shades, error, bits):
    import pillow_heif

    assert error(imagecodecs.avif_encode((shades / 255 * (2**bits - 1)).astype("u2"), bitspersample=bits), shades) < 3
    heif = pillow_heif.from_bytes(
        "RGB;16" if shades.ndim == 3 else "I;16", (64, 48), (shades * 257).astype("u2").tobytes()
    )
    heif.save(file := io.BytesIO(), quality=90)
    assert error(file.getvalue(), shades) < 3


@pytest.mark.parametrize(("bits", "lossless"), [(12, False), (8, True), (16, True)])
def test_deep_and_lossless_jpeg(shades, bits, lossless):
    samples = (shades / 255 * (2**bits - 1)).astype("u1" if bits == 8 else "u2")
    data = imagecodecs.jpeg8_encode(samples, lossless=lossless, bitspersample=bits)
    assert np.abs(np.asarray(decode_image(io.BytesIO(data), size=8)) - np.atleast_3d(shades)).mean() < 2
