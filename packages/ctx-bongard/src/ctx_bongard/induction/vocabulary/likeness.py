"""How much two things look alike."""

from collections.abc import Sequence

import numpy as np

from ctx_bongard.induction.perception.curves import SAMPLES
from ctx_bongard.induction.perception.things import Thing

SAME_SHAPE = -2.3  # a shape distance below this is a slip of the pen
SHIFTS = np.exp(2j * np.pi / SAMPLES * np.outer(np.arange(SAMPLES), np.arange(SAMPLES)))  # an inverse transform


def distance(correlation: np.ndarray) -> np.ndarray:
    """The log of the distance between two unit vectors, which bottoms out near -3."""
    return np.asarray(np.log(np.maximum(1 - correlation, 0) + 0.002) / 2)


def shape_distance(a: Thing, b: Thing) -> float:
    """Between their outlines, whatever their place, size and turn."""
    if a.signature is None or b.signature is None:
        return np.nan
    return float(distance(abs((a.signature * b.signature.conj()) @ SHIFTS).max()))


def shape_distances(things: Sequence[Thing]) -> np.ndarray:
    """[3, N, N]: as they lie, after the best turn, and after mirroring and the best turn."""
    spectra = np.array([thing.signature for thing in things], np.complex64)
    straight, mirrored = np.fft.ifft([spectra[:, None] * spectra.conj(), spectra[:, None] * spectra], norm="forward")
    return distance(np.array([straight.real, abs(straight), abs(mirrored)]).max(-1))
