"""Learn a concept from the user's own images, keep it in a file, and find it among any number of others."""

from ctx_core.concepts.concept import Concept
from ctx_core.concepts.files import load_concept, load_concepts
from ctx_core.concepts.learning import learn
from ctx_core.concepts.prediction import predict
from ctx_core.concepts.ranking import Prediction, Ranking

__all__ = ["Concept", "Prediction", "Ranking", "learn", "load_concept", "load_concepts", "predict"]
