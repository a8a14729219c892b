"""Damage to metadata never costs a picture, and damage to pixels always does."""

import contextlib
import io
import random
import struct
import zlib

import pytest
from PIL import Image, ImageOps

from ctx_core.images import UnreadableImage, decode_image

pytest.importorskip("simplejpeg")
pytestmark = pytest.mark.filterwarnings("error")
JPEGS = [{}, {"progressive": True}, {"optimize": True}, {"restart_marker_blocks": 2}]
COMPRESSED = [
    *(("JPEG", options) for options in JPEGS),
    *((format, {}) for format in ("PNG", "GIF", "WEBP", "AVIF", "HEIF")),
    ("WEBP", {"lossless": True}),
    ("TIFF", {"compression": "tiff_adobe_deflate"}),
]


def exif(*tags, count=None):
    table = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, count or len(tags)) + table + bytes(4)


def chunk(kind, body, crc=None):
    return len(body).to_bytes(4) + kind + body + (crc or zlib.crc32(kind + body)).to_bytes(4)


def segment(marker, body):
    return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body


TURNED = (274, 3, 1, b"\6")


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation(picture, save, error, format, orientation):
    tagged = Image.open(io.BytesIO(save(picture, "PNG", exif=exif((274, 3, 1, bytes([orientation]))))))
    assert error(save(picture, format, exif=tagged.getexif().tobytes()), ImageOps.exif_transpose(tagged)) < 4


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    "metadata",
    [
        exif(TURNED, (282, 2, 3, b"72")),
        exif((270, 2, 2**30, b"\xff\xff"), (271, 99, 1, b""), TURNED, (34665, 4, 1, b"\xff\xff")),
        exif(TURNED, count=900),
        exif((274, 4, 1, b"\6")),
    ],
    ids=["text for a number", "wild offsets", "cut short", "long"],
)
def test_orientation_survives_other_bad_tags(picture, save, error, format, metadata):
    assert error(save(picture, format, exif=metadata), picture.rotate(-90, expand=True)) < 4


@pytest.mark.parametrize("format", ["AVIF", "HEIF"])
def test_bad_exif_in_a_heif_file(picture, save, error, format):
    data = save(picture, format, exif=exif((271, 2, 3, b"ab")) + bytes(5000))
    assert b"II*\0" in data and error(data.replace(b"II*\0", b"junk")) < 4


def test_bad_tags_in_a_tiff(picture, save, error, capfd):
    data = save(picture, "TIFF", description="x" * 99, dpi=(72, 72))
    bad = data.replace(struct.pack("<HHI", 270, 2, 100), struct.pack("<HHI", 270, 2, 2**30))
    bad = bad.replace(struct.pack("<HHI", 282, 5, 1), struct.pack("<HHI", 282, 99, 1))
    assert bad != data and error(bad) == 0 and not capfd.readouterr().err


@pytest.mark.parametrize(
    "extra",
    [
        segment(0xE1, b"Exif\0\0some stray text"),
        segment(0xE1, b"Exif\0\0" + b"\xff\xd9" * 30_000) * 40,
        segment(0xE0, b"JFIF"),
        segment(0xE2, b"ICC_PROFILE\0"),
        segment(0xE2, b"MPF\0junk"),
        segment(0xED, b"Photoshop 3.0\08BIM\3\xed"),
        segment(0xEE, b"Adobe"),
        segment(0xFE, b"") + b"stray bytes\xff\xff",
    ],
    ids=range(8),
)
def test_odd_jpeg_segments(picture, save, error, extra):
    data = save(picture, "JPEG")
    assert error(data[:2] + extra + data[2:]) == error(data)


