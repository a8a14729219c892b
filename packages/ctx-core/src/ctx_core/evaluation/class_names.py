"""A dataset's class names, as classifiers read them."""

import functools
from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional as F

from ctx_core.backbones import Backbone
from ctx_core.classifiers.auto.vocabulary import text_features
from ctx_core.classifiers.ways import ClassNames
from ctx_core.runtime import Runtime
from ctx_core.tables import name_words


def class_names(
    names: Sequence[str], prompts: Sequence[str], backbone: Backbone | None, runtime: Runtime
) -> ClassNames:
    """A name's feature is the mean over `prompts`. Nothing is encoded until a classifier asks."""
    words = [" ".join(name_words(name)) for name in names]

    @functools.cache
    def text() -> Tensor | None:
        if backbone is None or not backbone.has_text:
            return None
        sentences = [prompt.replace("{}", name) for name in words for prompt in prompts]
        features = text_features(backbone, sentences, runtime).unflatten(0, (len(words), -1))
        return F.normalize(features.mean(1), dim=1).to(runtime.device)

    return ClassNames(words, text)
