"""Concept files. They hold the examples' features, and neither pixels nor the names of the user's photos."""

import functools
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ctx_core import storage
from ctx_core.backbones import BackboneId
from ctx_core.concepts.calibration import PlattScaling
from ctx_core.concepts.examples import MAX_EXAMPLES
from ctx_core.concepts.held_out import Assessment
from ctx_core.errors import CtxError
from ctx_core.predictors import SIDES
from ctx_core.resolve.classifiers import StoredClassifier
from ctx_core.storage.digests import DIGEST_BYTES, pack_digests, unpack_digests
from ctx_core.storage.outputs import Output

if TYPE_CHECKING:
    from ctx_core.concepts.concept import Concept

KIND, SUFFIX = "concept", ".ctx"
CONCEPT_FILE = Output.stored(KIND)
MAX_BYTES = 1 << 30
MAX_CLASSES = 200
OWN_TENSORS = {"support", "labels", "digests", "held_out"}  # the rest are the classifier's state


def write_concept(concept: "Concept", path: Path, force: bool) -> None:
    concept.classifier.check_findable()
    if taken := OWN_TENSORS.intersection(concept.state):
        raise CtxError(f"The classifier {concept.classifier.name} must not call a part of its state {min(taken)}.")
    tensors = {"support": concept.support, "labels": concept.labels, "held_out": concept.held_out}
    tensors |= {"digests": pack_digests(concept.digests), **concept.state}
    info = {
        "classes": concept.classes,
        "binary": concept.binary,
        "backbone": {"name": concept.made_by.name, "fingerprint": concept.made_by.fingerprint},
        "classifier": concept.classifier._asdict(),
        "line": concept.calibration._asdict(),
        "reach": concept.ood_threshold,
        "trust": concept.assessment and concept.assessment._asdict(),
        "names": concept.class_names,
    }
    with CONCEPT_FILE.writing(path, force) as partial:
        partial.write_bytes(storage.serialize(KIND, tensors, info))


def read_concept(path: Path) -> dict[str, Any]:
    """The checked fields of a `Concept`. Call it under `reading`."""
    if path.stat().st_size > MAX_BYTES or not path.is_file():
        raise ValueError(f"a concept is a file of under {MAX_BYTES >> 30} GiB")
    tensors, info = storage.read_tensors(path, KIND)
    tensor = functools.partial(_tensor, tensors)
    classes, binary, (count, width) = _texts(info["classes"]), bool(info["binary"]), tensors["support"].shape
    if not (2 <= len(set(classes)) == len(classes) <= MAX_CLASSES) or (binary and classes != SIDES):
        raise ValueError("its classes repeat, or are too few or too many")
    labels = tensor("labels", count, dtype=torch.int64)
    if not width or count > MAX_EXAMPLES or labels.unique().tolist() != list(range(len(classes))):
        raise ValueError("its examples do not match its classes")
    backbone, classifier = [info["backbone"][key] for key in ("name", "fingerprint")], info["classifier"]
    name, fingerprint = _texts(backbone) if any(backbone) else (None, None)
    _texts([classifier["name"], *_texts(classifier.get("hints", []))])
    if assessment := info["trust"]:
        accuracy, low, high = (_number(assessment[key]) for key in ("accuracy", "low", "high"))
        assessment = Assessment(accuracy, low, high, bool(assessment["reliable"]))
    return {
        "classes": classes,
        "binary": binary,
        "made_by": BackboneId(name, fingerprint, width),
        "classifier": StoredClassifier(**classifier),
        "support": tensor("support", count, width),
        "labels": labels,
        "digests": unpack_digests(tensor("digests", count, DIGEST_BYTES, dtype=torch.uint8)),
        "held_out": tensor("held_out", count, len(classes)),
        "state": {key: tensor(key, *t.shape, dtype=t.dtype) for key, t in tensors.items() if key not in OWN_TENSORS},
        "calibration": PlattScaling(_number(info["line"]["slope"]), _number(info["line"]["intercept"])),
        "ood_threshold": _number(info["reach"]),
        "assessment": assessment or None,
        "class_names": {label: _texts(names) for label, names in info["names"].items()},
    }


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
