"""From files to a zero-shot problem, and the test set that is kept from it."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ctx_core import Classes, CtxError, Dataset, Embedded, Runtime, read_dataset
from ctx_core.backbones import DEFAULT_BACKBONE
from ctx_core.features import originals, with_features
from ctx_core.hierarchy import read_hierarchy
from ctx_core.images import Skipped, find_images
from ctx_core.tables import Names, name_key, read_lines
from ctx_logic.readers.attributes import Attributes, read_attributes
from ctx_logic.readers.wordnet import Sense, read_wordnet
from ctx_logic.rules.knowledge import Knowledge
from ctx_logic.rules.loading import load_rules
from ctx_logic.zeroshot.class_vectors import concept_vectors
from ctx_logic.zeroshot.problem import Images, Problem
from ctx_logic.zeroshot.scorer import prepare
from ctx_logic.zeroshot.settings import CsnlSettings
from ctx_logic.zeroshot.splits import average_frames, split_as_declared, split_by_content

MAX_WIDTH = 512  # wider features are reduced to this many principal directions
BASIS_IMAGES = 8192
FEWEST_SEEN = 3
MAX_CONCEPTS = 10_000
log = logging.getLogger(__name__)


@dataclass
class ZeroShotData:
    problem: Problem  # with no pool
    test: Images
    test_labels: Tensor
    own_pool: Images | None
    basis: Tensor | None  # [D, R], from the backbone's features to the problem's
    text: Tensor | None  # [K, D] the class names in the backbone's space
    backbone: dict[str, str | None]  # its `name` and `fingerprint`
    used: list[bytes]  # the digests of the labelled images
    skipped: list[Skipped]
    senses: list[Sense]

    def posed(self, settings: CsnlSettings) -> Problem:
        """The problem with the pool that the settings ask for."""
        if not settings.transductive:
            return self.problem
        pool, share = self.own_pool or self.test, settings.unseen_share
        if pool_name(settings) == "unseen":
            pool, share = self.test[self.problem.unseen[self.test_labels]], 1.0 if share is None else share
        if not pool:
            raise CtxError("`data` has no image of an unseen class to put in the pool. Give `unlabelled` PATH.")
        return replace(self.problem, pool=pool, unseen_share=share)


def pool_name(settings: CsnlSettings) -> str | None:
    return ("own" if settings.unlabelled else settings.pool) if settings.transductive else None


def load_data(dataset: Dataset, backbone: str | None, settings: CsnlSettings, runtime: Runtime) -> ZeroShotData:
    """Every list, table and rule is checked before the first image is encoded."""
    if not isinstance(dataset.layout, Classes):
        raise CtxError("`data` holds Bongard problems. Zero-shot learning needs classes: a folder of images for each.")
    facts = dataset.facts
    classes, unseen = _classes(dataset.layout.names, facts, settings)
    knowledge, senses = _knowledge(classes, facts, settings)
    load_rules(knowledge, settings.rule, settings.rules, settings.both_ways)
    backbone_name = dataset.backbone if isinstance(dataset, Embedded) else backbone or DEFAULT_BACKBONE
    vectors, shared_space = concept_vectors(knowledge, backbone_name, settings, runtime)
    unlabelled = _unlabelled(settings.unlabelled) if settings.unlabelled else None

    embedded = with_features(dataset, backbone, runtime)
    frames = embedded.digests
    embedded = average_frames(embedded) if settings.frames else embedded
    assert isinstance(embedded.layout, Classes)
    splits, published = embedded.layout.splits, "unseen" in facts
    if splits and not (published and settings.unseen):  # a benchmark's split goes with its own unseen classes
        train, test = split_as_declared(originals(embedded), embedded.layout.labels, splits, unseen, published)
    else:
        train, test = split_by_content(originals(embedded), embedded.layout.labels, unseen, settings.seed)
    labels = torch.tensor(embedded.layout.labels)
    if empty := set(range(len(classes))) - unseen - set(labels[train].tolist()):
        names = ", ".join(repr(classes[index]) for index in sorted(empty))
        raise CtxError(f"No image is left to train on for {names}. Add some, or list those classes in `unseen`.")
    if labels[train].bincount().max() < 2:
        raise CtxError("Every seen class has one training image, so nothing can be validated. Add images.")
    pool = _encode_pool(unlabelled, embedded, runtime) if unlabelled else None

    device, features = runtime.device, embedded.features[train].to(runtime.device)
    text = vectors[: len(classes)].to(device) if shared_space else None
    basis = _basis(features, settings.seed) if features.shape[1] > MAX_WIDTH else None
    is_unseen = torch.tensor([index in unseen for index in range(len(classes))], device=device)
    images = prepare(features, text, basis)
    return ZeroShotData(
        Problem(knowledge, vectors.to(device), ~is_unseen, is_unseen, images, labels[train].to(device)),
        prepare(embedded.features[test].to(device), text, basis),
        labels[test].to(device),
        prepare(pool.features.to(device), text, basis) if pool else None,
        basis,
        text,
        {"name": embedded.backbone, "fingerprint": embedded.fingerprint},
        frames if settings.frames else [embedded.digests[row] for row in train],
        embedded.skipped + (pool.skipped if pool else []),
        senses,
    )


def _classes(names: list[str], facts: dict[str, Any], settings: CsnlSettings) -> tuple[list[str], set[int]]:
    """`data`'s classes and then the novel ones, and the indices of all that are unseen."""
    known = Names(names)
    listed = read_lines(settings.unseen) if settings.unseen else facts.get("unseen", [])
    if strangers := [name for name in listed if known.find(name) is None]:
        raise CtxError(
            f"{settings.unseen or '`data`'}: no class matches {known.describe(strangers)}. "
            "Correct each, or list it in `novel` if it has no images."
        )
    novel = list({name_key(name): name for name in read_lines(settings.novel)}.values()) if settings.novel else []
    if present := [repr(name) for name in novel if known.find(name) is not None]:
        raise CtxError(f"{settings.novel}: `data` has images of {', '.join(present)}. List those in `unseen` instead.")
    unseen = {*known.require(listed, "`unseen`"), *range(len(names), len(names) + len(novel))}
    if not unseen:
        raise CtxError(
            "No class is unseen. List some of `data`'s classes in `unseen` FILE, or new ones in `novel` FILE."
        )
    if (n_seen := len(names) + len(novel) - len(unseen)) < FEWEST_SEEN:
        raise CtxError(f"Only {n_seen} classes are seen, and learning needs {FEWEST_SEEN}. Shorten `unseen`.")
    return names + novel, unseen


