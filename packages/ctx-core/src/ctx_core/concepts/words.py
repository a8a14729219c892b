"""The user's words and the vocabulary, among a backbone's features."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional as F

from ctx_core.backbones import DEFAULT_BACKBONE, Backbone
from ctx_core.classifiers.auto.vocabulary import text_features
from ctx_core.classifiers.auto.words import WordSpace
from ctx_core.errors import CtxError
from ctx_core.runtime import Runtime
from ctx_core.tables import name_key

PROMPTS = ("{}", "a photo of {}", "a photo of a {}")


def embed_words(texts: Sequence[str], backbone: Backbone | None, runtime: Runtime) -> Tensor:
    """[N, D]: each text's unit feature, which is the mean over `PROMPTS`."""
    if not (backbone and backbone.has_text):
        raise CtxError(f"`text` needs a backbone that reads text, such as {DEFAULT_BACKBONE}.")
    features = text_features(backbone, [prompt.format(text) for text in texts for prompt in PROMPTS], runtime)
    return F.normalize(features.unflatten(0, (len(texts), -1)).sum(1), dim=1)


def word_features(
    classes: Sequence[str], text: str | None, hints: Sequence[str], backbone: Backbone | None, runtime: Runtime
) -> Tensor | None:
    """[C, D]: of each class's name; or for yes or no, of the text, or else of the hints together."""
    if text:
        return F.pad(embed_words([text], backbone, runtime), (0, 0, 1, 0))
    if not (backbone and backbone.has_text and (classes or hints)):
        return None
    if classes:
        return embed_words([name_key(name) or name for name in classes], backbone, runtime)
    return F.pad(F.normalize(embed_words(hints, backbone, runtime).sum(0, keepdim=True)), (0, 0, 1, 0))


def word_space(backbone: Backbone | None, runtime: Runtime) -> WordSpace | None:
    """None if the backbone reads no text."""
    return WordSpace.of_backbone(backbone, runtime) if backbone and backbone.has_text else None
