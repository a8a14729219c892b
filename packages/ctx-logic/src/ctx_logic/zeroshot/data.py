"""From files to a zero-shot training set, and the test set that is kept from it."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ctx_core import Backbone, Classes, CtxError, Dataset, Embedded, Runtime
from ctx_core.backbones import DEFAULT_BACKBONE
from ctx_core.datasets import as_dataset
from ctx_core.features import originals, with_features
from ctx_core.hierarchy import read_hierarchy
from ctx_core.images import Skipped
from ctx_core.tables import Names, name_key, read_lines
from ctx_logic.readers.attributes import Attributes, read_attributes
from ctx_logic.readers.wordnet import Sense, read_wordnet
from ctx_logic.rules.knowledge import Knowledge
from ctx_logic.zeroshot.class_vectors import concept_vectors
from ctx_logic.zeroshot.settings import ZeroShotSettings
from ctx_logic.zeroshot.splits import average_frames, split_as_declared, split_by_content
from ctx_logic.zeroshot.training_set import Images, TrainingSet

MAX_WIDTH = 512  # wider features are reduced to this many principal directions
BASIS_IMAGES = 8192
FEWEST_SEEN = 3
MAX_CONCEPTS = 10_000
log = logging.getLogger(__name__)


@dataclass
class ZeroShotData:
    train: TrainingSet
    test: Images
    test_labels: Tensor
    pool: str | None  # unseen, mixed or own
    basis: Tensor | None  # [D, R], from the backbone's features to those of `train`
    text: Tensor | None  # [K, D] the class names in the backbone's space
    backbone: dict[str, str | None]  # its `name` and `fingerprint`
    used: list[bytes]  # the digests of the labelled images
    skipped: list[Skipped]
    senses: list[Sense]


def load_data(
    dataset: Dataset,
    backbone: str | Backbone | None,
    settings: ZeroShotSettings,
    runtime: Runtime,
    check: Callable[[Knowledge], object] = lambda knowledge: None,
) -> ZeroShotData:
    """Every list and table is read, and `check` is called, before the first image is encoded."""
    if not isinstance(dataset.layout, Classes):
        raise CtxError("`data` holds Bongard problems. Zero-shot learning needs classes: a folder of images for each.")
    source, share = settings.wanted_pool()
    classes, unseen = _classes(dataset.layout.names, dataset.facts, settings)
    knowledge, senses = _knowledge(classes, dataset.facts, settings)
    check(knowledge)
    encoder = dataset.backbone if isinstance(dataset, Embedded) else backbone or DEFAULT_BACKBONE
    vectors, shared_space = concept_vectors(knowledge, encoder, settings, runtime)
    unlabelled = _unlabelled(source, encoder) if isinstance(source, Path) else None

    embedded = with_features(dataset, backbone, runtime)
    frames = embedded.digests
    embedded = average_frames(embedded) if settings.frames else embedded
    labels, fitted, tested = _split(embedded, classes, unseen, settings)
    device, features = runtime.device, embedded.features[fitted].to(runtime.device)
    labels, text = labels.to(device), vectors[: len(classes)].to(device) if shared_space else None
    basis = _basis(features, settings.seed) if features.shape[1] > MAX_WIDTH and settings.may_reduce() else None
    images, test = (Images.of(part, text, basis) for part in (features, embedded.features[tested].to(device)))
    is_unseen = torch.tensor([index in unseen for index in range(len(classes))], device=device)

    pooled, skipped = test if source else None, embedded.skipped
    if unlabelled:
        own = with_features(unlabelled, encoder, runtime)
        if (width := own.features.shape[1]) != features.shape[1]:
            raise CtxError(f"`unlabelled` has {width} channels and `data` has {features.shape[1]}. Use one backbone.")
        pooled, skipped = Images.of(own.features.to(device), text, basis), skipped + own.skipped
    elif source == "unseen":
        pooled, share = test[is_unseen[labels[tested]]], 1.0 if share is None else share
    if source and not pooled:
        raise CtxError("`data` has no image of an unseen class to put in the pool. Give some with `unlabelled`.")
    train = TrainingSet(knowledge, vectors.to(device), ~is_unseen, is_unseen, images, labels[fitted])
    return ZeroShotData(
        replace(train, pool=pooled, unseen_share=share, seed=settings.seed),
        test,
        labels[tested],
        "own" if isinstance(source, Path) else source,
        basis,
        text,
        {"name": embedded.backbone, "fingerprint": embedded.fingerprint},
        frames if settings.frames else [embedded.digests[row] for row in fitted],
        skipped,
        senses,
    )


def _split(
    data: Embedded, classes: list[str], unseen: set[int], settings: ZeroShotSettings
) -> tuple[Tensor, list[int], list[int]]:
    """Every image's label, the rows that train, and those that test."""
    assert isinstance(data.layout, Classes)
    splits, published = data.layout.splits, "unseen" in data.facts
    if splits and not (published and settings.unseen):  # a benchmark's split goes with its own unseen classes
        train, test = split_as_declared(originals(data), data.layout.labels, splits, unseen, published)
    else:
        train, test = split_by_content(originals(data), data.layout.labels, unseen, settings.seed)
    labels = torch.tensor(data.layout.labels)
    if empty := set(range(len(classes))) - unseen - set(labels[train].tolist()):
        names = ", ".join(repr(classes[index]) for index in sorted(empty))
        raise CtxError(f"No image is left to train on for {names}. Add some, or list those classes in `unseen`.")
    if labels[train].bincount().max() < 2:
        raise CtxError("Every seen class has one training image, so nothing can be validated. Add images.")
    return labels, train, test


