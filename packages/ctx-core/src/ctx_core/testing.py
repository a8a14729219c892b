"""Conformance checks for plugin authors. Each raises AssertionError, saying which promise was broken."""

import random
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

import ctx_ops
from ctx_core import storage
from ctx_core.backbones import Backbone
from ctx_core.classifiers import Classifier
from ctx_core.classifiers.base import BaseClassifier, with_defaults
from ctx_core.classifiers.normalization import normalized
from ctx_core.classifiers.ways import ClassNames, Ways
from ctx_core.datasets import Classes, Reader, ReadOptions
from ctx_core.datasets.inputs import Data, as_dataset, listed
from ctx_core.datasets.recognition import with_settings
from ctx_core.episodes import side_labels
from ctx_core.features.embed import with_features
from ctx_core.resolve.models import Run, load_backbone
from ctx_core.resolve.predictors import RunPredictor
from ctx_core.results import Report
from ctx_core.runtime import Runtime
from ctx_core.storage.runs import MODEL
from ctx_core.training import Job
from ctx_core.training.settings import make_settings
from ctx_core.training.trainer import Trainer

MOST_STORED = 12_000


def check_classifier(classifier: Classifier, channels: int = 24, tolerance: float = 1e-3) -> None:
    """Shapes, padding, the order of supports and of classes, and independence from batching and from other queries.

    It tries yes or no, and three ways without and with their names.
    """
    generator, own = torch.Generator().manual_seed(0), with_defaults(classifier)
    support, query = (torch.randn(5, rows, channels, generator=generator) for rows in (9, 3))
    labels = side_labels(5, 4, 5)
    support += labels[..., None]
    if not own.needs_names:
        _check_scores(own, [support, labels, query], "[B, Q]", [5, 3], own, tolerance)
        one_each = own(support[:, 3:5], labels[:, 3:5], query)
        _require(bool(one_each.isfinite().all()), "one support a side must give finite scores")

    text = F.normalize(torch.randn(7, channels, generator=generator), dim=1)
    names = ClassNames(["cat", "dog", "tree", "boat", "red car", "bird", "house"], lambda: text)
    classes = torch.rand(5, 7, generator=generator).argsort()[:, :3, None]
    ways_labels = torch.tensor([2, 2, 2, 2, 1, 1, 0, 0, 0]).repeat(5, 1)
    for class_names in [names] if own.needs_names else [None, names]:
        _check_ways(own, class_names, [support, ways_labels, query, classes], tolerance)

    if isinstance(classifier, BaseClassifier) and not (own.needs_names or own.transductive):
        state = classifier.fit(support[0], labels[:1])
        stored = safetensors.torch.load(storage.serialize("state", state, {}))
        fitted = classifier.score(stored, support[0], labels[:1], query[0])
        direct = normalized(classifier, classifier.default_norm)(support[:1], labels[:1], query[:1]).T
        _require(fitted.shape == (3, 1), f"`score` must give [N, H] = [3, 1], not {list(fitted.shape)}")
        _require(torch.allclose(fitted, direct, tolerance, tolerance), "`fit` and `score` must agree with calling it")


def _check_ways(classifier: BaseClassifier, names: ClassNames | None, inputs: list[Tensor], tolerance: float) -> None:
    def call(support: Tensor, labels: Tensor, query: Tensor, classes: Tensor) -> Tensor:
        return classifier.multiclass(support, labels, query, Ways(3, names, classes if names else None))

    scores = _check_scores(call, inputs, "[B, Q, C]", [5, 3, 3], classifier, tolerance)
    support, labels, query, classes = inputs
    turned = call(support, (labels + 1) % 3, query, classes.roll(1, 1)).roll(-1, 2)
    _require(torch.allclose(turned, scores, tolerance, tolerance), "scores must not depend on the order of the classes")
    one_each = call(support[:, 3::2], labels[:, 3::2], query, classes)
    _require(bool(one_each.isfinite().all()), "one support a class must give finite scores")
    if not classifier.norm:
        fused = classifier.standardized_multiclass(support, labels, query, Ways(3, names, classes if names else None))
        support, query = ctx_ops.standardize(support, query)
        plain = call(support, labels, query, classes)
        _require(torch.allclose(fused, plain, tolerance, tolerance), "`standardized_multiclass` must only standardize")