@pytest.mark.parametrize(
    "extra",
    [
        chunk(b"zTXt", b"Comment\0\0" + zlib.compress(bytes(3_000_000))),
        chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(b" " * 3_000_000)),
        chunk(b"iCCP", b"big\0\0" + zlib.compress(bytes(3_000_000))),
        chunk(b"iCCP", b"junk\0\7junk"),
        chunk(b"tEXt", b"Raw profile type exif\0\nexif\n8\nnot hex"),
        chunk(b"tEXt", b"Title\0a", crc=1),
        chunk(b"pHYs", b"\0") + chunk(b"sRGB", b"") + chunk(b"tRNS", b"\0") + chunk(b"acTL", bytes(8)),
    ],
    ids=range(7),
)
@pytest.mark.parametrize("at", [33, -12])
def test_odd_png_chunks(picture, save, error, extra, at):
    data = save(picture, "PNG")
    assert error(data[:at] + extra + data[at:]) == 0


def test_orientation_in_xmp_or_in_a_png_text(picture, save, error):
    turned, data = picture.rotate(-90, expand=True), save(picture, "PNG")
    assert error(save(picture, "JPEG", xmp=b'<x tiff:Orientation="6"/>'), turned) < 3
    text = zlib.compress(b"\nexif\n32\n" + exif(TURNED).hex().encode())
    assert error(data[:33] + chunk(b"zTXt", b"Raw profile type exif\0\0" + text) + data[33:], turned) == 0


@pytest.mark.parametrize(
    ("format", "options", "marker"),
    [*(("JPEG", each, 2) for each in JPEGS), ("PNG", {}, 12), ("PNG", {}, 16), ("GIF", {}, 1)],
)
@pytest.mark.parametrize("padding", [b"", bytes(500)], ids=["cut", "padded"])
def test_a_missing_end_marker(noise, save, error, format, options, marker, padding):
    data = save(noise, format, **options)
    assert error(data[:-marker] + padding, Image.open(io.BytesIO(data)).convert("RGB")) == 0


@pytest.mark.parametrize(("format", "options"), COMPRESSED)
def test_a_plain_ground_is_not_taken_for_damage(noise, save, error, format, options):
    page = Image.new("RGB", (1024, 1024))
    page.paste(noise)
    data = save(page, format, **options, **{"speed": 10} if format == "AVIF" else {})
    assert error(data[:-2] if format == "JPEG" else data, page) < 1


@pytest.mark.parametrize(("format", "options"), COMPRESSED)
def test_a_cut_or_zeroed_file_is_never_half_read(noise, save, format, options):
    data = save(noise.resize((200, 200)), format, **options)
    for kept in range(0, len(data) * 9 // 10, len(data) // 23):
        endings = [b"", bytes(len(data) - kept)]
        if format == "JPEG":
            endings += [b"\xff\xd9", bytes(len(data) - kept) + b"\xff\xd9"]
        for ending in endings:
            with pytest.raises(UnreadableImage):
                decode_image(io.BytesIO(data[:kept] + ending))


@pytest.mark.parametrize("options", JPEGS)
@pytest.mark.parametrize("padding", [bytes(900), b"\x55" * 900], ids=["zeros", "junk"])
def test_padding_before_the_end_marker(noise, save, error, options, padding):
    data = save(noise, "JPEG", **options)
    assert error(data[:-2] + padding + data[-2:], Image.open(io.BytesIO(data))) == 0


def test_a_progressive_jpeg_cut_between_scans(noise, save, error):
    data = save(noise, "JPEG", progressive=True)
    with pytest.raises(UnreadableImage, match="truncated"):
        error(data[: data.rindex(b"\xff\xc4")])


@pytest.mark.parametrize(("format", "options"), COMPRESSED)
def test_random_damage_gives_a_picture_or_a_reason(picture, save, format, options):
    rng, data = random.Random(0), save(picture, format, exif=exif(TURNED), **options)
    for _ in range(40):
        damaged = bytearray(data)
        damaged[rng.randrange(len(data))] = rng.randrange(256)
        with contextlib.suppress(UnreadableImage):
            assert decode_image(io.BytesIO(damaged)).mode == "RGB"
