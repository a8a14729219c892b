"""The words that `auto` tries, and their text features, which are computed once for each backbone."""

import functools
import logging
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core import storage
from ctx_core.backbones import Backbone
from ctx_core.errors import CtxError
from ctx_core.runtime import Runtime
from ctx_core.storage.digests import digest_of
from ctx_core.storage.rows import stacked
from ctx_core.storage.store import FeatureStore, Space, cache_folder

KIND = "word list"
PACKAGE = Path(__file__).parent  # holds the features for the default backbone, whose text tower is slow
log = logging.getLogger(__name__)


class Vocabulary(NamedTuple):
    names: list[str]
    sentences: list[str]  # what a text encoder reads for each
    sections: list[int]  # the sizes of the runs of names that share a sentence pattern


@functools.cache
def vocabulary() -> Vocabulary:
    names, sentences, sections = parsed = Vocabulary([], [], [])
    for line in (PACKAGE / "vocabulary.txt").read_text().splitlines():
        if line.startswith("["):
            template = line[1:-1]
            sections.append(0)
        elif line and not line.startswith("#"):
            for name in line.split(", "):
                names.append(name)
                sentences.append((template.replace("a {}", "an {}") if name[0] in "aeiou" else template).format(name))
                sections[-1] += 1
    return parsed


def file_name(backbone: Backbone) -> str:
    identity = digest_of("\n".join([backbone.fingerprint(), *vocabulary().sentences]).encode())
    return f"words-{identity[:8].hex()}.safetensors"


def vocabulary_features(backbone: Backbone, runtime: Runtime) -> Tensor:
    """Text features [V, D] of about unit length, rounded to a byte each whether they were stored or not."""
    name, sentences = file_name(backbone), vocabulary().sentences
    for folder in (PACKAGE, cache_folder()):
        with suppress(CtxError), storage.reading(folder / name, KIND):  # a missing or damaged one is made anew
            return _expand(storage.read_tensors(folder / name, KIND)[0])
    log.info("Encoding %d words with %s, once.", len(sentences), backbone.name)
    stored = compress(_encode(backbone, sentences, runtime))
    with suppress(CtxError):  # the feature store has already said that the cache cannot be written
        storage.write_tensors(cache_folder() / name, KIND, stored, {"backbone": backbone.name})
    return _expand(stored)


def text_features(backbone: Backbone, sentences: list[str], runtime: Runtime) -> Tensor:
    """Unit features [N, D], through the store: a text encoder is loaded only for a sentence that is new."""
    identity = digest_of(f"{backbone.store_key()} {runtime.precision} texts".encode())[:8]
    space = Space.named(identity, f"{backbone.name} ({runtime.precision}) texts")
    keys = [digest_of(sentence.encode(errors="replace")) for sentence in sentences]
    with FeatureStore() as store:
        rows = store.vectors(space, keys)
        if new := {key: sentence for key, sentence in zip(keys, sentences, strict=True) if key not in rows}:
            features = _encode(backbone, list(new.values()), runtime)
            rows |= {key: row.numpy().tobytes() for key, row in zip(new, features, strict=True)}
            store.add_vectors(space, rows)
    return stacked([rows[key] for key in keys])


def _encode(backbone: Backbone, sentences: list[str], runtime: Runtime) -> Tensor:
    features = backbone.encode_text(sentences, runtime)
    if features.ndim != 2 or len(features) != len(sentences) or not features.isfinite().all():
        raise CtxError(f"{backbone.name} did not give one finite vector for each of {len(sentences)} texts.")
    return F.normalize(features.float(), dim=1)


def compress(features: Tensor) -> dict[str, Tensor]:
    low = features.amin(0)
    step = (features.amax(0) - low).clamp_min(1e-12) / 255
    return {"levels": ((features - low) / step).round().to(torch.uint8), "low": low, "step": step}


def _expand(stored: dict[str, Tensor]) -> Tensor:
    return stored["levels"] * stored["step"] + stored["low"]
