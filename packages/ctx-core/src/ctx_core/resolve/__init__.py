"""The one place that turns a name, a run or an object into a backbone, classifier or predictor."""

from ctx_core.resolve.classifiers import load_classifiers
from ctx_core.resolve.fingerprints import check_fingerprint
from ctx_core.resolve.models import Model, Run, load_backbone, load_run
from ctx_core.resolve.predictors import RunPredictor, find_backbones

__all__ = [
    "Model",
    "Run",
    "RunPredictor",
    "check_fingerprint",
    "find_backbones",
    "load_backbone",
    "load_classifiers",
    "load_run",
]
