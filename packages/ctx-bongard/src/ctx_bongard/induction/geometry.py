"""The backbone whose features are named measurements of a drawing."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor, nn

from ctx_bongard.induction.perception.page import ink_of
from ctx_bongard.induction.perception.raster import SIDE
from ctx_bongard.induction.vocabulary.measurements import ABSENT, Measurement, measurements
from ctx_bongard.induction.vocabulary.wording import phrase
from ctx_bongard.induction.workers import Measurer, Workers, measure_pages
from ctx_core import Backbone, Runtime
from ctx_core.backbones import Channel

VERSION = 1  # Raise it when a measurement changes its meaning, so that older concepts are refused.


@dataclass(frozen=True)
class GeometricChannel(Channel):
    measurement: Measurement = field(kw_only=True)

    def describe(self, low: float, high: float, values: Sequence[float]) -> str:
        return phrase(self.measurement, low, high, values)


class Geometry(Backbone):
    """Perceives figures, lines, corners, holes and clusters, and measures them and their relations."""

    size = 4 * SIDE
    batch_size = 24
    classifier = "rules"

    def fingerprint(self) -> str:
        return _fingerprint()

    def store_key(self) -> str:
        return f"{_fingerprint()} {_source_digest()}"

    def channels(self) -> Sequence[GeometricChannel]:
        return geometric_channels()

    def preprocess(self, image: Image.Image) -> Tensor:
        return torch.from_numpy(ink_of(image))

    def module(self) -> nn.Module:
        return _Measure(measure_pages)

    def accelerate(self, module: nn.Module, runtime: Runtime) -> Callable[[Tensor], Tensor]:
        return _Measure(Workers())


class _Measure(nn.Module):
    def __init__(self, measure: Measurer) -> None:
        super().__init__()
        self.measure = measure

    def forward(self, pages: Tensor) -> Tensor:
        return torch.from_numpy(self.measure(pages.to("cpu", torch.uint8).numpy())).to(pages.device)


@functools.cache
def geometric_channels() -> list[GeometricChannel]:
    return [GeometricChannel(m.name, m.prior, m.term.resolution, ABSENT, measurement=m) for m in measurements()]


@functools.cache
def _fingerprint() -> str:
    names = "\n".join(measurement.name for measurement in measurements())
    return f"geometry {VERSION} {hashlib.sha256(names.encode()).hexdigest()[:16]}"


@functools.cache
def _source_digest() -> str:
    """Whoever edits a measurement must not be served the stored values of the old one."""
    files = sorted(file for part in ("perception", "vocabulary") for file in Path(__file__).parent.glob(f"{part}/*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]
