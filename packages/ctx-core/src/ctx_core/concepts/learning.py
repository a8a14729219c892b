"""`learn`: from example images to a concept."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.backbones import Backbone, BackboneId
from ctx_core.classifiers.auto.classifier import Auto
from ctx_core.concepts import held_out
from ctx_core.concepts.calibration import PlattScaling, fit_platt_scaling
from ctx_core.concepts.concept import Concept
from ctx_core.concepts.examples import encode_examples, list_examples
from ctx_core.concepts.familiarity import ood_threshold
from ctx_core.concepts.files import CONCEPT_FILE, MAX_CLASSES
from ctx_core.concepts.one_vs_rest import class_logits, class_scores, sides_of
from ctx_core.concepts.review import Review, Suspect
from ctx_core.datasets.base import Classes, Dataset, Embedded
from ctx_core.datasets.inputs import Data
from ctx_core.errors import CtxError
from ctx_core.predictors import SIDES
from ctx_core.resolve.classifiers import DEFAULT_CLASSIFIER, Choice, StoredClassifier, load_classifiers
from ctx_core.runtime import Runtime
from ctx_core.storage.outputs import check_apart
from ctx_core.tables import name_key


@torch.no_grad()
def learn(
    pos: Data | None = None,
    neg: Data | None = None,
    *,
    classes: Data | None = None,
    out: str | Path | None = None,
    force: bool = False,
    backbone: str | Path | Backbone | None = None,
    classifier: Choice = DEFAULT_CLASSIFIER,
    hints: str | Sequence[str] = (),
    device: str = "auto",
    precision: str = "auto",
) -> Concept:
    """Learns what `pos` has and `neg` lacks, or else several `classes`, which may also be given as labelled `pos`.

    `hints` are words or phrases that may describe it. With `out`, the concept is also saved; `force` lets it
    replace a file that is not a concept.
    """
    runtime = Runtime.choose(device, precision)
    if out:
        CONCEPT_FILE.check(Path(out), force)
    dataset, arguments = list_examples(pos, neg, classes or None if isinstance(classes, Mapping) else classes)
    names, binary = _class_names(dataset)
    check_apart({"`out`": Path(out) if out else None}, [backbone, classifier, *(each.path for each in dataset.images)])
    made_by = dataset.made_by if isinstance(dataset, Embedded) else None
    [chosen], encoder = load_classifiers([classifier], runtime, backbone, made_by)
    chosen.hints = [hint.strip() for hint in ([hints] if isinstance(hints, str) else hints) if hint.strip()]
    if out:
        StoredClassifier.of(chosen).check_findable()
    examples = encode_examples(dataset, arguments, encoder, runtime)
    features, labels = examples.features.to(runtime.device), examples.labels

    def fit(support: Tensor, labels: Tensor) -> Callable[[Tensor], Tensor]:
        sides = sides_of(labels, binary).to(support.device)
        return functools.partial(class_scores, chosen, chosen.fit(support, sides), support, sides)

    sides = sides_of(labels, binary).to(runtime.device)
    state = chosen.fit(features, sides)
    words = chosen.names(features, sides) or Auto(encoder, chosen.hints).names(features, sides)
    scores = held_out.held_out_scores(fit, features, labels, examples.groups, len(sides))
    calibration = PlattScaling() if chosen.calibrated else _calibrate(scores, fit(features, labels)(features), labels)

    assessment, suspects, probabilities = None, [], F.one_hot(labels).float()
    if scores is not None:
        log_probabilities = torch.stack([class_logits(calibration(repeat)) for repeat in scores])
        assessment = held_out.assess(log_probabilities, labels, examples.groups)
        probabilities = log_probabilities.exp().mean(0)
    if assessment and assessment.reliable:
        for row, likely, probability in held_out.suspects(probabilities, fit, calibration, features, labels):
            suspects.append(Suspect(examples.paths[row], names[labels[row]], names[likely], probability))

    concept = Concept(
        classes=names,
        binary=binary,
        made_by=BackboneId.of(encoder, features.shape[1]) if encoder or not made_by else made_by,
        classifier=StoredClassifier.of(chosen),
        support=examples.features,
        labels=labels,
        digests=examples.digests,
        held_out=probabilities,
        state=state,
        calibration=calibration,
        ood_threshold=ood_threshold(examples.features, examples.groups),
        assessment=assessment,
        class_names=dict(zip(names[binary:], words, strict=True)),
        review=Review.of(examples, suspects),
        loaded=chosen,
    )
    if out:
        concept.save(out, force=force)
    return concept


def _class_names(dataset: Dataset) -> tuple[list[str], bool]:
    """The names, and whether they are those of a yes-or-no concept."""
    assert isinstance(dataset.layout, Classes)
    names = dataset.layout.names
    if not 2 <= len(names) <= MAX_CLASSES:
        raise CtxError(f"`classes` needs between 2 and {MAX_CLASSES} classes, and got {len(names)}.")
    if len({name_key(name) for name in names if name.strip()}) < len(names):
        raise CtxError(
            "Each of the `classes` needs a name that differs from the others by more than case or separators."
        )
    return list(names), names is SIDES  # classes that merely have those names are not


def _calibrate(held_out_scores: Tensor | None, own_scores: Tensor, labels: Tensor) -> PlattScaling:
    """One scaling for all classes. With nothing held out, the examples themselves get a logit of about 1."""
    if held_out_scores is None:
        return PlattScaling(1 / float(own_scores.abs().mean().clamp_min(1e-6)))
    truth = F.one_hot(labels)[:, -own_scores.shape[1] :]
    return fit_platt_scaling(held_out_scores.mean(0).flatten(), truth.flatten())
