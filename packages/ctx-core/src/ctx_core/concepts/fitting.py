"""Fits a concept's classifier, and tests it on held-out examples."""

import functools
from collections.abc import Callable
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.classifiers.auto.classifier import Auto
from ctx_core.classifiers.base import BaseClassifier
from ctx_core.concepts import held_out
from ctx_core.concepts.calibration import PlattScaling, fit_platt_scaling
from ctx_core.concepts.concept import Concept
from ctx_core.concepts.familiarity import FURTHEST, ood_threshold
from ctx_core.concepts.one_vs_rest import class_logits, class_scores, sides_of
from ctx_core.concepts.review import Review, Suspect
from ctx_core.runtime import Runtime


def fitted(concept: Concept, classifier: BaseClassifier, review: Review, runtime: Runtime) -> Concept:
    """Every class must have examples. Those that look mislabelled are added to `review`."""
    _, labels, digests, asked, groups = concept.examples
    features, names, binary = concept.support.to(runtime.device), concept.classes, concept.binary

    def fit(support: Tensor, labels: Tensor) -> Callable[[Tensor], Tensor]:
        sides = sides_of(labels, binary).to(support.device)
        return functools.partial(class_scores, classifier, classifier.fit(support, sides), support, sides)

    sides = sides_of(labels, binary).to(runtime.device)
    state = classifier.fit(features, sides)
    words = classifier.names(features, sides) or Auto(concept.encoder, classifier.hints).names(features, sides)
    scores = held_out.held_out_scores(fit, features, labels, groups, len(sides))
    line = PlattScaling() if classifier.calibrated else _calibrate(scores, fit(features, labels)(features), labels)

    assessment, probabilities = None, F.one_hot(labels).float()
    if scores is not None:
        log_probabilities = torch.stack([class_logits(line(repeat)) for repeat in scores])
        probabilities = log_probabilities.exp().mean(0)
        if labels[~asked].bincount(minlength=len(names)).min() > 1:  # questions are hard by design, so they are no test
            assessment = held_out.assess(log_probabilities[:, ~asked], labels[~asked], groups[~asked])
    if assessment and assessment.reliable:
        for row, likely, probability in held_out.suspects(probabilities, fit, line, features, labels):
            if path := review.paths.get(digests[row]):
                review.suspects.append(Suspect(path, names[labels[row]], names[likely], probability))
    return replace(
        concept,
        class_names=dict(zip(names[binary:], words, strict=True)),
        held_out=probabilities,
        state=state,
        calibration=line,
        ood_threshold=FURTHEST if concept.text else ood_threshold(concept.support, groups),
        assessment=assessment,
    )


def _calibrate(held_out_scores: Tensor | None, own_scores: Tensor, labels: Tensor) -> PlattScaling:
    """One scaling for all classes. With nothing held out, the examples themselves get a logit of about 1."""
    if held_out_scores is None:
        return PlattScaling(1 / float(own_scores.abs().mean().clamp_min(1e-6)))
    truth = F.one_hot(labels)[:, -own_scores.shape[1] :]
    return fit_platt_scaling(held_out_scores.mean(0).flatten(), truth.flatten())