def _check_scores(
    call: Callable[..., Tensor],
    inputs: list[Tensor],
    axes: str,
    shape: list[int],
    classifier: BaseClassifier,
    tolerance: float,
) -> Tensor:
    """The promises of any scores. `inputs` are support, labels, query and perhaps more for each episode."""
    generator, originals = torch.Generator().manual_seed(0), [tensor.clone() for tensor in inputs]
    scores = call(*inputs)
    _require(list(scores.shape) == shape, f"scores must be {axes} = {shape}, not {list(scores.shape)}")
    _require(scores.is_floating_point() and bool(scores.isfinite().all()), "scores must be finite floats")
    _require(all(map(torch.equal, inputs, originals)), "the inputs must not be changed")

    def same(other: Tensor, promise: str) -> None:
        _require(torch.allclose(other, scores, rtol=tolerance, atol=tolerance), f"scores must not depend on {promise}")

    support, labels, query, *more = inputs
    same(call(*inputs), "earlier calls")
    order = torch.randperm(support.shape[1], generator=generator)
    same(call(support[:, order], labels[:, order], query, *more), "the order of the supports")
    junk, padding = 100 * torch.randn(support[:, :2].shape, generator=generator), torch.full_like(labels[:, :2], -1)
    same(call(torch.cat([junk, support], 1), torch.cat([padding, labels], 1), query, *more), "padding")
    same(torch.cat([call(*(part[i, None] for part in inputs)) for i in range(len(support))]), "the other episodes")
    if classifier.transductive:
        same(call(support, labels, query.roll(1, 1), *more).roll(-1, 1), "the order of the queries")
    else:
        same(torch.cat([call(support, labels, one, *more) for one in query.split(1, 1)], 1), "the other queries")
    return scores


def check_backbone(backbone: Backbone, tolerance: float = 1e-3) -> None:
    """Shapes for any image, repeatable features, independence from batching, a faithful `accelerate`, and regions."""
    pixels = np.random.default_rng(0).integers(0, 256, (3, 6, 6, 3), dtype=np.uint8)
    sizes = [(64, 64), (301, 47), (30, 90)]
    images = [Image.fromarray(noise).resize(size) for noise, size in zip(pixels, sizes, strict=True)]
    inputs = [backbone.preprocess(image) for image in images]
    views = [backbone.augment(images[1], random.Random(1)) for _ in range(2)]

    _require(backbone.fingerprint() == backbone.fingerprint() != "", "the fingerprint must be constant text")
    _require(len({each.shape for each in inputs + views}) == 1, "every image and view must get the same shape")
    _require(torch.equal(inputs[0], backbone.preprocess(images[0])), "`preprocess` must not be random")
    _require(torch.equal(*views), "`augment` must take its randomness from `rng`")

    batch, module = torch.stack(inputs), backbone.module().eval().requires_grad_(False)
    features = module(batch)
    _require(features.ndim == 2 and len(features) == 3, f"features must be [N, D], not {list(features.shape)}")
    _require(bool(features.isfinite().all()), "features must be finite")

    def same(other: Tensor, promise: str) -> None:
        _require(bool((other - features).norm() <= tolerance * features.norm()), promise)

    same(torch.cat([module(one) for one in batch.split(1)]), "features must not depend on the rest of the batch")
    same(backbone.accelerate(module, Runtime.choose("cpu", "fp32"))(batch), "`accelerate` must keep the features")
    if backbone.pretrained:
        same(backbone.module().eval()(batch), "a pretrained backbone must have the same weights every time")
    if layout := backbone.region_layout():
        (count, _), (width, axes), (low, high) = layout.boxes.shape, layout.basis.shape, layout.boxes.chunk(2, 1)
        _require(bool(((low >= 0) & (low < high) & (high <= 1)).all()), "boxes must be shares of the picture")
        is_orthonormal = torch.allclose(layout.basis.T @ layout.basis, torch.eye(axes), atol=1e-2)
        _require(is_orthonormal, "the basis must be orthonormal")
        _require(4 * width + layout.bytes_per_image <= MOST_STORED, f"an image may take at most {MOST_STORED:,} bytes")
        network = backbone.region_module().eval().requires_grad_(False)
        regions = backbone.accelerate(network, Runtime.choose("cpu", "fp32"))(batch)
        _require(regions.shape == (3, 1 + count, width), f"regions must be [N, 1 + R, D], not {list(regions.shape)}")
        same(regions[:, 0], "`region_module` must give the features first")


