"""Concept files. They hold the examples' features, and neither pixels nor the names of the user's photos."""

import functools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from ctx_core import storage
from ctx_core.backbones import BackboneId
from ctx_core.concepts.calibration import PlattScaling
from ctx_core.concepts.examples import MAX_EXAMPLES, Examples
from ctx_core.concepts.held_out import Assessment
from ctx_core.errors import CtxError
from ctx_core.predictors import SIDES
from ctx_core.regions import Features, Regions
from ctx_core.resolve.classifiers import StoredClassifier
from ctx_core.search.context import NEIGHBOURS, Graph, Whitening
from ctx_core.search.curve import BINS, Curve
from ctx_core.search.finders import Remembered
from ctx_core.search.ranker import Ranker
from ctx_core.storage.digests import DIGEST_BYTES, pack_digests, unpack_digests
from ctx_core.storage.outputs import Output

if TYPE_CHECKING:
    from ctx_core.concepts.concept import Concept

KIND, SUFFIX = "concept", ".ctx"
CONCEPT_FILE = Output.stored(KIND)
FORMAT = 2  # of a concept that is not plain; any other is still written as format 1
MAX_BYTES = 1 << 30
MAX_CLASSES = 200
OWN_TENSORS = ("support", "labels", "digests", "held_out", "search", "library")  # the rest are the classifier's state


def write_concept(concept: "Concept", path: Path, force: bool) -> None:
    concept.classifier.check_findable()
    if taken := list(filter(_is_own, concept.state)):
        raise CtxError(f"The classifier {concept.classifier.name} must not call a part of its state {min(taken)}.")
    (support, regions), labels, digests, asked, groups = concept.examples
    tensors = {"support": support, "labels": labels, "digests": pack_digests(digests), "held_out": concept.held_out}
    tensors |= {"search/asked": asked, "search/groups": groups, "search/words": concept.word_features}
    tensors |= {f"search/{name}": part for name, part in regions._asdict().items()} if regions else {}
    tensors |= _library_tensors(concept.remembered) | concept.state
    info = {
        "format": 1 if concept.is_plain else FORMAT,
        "classes": concept.classes,
        "binary": concept.binary,
        "text": concept.text,
        "backbone": {"name": concept.made_by.name, "fingerprint": concept.made_by.fingerprint},
        "layout": concept.layout_key,
        "classifier": concept.classifier._asdict(),
        "line": concept.calibration._asdict(),
        "reach": concept.ood_threshold,
        "trust": concept.assessment and concept.assessment._asdict(),
        "names": concept.class_names,
        "library": {label: [each.curve.prevalence, each.curve.doubt] for label, each in concept.remembered.items()},
    }
    with CONCEPT_FILE.writing(path, force) as partial:
        partial.write_bytes(storage.serialize(KIND, {key: t for key, t in tensors.items() if t is not None}, info))


