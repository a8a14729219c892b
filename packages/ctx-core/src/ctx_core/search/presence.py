"""Whether words describe the best images of a library, or those are only the least unlike them."""

from torch import Tensor

from ctx_core.classifiers.auto.words import WordSpace

SOME = 256  # images that say what a fitting word reads


def fit_presence(text: Tensor, scores: Tensor, unit: Tensor, words: WordSpace) -> tuple[float, float]:
    """The intercept and slope of the text's reading as a line in the scores [M] of the sample [M, D].

    The reading is the cosine less that of a typical image's best word, in standard deviations among words. A line
    reaches beyond the sample, which may hold no image of a rare thing.
    """
    vocabulary = unit[:: 1 + len(unit) // SOME] @ words.features.T
    readings = (unit @ text - vocabulary.amax(1).mean()) / vocabulary.std(1).mean().clamp_min(1e-9)
    centred = scores - scores.mean()
    slope = (centred @ readings / centred.square().sum().clamp_min(1e-9)).clamp_min(0)
    return float(readings.mean() - slope * scores.mean()), float(slope)
