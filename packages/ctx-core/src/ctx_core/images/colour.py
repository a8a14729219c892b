"""Converts colours to sRGB, by an ICC profile or by the code points of ITU-T H.273 (CICP)."""

import functools
import io
import itertools

import numpy as np
from PIL import Image, ImageCms

ROUNDING = 2  # levels by which two profiles of sRGB differ
LINEAR, PQ, HLG = 8, 16, 18  # transfer functions
TO_SRGB_PRIMARIES = {
    9: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],  # BT.2020
    12: [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]],  # Display P3
}
DIFFUSE_WHITE = 203  # cd/m², in an HDR picture (ITU-R BT.2408)
KNEE = 0.8  # of diffuse white; brighter highlights are compressed


def to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """RGB, or RGBA if there is transparency. A profile that is damaged or fits other pixels is ignored."""
    if image.has_transparency_data:
        image = _convert(image, "LA" if image.mode in ("L", "LA") else "RGBA")
    space = "CMYK" if image.mode == "CMYK" else "L" if image.mode in ("L", "LA") else "RGB"
    if profile and (transform := _transform(profile, space)):
        return _with_alpha_of(image, transform.apply(_convert(image, space)))
    return _convert(image, "RGBA" if image.has_transparency_data else "RGB")


def from_cicp(image: Image.Image, primaries: int, transfer: int) -> Image.Image:
    """Wide-gamut and HDR pictures in sRGB. Any other is returned as it is."""
    if primaries not in TO_SRGB_PRIMARIES and transfer not in (LINEAR, PQ, HLG):
        return image

    to_light = _to_light(np.linspace(0, 1, 256), transfer).astype(np.float32)
    matrix = np.array(TO_SRGB_PRIMARIES.get(primaries, np.eye(3)), np.float32)
    pixels = np.array(image.convert("RGB"))
    for rows in np.array_split(pixels, len(pixels) // 64 + 1):
        light = (to_light[rows] @ matrix.T).clip(0, 1)
        rows[:] = 255 * np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055) + 0.5
    return _with_alpha_of(image, Image.fromarray(pixels))


def _to_light(signal: np.ndarray, transfer: int) -> np.ndarray:
    """Linear light, from 0 to 1."""
    if transfer == PQ:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * ((power - 0.8359375).clip(0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    elif transfer == HLG:
        scene = np.where(signal < 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
        nits = 1000 * scene**1.2
    elif transfer == LINEAR:
        return signal
    else:
        return np.where(signal < 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    light = nits / DIFFUSE_WHITE
    return np.where(light < KNEE, light, KNEE + (1 - KNEE) * np.tanh((light - KNEE) / (1 - KNEE)))


@functools.lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if the profile changes nothing, as sRGB's, or is of no use."""
    ramps = itertools.product(range(0, 256, 1 if mode == "L" else 17 if mode == "RGB" else 85), repeat=len(mode))
    samples = bytes(itertools.chain.from_iterable(ramps))
    probe = Image.frombytes(mode, (len(samples) // len(mode), 1), samples)
    try:  # without the cache of its last pixel, a transform can be shared by threads
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    except ImageCms.PyCMSError:
        return None
    shown = transform.apply(probe)
    is_blank = np.ptp(np.asarray(shown.convert("L"))) < 64
    is_srgb = np.abs(np.asarray(shown, int) - np.asarray(probe.convert("RGB"))).max() <= ROUNDING
    return None if is_blank or is_srgb else transform


def _convert(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)


def _with_alpha_of(source: Image.Image, image: Image.Image) -> Image.Image:
    if source.has_transparency_data:
        image.putalpha(_convert(source, "RGBA").getchannel("A"))
    return image