def read_concept(path: Path) -> dict[str, Any]:
    """The checked fields of a `Concept`. Call it under `reading`."""
    if path.stat().st_size > MAX_BYTES or not path.is_file():
        raise ValueError(f"a concept is a file of under {MAX_BYTES >> 30} GiB")
    tensors, info = storage.read_tensors(path, KIND, FORMAT)
    tensor = functools.partial(_tensor, tensors)
    classes, binary, (count, width) = _texts(info["classes"]), bool(info["binary"]), tensors["support"].shape
    if not (2 <= len(set(classes)) == len(classes) <= MAX_CLASSES) or (binary and classes != SIDES):
        raise ValueError("its classes repeat, or are too few or too many")
    examples, is_fitted = _examples(tensors), "held_out" in tensors
    words = tensor("search/words", len(classes), width) if "search/words" in tensors else None
    shown, every = set(examples.labels.tolist()), set(range(len(classes)))
    needed = every if is_fitted or not binary else {1} if words is None else set()
    if not width or count > MAX_EXAMPLES or not needed <= shown <= every:
        raise ValueError("its examples do not match its classes")
    backbone, classifier = [info["backbone"][key] for key in ("name", "fingerprint")], info["classifier"]
    name, fingerprint = _texts(backbone) if any(backbone) else (None, None)
    _texts([classifier["name"], *_texts(classifier.get("hints", [])), info.get("text") or "", info.get("layout") or ""])
    if assessment := info["trust"]:
        accuracy, low, high = (_number(assessment[key]) for key in ("accuracy", "low", "high"))
        assessment = Assessment(accuracy, low, high, bool(assessment["reliable"]))
    return {
        "classes": classes,
        "binary": binary,
        "examples": examples,
        "text": info.get("text"),
        "word_features": words,
        "made_by": BackboneId(name, fingerprint, width),
        "layout_key": None if examples.lack_regions else info.get("layout"),
        "classifier": StoredClassifier(**classifier),
        "class_names": {label: _texts(names) for label, names in info["names"].items()},
        "held_out": tensor("held_out", count, len(classes)) if is_fitted else None,
        "state": {key: tensor(key, *t.shape, dtype=t.dtype) for key, t in tensors.items() if not _is_own(key)},
        "calibration": PlattScaling(_number(info["line"]["slope"]), _number(info["line"]["intercept"])),
        "ood_threshold": _number(info["reach"]),
        "assessment": assessment or None,
        "remembered": _library(tensors, info["library"]) if info.get("library") else {},
    }


def _examples(tensors: dict[str, Tensor]) -> Examples:
    """The first release kept no regions, groups or questions."""
    (count, width), regions = tensors["support"].shape, None
    defaults = {"search/asked": torch.zeros(count, dtype=torch.bool), "search/groups": torch.arange(count)}
    tensor = functools.partial(_tensor, defaults | tensors)
    if "search/levels" in tensors:
        _, boxes, axes = tensors["search/levels"].shape
        levels = tensor("search/levels", count, boxes, axes, dtype=torch.int8)
        regions = Regions(levels, tensor("search/steps", count, boxes))
    return Examples(
        Features(tensor("support", count, width), regions),
        tensor("labels", count, dtype=torch.int64),
        unpack_digests(tensor("digests", count, DIGEST_BYTES, dtype=torch.uint8)),
        tensor("search/asked", count, dtype=torch.bool),
        tensor("search/groups", count, dtype=torch.int64).unique(return_inverse=True)[1],
    )


def _library_tensors(remembered: Mapping[int, Remembered]) -> dict[str, Tensor]:
    """All classes share one graph."""
    tensors: dict[str, Tensor] = {}
    for label, each in remembered.items():
        own = each.ranker._asdict() | {"centres": each.curve.centres, "logits": each.curve.logits}
        tensors |= {f"{label}/{name}": part for name, part in own.items()}
        tensors |= each.graph.whitening._asdict() | {"keys": each.graph.keys}
    return {f"library/{name}": part for name, part in tensors.items()}


def _library(tensors: dict[str, Tensor], curves: dict[str, list[float]]) -> dict[int, Remembered]:
    def tensor(name: str, *shape: int) -> Tensor:
        return _tensor(tensors, f"library/{name}", *shape)

    (size, axes), width, remembered = tensors["library/keys"].shape, tensors["support"].shape[1], {}
    if size <= NEIGHBOURS:
        raise ValueError("its library is too small")
    graph = Graph(Whitening(tensor("centre", width), tensor("matrix", width, axes)), tensor("keys", size, axes))
    for label, (prevalence, doubt) in curves.items():
        shapes = (width,), (3, tensors[f"library/{label}/regional"].shape[1]), (3,), (), (size, 1), (), (2,)
        ranker = Ranker(
            *(tensor(f"{label}/{name}", *shape) for name, shape in zip(Ranker._fields, shapes, strict=True))
        )
        points = tensor(f"{label}/centres", BINS), tensor(f"{label}/logits", BINS)
        remembered[int(label)] = Remembered(ranker, graph, Curve(*points, _number(prevalence), _number(doubt)))
    return remembered


def _is_own(name: str) -> bool:
    return name.partition("/")[0] in OWN_TENSORS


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