def _knowledge(classes: list[str], facts: dict[str, Any], settings: CsnlSettings) -> tuple[Knowledge, list[Sense]]:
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
            raise CtxError("`data`'s attribute table has no rows for the `novel` classes. Give `attributes` for all.")
        attributes = Attributes(facts["attributes"], torch.tensor(facts["values"]), torch.tensor(facts["holds"]))
    knowledge = Knowledge.of(classes, hierarchy, attributes)
    if len(classes) + len(knowledge.sets) > MAX_CONCEPTS:
        raise CtxError(f"There are over {MAX_CONCEPTS:,} classes, groups and attributes, which is the limit.")
    if attributes and (idle := [repr(name) for name in attributes.names if name not in knowledge.attributes]):
        log.warning("These attributes hold for every class or for none, and are not used: %s.", ", ".join(idle))
    return knowledge, senses


def _unlabelled(path: Path) -> Dataset:
    if path.suffix.lower() in (".safetensors", ".npz"):
        return read_dataset(path)
    skipped: list[Skipped] = []
    if not (images := list(find_images(path, skipped=skipped))):
        raise CtxError(f"`unlabelled` {path} holds no images.")
    return Dataset(images, Classes(["unlabelled"], [0] * len(images)), skipped)


def _encode_pool(pool: Dataset, data: Embedded, runtime: Runtime) -> Embedded:
    if not isinstance(pool, Embedded) and data.backbone is None:
        raise CtxError(
            "`data`'s features were made elsewhere, so `unlabelled` must be a feature file made the same way."
        )
    encoded = with_features(pool, data.backbone, runtime)
    if (width := encoded.features.shape[1]) != data.features.shape[1]:
        raise CtxError(f"`unlabelled` has {width} channels and `data` {data.features.shape[1]}. Use one backbone.")
    return encoded


def _basis(features: Tensor, seed: int) -> Tensor | None:
    """The `MAX_WIDTH` directions [D, R] that keep most of the unit features; None with too few images to tell."""
    if len(features) <= 2 * MAX_WIDTH and features.shape[1] <= 4 * MAX_WIDTH:
        return None
    generator = torch.Generator().manual_seed(seed)
    sample = normalize(features[torch.randperm(len(features), generator=generator)[:BASIS_IMAGES]], dim=1)
    start = torch.randn(len(sample), MAX_WIDTH, generator=generator).to(sample)
    return torch.linalg.qr(sample.T @ (sample @ torch.linalg.qr(sample.T @ start).Q)).Q  # one power iteration
