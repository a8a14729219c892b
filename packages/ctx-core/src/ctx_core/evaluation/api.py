"""`evaluate`: every classifier, under every normalization, on the same episodes."""

import json
import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from ctx_core.backbones import Backbone, BackboneId
from ctx_core.classifiers import Classifier, normalized
from ctx_core.classifiers.base import BaseClassifier, with_defaults
from ctx_core.classifiers.normalization import NORMS
from ctx_core.datasets import Dataset, Embedded, ReadOptions
from ctx_core.datasets.inputs import Data, as_dataset
from ctx_core.errors import CtxError, unknown_name
from ctx_core.evaluation.measuring import Line, measure
from ctx_core.evaluation.protocol import Protocol
from ctx_core.evaluation.rows import Evaluation, Row, mean_of_seeds
from ctx_core.evaluation.test_set import TestSet
from ctx_core.features.embed import with_features
from ctx_core.resolve.classifiers import DEFAULT_CLASSIFIER, Choice, load_classifiers
from ctx_core.resolve.models import Run, load_backbone
from ctx_core.runtime import Runtime
from ctx_core.storage.runs import is_run

BASELINES = ("knn", "prototype", "svm")
log = logging.getLogger(__name__)


def evaluate(
    data: Data,
    classifiers: Choice | Sequence[Choice] | None = None,
    norms: str | Sequence[str] = (),
    *,
    backbone: str | Path | Backbone | None = None,
    protocol: Protocol | None = None,
    options: ReadOptions | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Evaluation:
    """Measures classifiers on the same episodes. Each is a name, a run, a function or an object.

    The default is `auto`, or the backbone and classifier that the dataset's reader names.
    A run keeps its own backbone. Without `norms`, it gets raw features and the others get `support`.
    If a run was trained on some of these images, every row is measured on the rest.
    """
    runtime, norms = Runtime.choose(device, precision), [norms] if isinstance(norms, str) else norms
    for norm in set(norms) - set(NORMS):
        raise unknown_name("`norms`", norm, NORMS)
    if classifiers is not None and not classifiers:
        raise CtxError("Name at least one classifier.")
    dataset = as_dataset(data, options).only(lambda role: role == "test" or (role == "train" and "train" in norms))
    if not dataset.images:
        raise CtxError("`data` has no test problems or images.")

    choices = [classifiers] if isinstance(classifiers, str | Path) or callable(classifiers) else classifiers
    made_by = dataset.made_by if isinstance(dataset, Embedded) else None
    backbone = backbone or _default_backbone(dataset, choices)
    loaded, shared = load_classifiers(choices or [DEFAULT_CLASSIFIER], runtime, backbone, made_by)
    embedded = with_features(dataset, backbone if made_by else shared, runtime)
    tests = TestSet(embedded, protocol or Protocol(), _used(loaded, embedded), needs_training="train" in norms)
    features = embedded.features.to(runtime.device)
    statistics = tests.statistics(features) if "train" in norms else None

    if tests.protocol.class_names and not any(each.backbone and each.backbone.has_text for each in loaded):
        log.warning("The backbone cannot read text, so no built-in classifier can use `class_names`.")

    lines = []
    for each in loaded:
        own = each.backbone if each.run and not made_by else None
        differs = own and own.fingerprint() != embedded.fingerprint
        read = with_features(dataset, own, runtime).features.to(runtime.device) if differs else features
        for norm in [each.norm] if each.norm else dict.fromkeys(norms or [each.default_norm]):
            lines.append(Line(each.name, norm, normalized(each, norm, statistics), read, each.backbone))
    evaluation = measure(lines, tests, embedded, runtime)
    evaluation.rows += _means_of_seeds(loaded, evaluation.rows)
    return evaluation


def evaluate_trained(
    dataset: Embedded, trained: Mapping[str, Classifier], used: Collection[bytes], protocol: Protocol, runtime: Runtime
) -> Evaluation:
    """The table that ends training: the baselines with and without standardization, then the `trained` classifiers.

    Images whose digests are in `used` are left out.
    """
    tests = TestSet(dataset, protocol, {*used, *_used([], dataset)}, needs_training=False)
    baselines, _ = load_classifiers(BASELINES, runtime, made_by=BackboneId())
    features = dataset.features.to(runtime.device)
    lines = [Line(b.name, norm, normalized(b, norm), features) for b in baselines for norm in ("none", "support")]
    lines += [Line(name, with_defaults(each).norm or "none", each, features) for name, each in trained.items()]
    return measure(lines, tests, dataset, runtime)


def _default_backbone(dataset: Dataset, choices: Sequence[Choice] | None) -> Backbone | None:
    """The dataset's own, unless classifiers were named and that backbone's own is not among them."""
    backbone = load_backbone(dataset.default_backbone) if dataset.default_backbone else None
    return backbone if backbone and (choices is None or backbone.classifier in choices) else None


def _used(classifiers: Sequence[BaseClassifier], dataset: Embedded) -> set[bytes]:
    """What any of the runs involved, as classifier or as backbone, has trained on."""
    paths = {dataset.backbone, *(each.run for each in classifiers)}
    return set().union(*(Run.open(path).used() for path in paths if path and is_run(path)))


def _means_of_seeds(classifiers: Sequence[BaseClassifier], rows: Sequence[Row]) -> list[Row]:
    """A row for each group of runs whose recipes differ only in the seed."""
    groups = defaultdict(list)
    for each in classifiers:
        if each.run and isinstance(settings := (recipe := Run.open(each.run).recipe).get("settings"), dict):
            groups[json.dumps(recipe | {"settings": settings | {"seed": None}}, sort_keys=True)].append(each.name)
    means = []
    for names in (names for names in groups.values() if len(names) > 1):
        each_run = [[row for row in rows if row.classifier == name] for name in names]
        means += [mean_of_seeds(f"mean of {', '.join(names)}", same) for same in zip(*each_run, strict=True)]
    return means
