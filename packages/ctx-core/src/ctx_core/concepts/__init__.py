"""Learn a concept from words or the user's own images, keep it in a file, and find it among any number of others."""

from ctx_core.concepts.concept import Concept, load_concept
from ctx_core.concepts.finding import find
from ctx_core.concepts.learning import learn
from ctx_core.concepts.library import Found, Library
from ctx_core.concepts.prediction import load_predictor, predict
from ctx_core.concepts.ranking import Prediction, Ranking
from ctx_core.concepts.scoring import score
from ctx_core.concepts.sets import ConceptSet, load_concepts
from ctx_core.concepts.verdict import Verdict

__all__ = [
    "Concept",
    "ConceptSet",
    "Found",
    "Library",
    "Prediction",
    "Ranking",
    "Verdict",
    "find",
    "learn",
    "load_concept",
    "load_concepts",
    "load_predictor",
    "predict",
    "score",
]
