"""Learn a concept from the user's own images, keep it in a file, and find it among any number of others."""

from ctx_core.concepts.concept import Concept, load_concept
from ctx_core.concepts.learning import learn
from ctx_core.concepts.prediction import load_predictor, predict
from ctx_core.concepts.ranking import Prediction, Ranking
from ctx_core.concepts.sets import ConceptSet, load_concepts

__all__ = [
    "Concept",
    "ConceptSet",
    "Prediction",
    "Ranking",
    "learn",
    "load_concept",
    "load_concepts",
    "load_predictor",
    "predict",
]