def _classes(names: list[str], facts: dict[str, Any], settings: ZeroShotSettings) -> tuple[list[str], set[int]]:
    """The data's classes and then the novel ones, and the indices of all that are unseen."""
    known = Names(names)
    listed = read_lines(settings.unseen) if settings.unseen else facts.get("unseen", [])
    if unknown := [name for name in listed if known.find(name) is None]:
        raise CtxError(
            f"{settings.unseen or '`data`'}: no class matches {known.describe(unknown)}. "
            "Correct each, or list it in `novel` if it has no images."
        )
    novel = list({name_key(name): name for name in read_lines(settings.novel)}.values()) if settings.novel else []
    if present := [repr(name) for name in novel if known.find(name) is not None]:
        raise CtxError(f"{settings.novel}: `data` has images of {', '.join(present)}. List those in `unseen` instead.")
    unseen = {*known.require(listed, "`unseen`"), *range(len(names), len(names) + len(novel))}
    if not unseen:
        raise CtxError("No class is unseen. Give `unseen` a file that lists some classes, or `novel` one of new names.")
    if (n_seen := len(names) + len(novel) - len(unseen)) < FEWEST_SEEN:
        raise CtxError(f"Only {n_seen} classes are seen, and learning needs {FEWEST_SEEN}. List fewer in `unseen`.")
    return names + novel, unseen


def _knowledge(classes: list[str], facts: dict[str, Any], settings: ZeroShotSettings) -> tuple[Knowledge, list[Sense]]:
    hierarchy, attributes = None, None
    senses: list[Sense] = []
    if settings.hierarchy and settings.hierarchy.is_dir():
        hierarchy, senses = read_wordnet(settings.hierarchy, classes, settings.wordnet_root)
    elif settings.wordnet_root:
        raise CtxError("`wordnet_root` needs `hierarchy` to be a WordNet folder.")
    elif settings.hierarchy:
        hierarchy = read_hierarchy(settings.hierarchy, classes)
    if settings.attributes:
        attributes = read_attributes(settings.attributes, classes)
    elif "attributes" in facts:
        if settings.novel:
            raise CtxError("The attributes in `data` do not cover the classes in `novel`. Give `attributes` for all.")
        attributes = Attributes(facts["attributes"], torch.tensor(facts["values"]), torch.tensor(facts["holds"]))
    knowledge = Knowledge.of(classes, hierarchy, attributes)
    if len(classes) + len(knowledge.sets) > MAX_CONCEPTS:
        raise CtxError(f"There are over {MAX_CONCEPTS:,} classes, groups and attributes, which is the limit.")
    if attributes and (idle := [repr(name) for name in attributes.names if name not in knowledge.attributes]):
        log.warning("These attributes hold for every class or for none, and are not used: %s.", ", ".join(idle))
    return knowledge, senses


def _unlabelled(path: Path, encoder: str | Backbone | None) -> Dataset:
    """A feature file, or the images under `path`, whatever its layout."""
    pool = as_dataset(path if path.suffix.lower() in (".safetensors", ".npz") else [path], name="unlabelled")
    if not pool.images:
        raise CtxError(f"{path} holds no images. Give `unlabelled` images or a feature file.")
    if encoder is None and not isinstance(pool, Embedded):
        raise CtxError("`data` has features made elsewhere, so `unlabelled` must be a feature file made the same way.")
    return pool


def _basis(features: Tensor, seed: int) -> Tensor | None:
    """The `MAX_WIDTH` directions [D, R] that keep most of the unit features; None with too few images to tell."""
    if len(features) <= 2 * MAX_WIDTH and features.shape[1] <= 4 * MAX_WIDTH:
        return None
    generator = torch.Generator().manual_seed(seed)
    sample = normalize(features[torch.randperm(len(features), generator=generator)[:BASIS_IMAGES]], dim=1)
    start = torch.randn(len(sample), MAX_WIDTH, generator=generator).to(sample)
    return torch.linalg.qr(sample.T @ (sample @ torch.linalg.qr(sample.T @ start).Q)).Q  # one power iteration
