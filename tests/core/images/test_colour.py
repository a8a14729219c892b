import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms, ImageDraw

from ctx_core.images import decode_image

imagecodecs = pytest.importorskip("imagecodecs")
pytestmark = pytest.mark.filterwarnings("error")
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
SWAPPED = SRGB.replace(b"rXYZ", b"tXYZ").replace(b"gXYZ", b"rXYZ").replace(b"tXYZ", b"gXYZ")  # red shows as green


def gamma(light):
    return 255 * np.where(light < 0.0031308, 12.92 * light, 1.055 * np.abs(light) ** (1 / 2.4) - 0.055)


@pytest.mark.parametrize(
    ("format", "mode"),
    [*((each, "RGB") for each in ("JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF")), ("PNG", "P"), ("PNG", "RGBA")],
)
def test_an_rgb_profile(picture, save, error, format, mode):
    image = picture.convert(mode)
    assert error(save(image, format, icc_profile=SWAPPED), np.asarray(image.convert("RGB"))[..., [1, 0, 2]]) < 4


def test_the_profile_of_a_jpeg_xl(picture, save, error):
    data = imagecodecs.jpegxl_encode_jpeg(save(picture, "JPEG", icc_profile=SWAPPED))
    expected = np.asarray(picture)[..., [1, 0, 2]]
    assert error(data, expected) < 3
    assert error(data.replace(b"jbrd", b"free"), expected) < 3  # no longer a repacked JPEG


def test_a_grey_profile(picture, save, error):
    grey = picture.convert("L")
    linear = imagecodecs.cms_profile("gray", gamma=1.0)
    assert error(save(grey, "PNG", icc_profile=linear), gamma(np.asarray(grey) / 255)) < 1


@pytest.mark.parametrize("format", ["JPEG", "TIFF"])
def test_a_cmyk_profile(save, error, format):
    """A press on which any full ink prints black."""
    ramp, corners = bytes(range(256)), b"\xff\x80\x80" + b"\0\x80\x80" * 15
    table = b"mft1" + bytes(4) + bytes([4, 3, 2, 0]) + (np.eye(3) * 65536).astype(">i4").tobytes()
    table += ramp * 4 + corners + ramp * 3
    header = struct.pack(">I4xI12s12x4s28x12s48x", 144 + len(table), 0x02100000, b"prtrCMYKLab ", b"acsp", SRGB[68:80])
    profile = header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table
    for ink, shown in ((0, 255), (255, 0)):
        assert error(save(Image.new("CMYK", (8, 8), (ink, 0, 0, 0)), format, icc_profile=profile), shown) < 3


@pytest.mark.parametrize(
    "profile",
    [SRGB, b"junk", SWAPPED[:200], imagecodecs.cms_profile("gray", gamma=1.0)],
    ids=["sRGB", "junk", "cut", "grey"],
)
def test_a_needless_or_bad_profile_changes_nothing(picture, save, error, profile):
    assert error(save(picture, "PNG", icc_profile=profile)) == 0


def test_wide_gamut_and_hdr_code_points(error):
    def avif(colour, primaries, transfer):
        samples = np.full((16, 16, 3), colour, np.uint8)
        return imagecodecs.avif_encode(samples, primaries=primaries, transfer=transfer, matrix=1, level=95)

    assert error(avif((234, 51, 35), 12, 13), [[[255, 0, 0]]]) < 4  # sRGB's red in Display P3
    assert error(avif(97, 9, 16), gamma(0.128)) < 3  # ITU-R BT.2408: a grey card of 26 cd/m² is 38% in PQ and HLG
    assert error(avif(97, 9, 18), gamma(0.128)) < 3


@pytest.mark.parametrize("format", ["PNG", "WEBP", "TIFF", "GIF"])
@pytest.mark.parametrize("inks", [["white"], ["#ddd"], ["black"], ["white", "black"], ["white", "red"]])
def test_every_ink_shows_on_transparency(save, format, inks):
    drawing = Image.new("RGBA", (64, 64))
    for row, ink in enumerate(inks):
        ImageDraw.Draw(drawing).rectangle((8, 8 + 24 * row, 56, 16 + 24 * row), ink)
    shown = np.asarray(decode_image(io.BytesIO(save(drawing, format))), int)
    assert all(np.abs(shown[12 + 24 * row, 32] - shown[0, 0]).max() > 100 for row in range(len(inks)))


@pytest.mark.parametrize(("fill", "outline"), [("white", "black"), ("navy", "white")])
def test_what_shows_on_white_stays_on_white(save, fill, outline):
    drawing = Image.new("RGBA", (64, 64))
    ImageDraw.Draw(drawing).ellipse((4, 4, 60, 60), fill, outline, 2)
    assert decode_image(io.BytesIO(save(drawing, "PNG"))).getpixel((0, 0)) == (255, 255, 255)
