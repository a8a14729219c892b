"""Scales deep, signed and floating-point samples to 8 bits.

Such files seldom say which value is white: a 12-bit camera saves in 16 bits, and floats end at 1, at 255 or anywhere.
"""

import numpy as np
from PIL import Image

INTEGER_WHITES = (1, 255, 1023, 4095, 16383, 65535)
FLOAT_WHITES = (255, 4095, 65535)  # beside 1
NO_DATA = (-9999, -32767, -32768, -99999)  # as maps mark their gaps
OUTLIERS = 0.001  # the share of samples, at each end, that has no say in the range
MAX_JUDGED = 2**20


def from_samples(samples: np.ndarray, white: int | None = None) -> Image.Image:
    """[H, W], or [H, W, C] of grey or RGB, with alpha if C is 2 or 4. `white` is given if the file declares it."""
    samples = np.atleast_3d(samples)
    colours = 3 if samples.shape[2] >= 3 else 1
    parts = [
        to_bytes(part, white) for part in (samples[..., :colours], samples[..., colours : colours + 1]) if part.size
    ]
    return Image.fromarray(np.dstack(parts) if samples.shape[2] > 1 else parts[0][..., 0])


def to_bytes(samples: np.ndarray, white: int | None = None) -> np.ndarray:
    """NaN becomes black, and what lies beyond the range is clipped."""
    if samples.dtype == np.uint8 and white in (None, 255):
        return samples
    with np.errstate(all="ignore"):
        low, high = (0, white) if white else _range(samples)
        scaled = samples.astype(np.promote_types(samples.dtype, np.float32))
        scaled -= low
        scaled *= 255 / (high - low)
        return np.nan_to_num(scaled, copy=False).clip(0, 255, out=scaled).round(out=scaled).astype(np.uint8)


def _range(samples: np.ndarray) -> tuple[float, float]:
    """The values of black and white."""
    values = samples.flat[:: samples.size // MAX_JUDGED | 1].astype(np.float64)
    values = np.sort(values[(np.abs(values) < 1e30) & ~np.isin(values, NO_DATA)])
    if not len(values):
        return 0, 1
    low, high = _without_outliers(values)
    if samples.dtype.kind == "f":
        return _float_range(low, high)
    limits = np.iinfo(samples.dtype)
    if low < 0 and high - low > limits.max:
        return limits.min, limits.max
    if low < -high / 10:
        return low, max(high, low + 1)
    if limits.max == 65535 and not (values % 257).any():  # widened from 8 bits, however dark
        return 0, limits.max
    fitting = (white for white in INTEGER_WHITES if high <= white <= limits.max)
    return 0, next(fitting, limits.max if high > limits.max / 4 else high)


def _without_outliers(values: np.ndarray) -> tuple[float, float]:
    """The ends of sorted values. An even ground is not counted, or a thin line on it would be all outliers."""
    if values[0] == values[-1]:
        return values[0], values[-1]
    downwards, upwards = values[values < values[-1]][::-1], values[values > values[0]]
    low, high = (  # at least one pixel's three samples, in all but the tiniest
        side[-1 - int(len(side) * OUTLIERS) - 3 * (len(side) >= 48)] for side in (downwards, upwards)
    )
    return (low, high) if low < high else (values[0], values[-1])


def _float_range(low: float, high: float) -> tuple[float, float]:
    """A usual range if the values fill enough of it, or else their own."""
    if low >= -high / 4:
        if 1 / 16 <= high <= 1.5:
            return 0, 1
        for white in FLOAT_WHITES:
            if high <= 1.1 * white and (high - low >= white / 4 or high == low):
                return 0, white
    return low, high if high > low else low + 1
