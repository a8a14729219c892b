"""An episode is a row of indices into one feature matrix."""

from ctx_core.episodes.base import Episodes, side_labels
from ctx_core.episodes.classes import ClassSampler, ClassSplit, distinct_images, split_classes
from ctx_core.episodes.problems import ProblemSampler, problem_episodes

__all__ = [
    "ClassSampler",
    "ClassSplit",
    "Episodes",
    "ProblemSampler",
    "distinct_images",
    "problem_episodes",
    "side_labels",
    "split_classes",
]
