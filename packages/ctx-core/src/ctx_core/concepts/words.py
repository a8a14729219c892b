"""The user's words and the vocabulary, among a backbone's features."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional as F

from ctx_core.backbones import DEFAULT_BACKBONE, Backbone
from ctx_core.classifiers.auto.vocabulary import text_features, vocabulary, vocabulary_features
from ctx_core.classifiers.auto.words import WordSpace
from ctx_core.errors import CtxError
from ctx_core.runtime import Runtime

PROMPTS = ("{}", "a photo of {}", "a photo of a {}")
_spaces: dict[str, WordSpace] = {}  # by fingerprint


def embed_words(texts: Sequence[str], backbone: Backbone | None, runtime: Runtime) -> Tensor:
    """[N, D]: each text's unit feature, which is the mean over `PROMPTS`."""
    if not (backbone and backbone.has_text):
        raise CtxError(f"`text` needs a backbone that reads text, such as {DEFAULT_BACKBONE}.")
    features = text_features(backbone, [prompt.format(text) for text in texts for prompt in PROMPTS], runtime)
    return F.normalize(features.unflatten(0, (len(texts), -1)).sum(1), dim=1)


def word_space(backbone: Backbone | None, runtime: Runtime) -> WordSpace | None:
    """None if the backbone reads no text."""
    if not (backbone and backbone.has_text):
        return None
    if (key := backbone.fingerprint()) not in _spaces:
        _spaces[key] = WordSpace.of(vocabulary_features(backbone, runtime), vocabulary().sections)
    return _spaces[key]
