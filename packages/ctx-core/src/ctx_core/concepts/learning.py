"""`learn`: from example images to a concept."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.auto import Auto
from ctx_core.backbones import DEFAULT_BACKBONE, Backbone, load_backbone
from ctx_core.concepts import held_out
from ctx_core.concepts.calibration import Line, fit_line
from ctx_core.concepts.concept import SIDES, Concept
from ctx_core.concepts.examples import Paths, encode_examples, list_examples
from ctx_core.concepts.familiarity import reach_of
from ctx_core.concepts.files import CONCEPT_FILE, MAX_CLASSES
from ctx_core.concepts.heads import Boundaries, class_logits, classifier_of, fit_heads, head_sides, identity_of
from ctx_core.concepts.review import Review, Suspect
from ctx_core.errors import CtxError
from ctx_core.evaluation.entrants import Entrant
from ctx_core.features.encoder import Encoder
from ctx_core.images import Skipped
from ctx_core.outputs import check_apart
from ctx_core.runtime import Runtime
from ctx_core.tables import name_key


@torch.no_grad()
def learn(
    pos: Paths | None = None,
    neg: Paths | None = None,
    *,
    classes: Mapping[str, Paths] | None = None,
    out: str | Path | None = None,
    force: bool = False,
    backbone: str | Path | Backbone | None = None,
    classifier: str | Path = "auto",
    hints: str | Sequence[str] = (),
    device: str = "auto",
    precision: str = "auto",
) -> Concept:
    """Learns what `pos` has and `neg` lacks, or else several `classes`, each from files and folders.

    `hints` are words or phrases that may describe it. With `out`, the concept is also saved; `force` lets it
    replace a file that is not a concept.
    """
    names, sides = _sides(pos, neg, classes)
    binary, runtime = not classes, Runtime.choose(device, precision)
    if out:
        CONCEPT_FILE.check(Path(out), force)
    skipped: list[Skipped] = []
    listed = list_examples(sides, skipped)
    inputs = [backbone, classifier, *(image.path for images in listed.values() for image in images)]
    check_apart({"--out": Path(out) if out else None}, inputs)
    entrant = Entrant.of(classifier, runtime)
    encoder = Encoder(_backbone(entrant, backbone), runtime)
    hints = [hint.strip() for hint in ([hints] if isinstance(hints, str) else hints) if hint.strip()]
    auto = Auto(encoder.backbone, hints)
    auto.words(runtime.device)  # hints that cannot be read are refused before any image is encoded
    chosen = auto if entrant.name == "auto" else classifier_of(entrant, encoder.backbone)

    examples = encode_examples(listed, encoder, skipped)
    features, labels = examples.features.to(runtime.device), examples.labels
    fit = functools.partial(fit_heads, chosen, entrant.name, binary=binary)
    heads = fit(features, labels)
    scores = held_out.held_out_scores(fit, features, labels, examples.groups, 1 if binary else len(names))
    line = Line() if isinstance(heads, Boundaries) else _calibrate(scores, heads(features).cpu(), labels)

    trust, suspects, probabilities = None, [], F.one_hot(labels).float()
    if scores is not None:
        log_probabilities = torch.stack([class_logits(line(repeat)) for repeat in scores])
        trust = held_out.assess(log_probabilities, labels, examples.groups)
        probabilities = log_probabilities.exp().mean(0)
    if trust and trust.reliable:
        for row, likely, probability in held_out.suspects(probabilities, fit, line, features, labels):
            suspects.append(Suspect(examples.paths[row], names[labels[row]], names[likely], probability))

    described = zip(names[1:] if binary else names, head_sides(labels, binary).to(runtime.device), strict=True)
    classifier_name, classifier_fingerprint = identity_of(entrant)
    concept = Concept(
        classes=names,
        binary=binary,
        backbone=encoder.backbone.name,
        fingerprint=encoder.backbone.fingerprint(),
        classifier=classifier_name,
        classifier_fingerprint=classifier_fingerprint,
        support=examples.features,
        labels=labels,
        digests=examples.digests,
        held_out=probabilities,
        boundaries=heads if isinstance(heads, Boundaries) else None,
        line=line,
        reach=reach_of(examples.features, examples.groups),
        trust=trust,
        class_names={name: auto.names(features[None, s >= 0], s[None, s >= 0])[0] for name, s in described},
        review=Review.of(examples, suspects),
    )
    if out:
        concept.save(out, force=force)
    return concept


def _sides(
    pos: Paths | None, neg: Paths | None, classes: Mapping[str, Paths] | None
) -> tuple[list[str], dict[str, Paths]]:
    """The classes' names, and their paths by the flag that stands for each."""
    if not classes:
        if not (pos and neg):
            raise CtxError("Give examples with both --pos and --neg, or with --class NAME=PATH for each class.")
        return list(SIDES), {"--neg": neg, "--pos": pos}
    if pos or neg:
        raise CtxError("Give either --pos and --neg, or --class, not both.")
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise CtxError(f"--class needs between 2 and {MAX_CLASSES} classes, and got {len(classes)}.")
    if len({name_key(name) for name in classes if name.strip()}) < len(classes):
        raise CtxError("Every --class needs a name that differs from the others by more than case or separators.")
    return list(classes), {f"--class {name}": paths for name, paths in classes.items()}


def _backbone(entrant: Entrant, named: str | Path | Backbone | None) -> Backbone:
    if not named:
        if entrant.run and not entrant.backbone:
            raise CtxError(f"{entrant.name} does not know which encoder made its features. Name it with --backbone.")
        return entrant.backbone or load_backbone(DEFAULT_BACKBONE)
    backbone = load_backbone(named)
    if entrant.backbone:
        entrant.check_backbone(backbone.name, backbone.fingerprint())
    return backbone


def _calibrate(held_out_scores: Tensor | None, own_scores: Tensor, labels: Tensor) -> Line:
    """One line for all heads. With nothing held out, the examples themselves get a logit of about 1."""
    if held_out_scores is None:
        return Line(1 / float(own_scores.abs().mean().clamp_min(1e-6)))
    truth = F.one_hot(labels)[:, -own_scores.shape[1] :]
    return fit_line(held_out_scores.mean(0).flatten(), truth.flatten())
