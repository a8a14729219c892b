"""A vector for each concept: from a word-vector file, from the attribute table, or from a text encoder."""

import re

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from ctx_core import Backbone, CtxError, Runtime, load_backbone
from ctx_core.tables import name_words
from ctx_logic.readers.word_vectors import name_vectors
from ctx_logic.rules.knowledge import Knowledge
from ctx_logic.zeroshot.settings import ZeroShotSettings

DEFAULT_TEXT_ENCODER = "clip-vit-b32"


def concept_vectors(
    knowledge: Knowledge, backbone: str | Backbone | None, settings: ZeroShotSettings, runtime: Runtime
) -> tuple[Tensor, bool]:
    """Vectors [K + H + A, W], and whether they lie in the space of the backbone's image features."""
    if sum(map(bool, (settings.vectors, settings.attribute_vectors, settings.text_encoder))) > 1:
        raise CtxError("`vectors`, `attribute_vectors` and `text_encoder` each give the class vectors. Choose one.")
    others = knowledge.hypernyms + knowledge.attributes
    if settings.attribute_vectors:
        if not knowledge.attributes:
            raise CtxError("`attribute_vectors` needs a table of attributes. Give `attributes`.")
        return pad(knowledge.attribute_values, (0, 0, 0, len(others))), False
    named = torch.tensor([True] * len(knowledge.classes) + [not name.startswith("#") for name in others])
    # xlsa17's attributes only have numbers, and WordNet's second `seal` is `seal.2`.
    names = [re.sub(r"\.\d+$", "", name) for name in others if not name.startswith("#")]
    if settings.vectors:
        vectors, shared = name_vectors(settings.vectors, knowledge.classes, names), False
    else:
        vectors, shared = _from_text(knowledge.classes, names, backbone, settings, runtime)
    return vectors.new_zeros(len(named), vectors.shape[1]).index_put((named,), vectors), shared


def _from_text(
    classes: list[str], others: list[str], backbone: str | Backbone | None, settings: ZeroShotSettings, runtime: Runtime
) -> tuple[Tensor, bool]:
    if not settings.prompt or any("{}" not in prompt for prompt in settings.prompt):
        raise CtxError("Each `prompt` needs {} where the class's name goes, such as 'a photo of a {}.'")
    if all(name.isdigit() for name in classes):
        raise CtxError("The classes are numbers, which mean nothing as text. Name them, or give `vectors`.")
    own = load_backbone(backbone) if backbone else None
    if settings.text_encoder or not (own and own.has_text):
        encoder = load_backbone(settings.text_encoder or DEFAULT_TEXT_ENCODER)
    else:
        encoder = own
    spoken = [" ".join(name_words(name.replace("::", " "))) for name in classes + others]
    texts = [prompt.replace("{}", name) for name in spoken for prompt in settings.prompt]
    vectors = normalize(encoder.encode_text(texts, runtime), dim=1).view(len(spoken), len(settings.prompt), -1)
    return normalize(vectors.mean(1), dim=1), own is not None and own.name == encoder.name
