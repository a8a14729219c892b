"""An episode is a row of indices into one feature matrix."""

from ctx_core.episodes.base import Episodes, side_labels
from ctx_core.episodes.classes import ClassSampler
from ctx_core.episodes.multiclass import MulticlassEpisodes, MulticlassSampler
from ctx_core.episodes.problems import ProblemSampler, problem_episodes
from ctx_core.episodes.training import TrainingSet

__all__ = [
    "ClassSampler",
    "Episodes",
    "MulticlassEpisodes",
    "MulticlassSampler",
    "ProblemSampler",
    "TrainingSet",
    "problem_episodes",
    "side_labels",
]