def check_reader(reader: Reader, sample: Path, empty_folder: Path) -> None:
    """It recognises a sample of its layout and nothing else, and lists it the same way twice."""
    _require(reader.recognises(sample), "it must recognise its own layout")
    _require(not reader.recognises(empty_folder), "it must not recognise an empty folder")
    dataset, again = (reader.read(sample, with_settings(reader, ReadOptions())) for _ in range(2))
    _require((dataset.images, dataset.layout) == (again.images, again.layout), "reading twice must give the same")
    if isinstance(layout := dataset.layout, Classes):
        _require(len(layout.labels) == len(dataset.images), "every image must have one label")
        _require(set(layout.labels) <= set(range(len(layout.names))), "labels must be indices of class names")
    else:
        _require(layout.rows() <= set(range(len(dataset.images))), "problems must hold indices of images")


def check_trainer(
    trainer: Trainer[Any], data: Data | None, backbone: str | Backbone | None = None, **settings: Any
) -> None:
    """Trains twice with `settings`, which should be brief. Its runs must repeat, load, and serve as they claim to."""
    runtime, models = Runtime.choose("cpu", "fp32"), []
    dataset, name = None if data is None else as_dataset(data), load_backbone(backbone).name if backbone else None
    chosen = make_settings(trainer.settings, {**trainer.preset("default", dataset, name), **settings})
    with tempfile.TemporaryDirectory() as folder, torch.random.fork_rng([]):
        for attempt in "ab":
            with Run.new(Path(folder, attempt), {"trainer": "checked"}) as run:
                torch.manual_seed(0)
                report = trainer.train(Job(chosen, "default", dataset, ReadOptions(), backbone, runtime, run))
                _require(isinstance(report, Report), "`train` must return a Report")
                _require((run.path / MODEL).exists(), "`train` must call `job.run.save_model`")
                run.finish(report.to_json())
            models.append(Run.open(run.path).read_model()[0])
        repeats = all(torch.allclose(models[0][key], models[1][key], atol=1e-4) for key in models[0])
        _require(repeats, "training must take its randomness from torch's seed or its own setting")
        model = trainer.load(Run.open(run.path), runtime)
        has_part = any(part is not None for part in vars(model).values())
        _require(has_part, "`load` must give a backbone, a classifier or a labeller")
        sample = with_features(dataset or listed(np.zeros((64, 64), np.uint8), "blank"), model.backbone, runtime)
        if model.classifier is not None:
            check_classifier(model.classifier, sample.features.shape[1])
        if model.labeller is not None:
            predictor = RunPredictor("The run", model)
            probabilities = predictor(sample.features[:8])
            sums = probabilities.sum(1) if predictor.exclusive else probabilities.amax(1).clamp_min(1)
            _require(bool(((sums - 1).abs() < 1e-3).all()), "the labeller must give probabilities")


def _require(kept: bool, promise: str) -> None:
    if not kept:
        raise AssertionError(promise)
