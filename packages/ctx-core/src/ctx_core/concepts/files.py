"""Concept files. They hold the examples' features, and neither pixels nor the names of the user's photos."""

import functools
import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ctx_core import storage
from ctx_core.auto import Boundary
from ctx_core.auto.rivals import Rivals
from ctx_core.concepts.calibration import Line
from ctx_core.concepts.concept import SIDES, Concept
from ctx_core.concepts.examples import MAX_EXAMPLES
from ctx_core.concepts.heads import Boundaries
from ctx_core.concepts.held_out import Trust
from ctx_core.errors import CtxError
from ctx_core.features.digests import DIGEST_BYTES, pack_digests, unpack_digests
from ctx_core.outputs import Output

KIND, SUFFIX = "concept", ".ctx"
CONCEPT_FILE = Output.stored(KIND)
MAX_BYTES = 1 << 30
MAX_CLASSES, MAX_RIVALS = 200, 20_000


def save_concept(concept: Concept, path: Path, force: bool) -> None:
    tensors = {name: getattr(concept, name) for name in ("support", "labels", "held_out")}
    tensors["digests"] = pack_digests(concept.digests)
    if concept.boundaries:
        tensors |= _stacked(concept.boundaries.each)
    info = {
        "classes": concept.classes,
        "binary": concept.binary,
        "backbone": {"name": concept.backbone, "fingerprint": concept.fingerprint},
        "classifier": {"name": concept.classifier, "fingerprint": concept.classifier_fingerprint},
        "line": concept.line._asdict(),
        "reach": concept.reach,
        "trust": concept.trust and concept.trust._asdict(),
        "names": concept.class_names,
    }
    with CONCEPT_FILE.writing(path, force) as partial:
        partial.write_bytes(storage.serialize(KIND, tensors, info))


def load_concept(path: str | Path) -> Concept:
    """Reads and checks a concept file. It loads no backbone and runs nothing from the file."""
    path = Path(path)
    with storage.reading(path, KIND):
        if path.stat().st_size > MAX_BYTES or not path.is_file():
            raise ValueError(f"a concept is a file of under {MAX_BYTES >> 30} GiB")
        try:
            return _parse(*storage.read_tensors(path, KIND))
        except OverflowError as error:
            raise ValueError(error) from error


def load_concepts(folder: str | Path) -> dict[str, Concept]:
    """The .ctx files directly inside a folder, by name."""
    files = sorted(p for p in Path(folder).iterdir() if p.suffix.lower() == SUFFIX and not p.name.startswith("."))
    if not files:
        raise CtxError(f"{folder} is not a run and holds no {SUFFIX} files. Give a concept first, then the images.")
    return {path.stem: load_concept(path) for path in files}


def _parse(tensors: dict[str, Tensor], info: dict[str, Any]) -> Concept:
    tensor = functools.partial(_tensor, tensors)
    classes, binary, (count, width) = _texts(info["classes"]), bool(info["binary"]), tensors["support"].shape
    if not (2 <= len(set(classes)) == len(classes) <= MAX_CLASSES) or (binary and classes != SIDES):
        raise ValueError("its classes repeat, or are too few or too many")
    support, labels = tensor("support", count, width), tensor("labels", count, dtype=torch.int64)
    if not width or count > MAX_EXAMPLES or labels.unique().tolist() != list(range(len(classes))):
        raise ValueError("its examples do not match its classes")
    boundaries = (
        Boundaries(support, _unstacked(tensors, 1 if binary else len(classes))) if "centre" in tensors else None
    )
    backbone, fingerprint, classifier = _texts(
        [info["backbone"]["name"], info["backbone"]["fingerprint"], info["classifier"]["name"]]
    )
    if trust := info["trust"]:
        trust = Trust(
            _number(trust["accuracy"]), _number(trust["low"]), _number(trust["high"]), bool(trust["reliable"])
        )
    return Concept(
        classes=classes,
        binary=binary,
        backbone=backbone,
        fingerprint=fingerprint,
        classifier=classifier,
        classifier_fingerprint=info["classifier"]["fingerprint"],
        support=support,
        labels=labels,
        digests=unpack_digests(tensor("digests", count, DIGEST_BYTES, dtype=torch.uint8)),
        held_out=tensor("held_out", count, len(classes)),
        boundaries=boundaries,
        line=Line(_number(info["line"]["slope"]), _number(info["line"]["intercept"])),
        reach=_number(info["reach"]),
        trust=trust or None,
        class_names={name: _texts(names) for name, names in info["names"].items()},
    )


def _stacked(each: list[Boundary]) -> dict[str, Tensor]:
    """A row for each head. They share their rivals' directions."""
    rows = [boundary._asdict() | (boundary.rivals._asdict() if boundary.rivals else {}) for boundary in each]
    names = [name for name, part in rows[0].items() if isinstance(part, Tensor)]
    return {name: rows[0][name] if name == "directions" else torch.cat([row[name] for row in rows]) for name in names}


def _unstacked(tensors: dict[str, Tensor], heads: int) -> list[Boundary]:
    def rows(name: str, *shape: int) -> tuple[Tensor, ...]:
        return _tensor(tensors, name, heads, *shape).split(1)

    count, width = tensors["support"].shape
    parts = rows("centre", width), rows("gain", width), rows("weight", width), rows("bias"), rows("pull", count)
    each = [Boundary(*row) for row in zip(*parts, strict=True)]
    if "directions" not in tensors:
        return each
    if not 0 < (rivals := len(tensors["directions"])) <= MAX_RIVALS:
        raise ValueError("it has too few or too many rival words")
    directions = _tensor(tensors, "directions", rivals, width, dtype=torch.int8)
    return [
        boundary._replace(wariness=wariness, rivals=Rivals(directions, *row))
        for boundary, wariness, *row in zip(
            each, rows("wariness"), rows("sharpness"), rows("offset", rivals), strict=True
        )
    ]


def _tensor(tensors: dict[str, Tensor], name: str, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    if tensors[name].shape != shape or tensors[name].dtype != dtype or not tensors[name].isfinite().all():
        raise ValueError(f"{name} has the wrong shape or type, or is not finite")
    return tensors[name]


def _texts(values: object) -> list[str]:
    if not (isinstance(values, list) and all(isinstance(value, str) and "\0" not in value for value in values)):
        raise ValueError("a name is not text")
    return values


def _number(value: float) -> float:
    if not math.isfinite(value):
        raise ValueError("a number is not finite")
    return float(value)
