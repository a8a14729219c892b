"""`learn`: from words and example images to a concept."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch

from ctx_core import distributed
from ctx_core.backbones import Backbone, BackboneId
from ctx_core.classifiers.auto.classifier import NAMES
from ctx_core.classifiers.auto.vocabulary import vocabulary
from ctx_core.classifiers.base import BaseClassifier
from ctx_core.concepts.batches import Stream
from ctx_core.concepts.concept import Concept, load_concept
from ctx_core.concepts.decisions import Wishes, decide, verdict_on
from ctx_core.concepts.encoding import encode_examples
from ctx_core.concepts.examples import Examples
from ctx_core.concepts.files import CONCEPT_FILE
from ctx_core.concepts.fitting import fitted
from ctx_core.concepts.listing import Listing, list_examples
from ctx_core.concepts.review import Review
from ctx_core.concepts.searching import ConceptSearch, context_for, query_for
from ctx_core.concepts.sources import Sources
from ctx_core.concepts.words import word_features, word_space
from ctx_core.datasets.base import Embedded
from ctx_core.datasets.inputs import Data, as_paths
from ctx_core.errors import CtxError
from ctx_core.predictors import SIDES
from ctx_core.regions import Features, RegionLayout
from ctx_core.resolve.classifiers import DEFAULT_CLASSIFIER, Choice, StoredClassifier, load_classifiers
from ctx_core.resolve.fingerprints import check_fingerprint
from ctx_core.resolve.predictors import find_backbones
from ctx_core.runtime import Runtime, keep_freed_memory
from ctx_core.search.alone import fit_alone
from ctx_core.search.finders import WORTH_KEEPING
from ctx_core.storage.outputs import check_apart

log = logging.getLogger(__name__)


@torch.no_grad()
def learn(
    pos: Data | None = None,
    neg: Data | None = None,
    *,
    text: str | None = None,
    labels: str | Path | None = None,
    classes: Data | None = None,
    library: Data | None = None,
    add: bool = False,
    out: str | Path | None = None,
    force: bool = False,
    backbone: str | Path | Backbone | None = None,
    classifier: Choice = DEFAULT_CLASSIFIER,
    hints: str | Sequence[str] = (),
    device: str = "auto",
    precision: str = "auto",
) -> Concept:
    """Learns what `text` says, `pos` has and `neg` lacks; or else several `classes`, or a labelled `pos`.

    `labels` is a table of paths and labels, or class folders. `hints` are words that may describe it. With a `library`,
    the concept keeps that context for images that come alone. With `out` it is saved: `add` starts from the concept
    that is there, and `force` replaces a file that is not a concept.
    """
    runtime = Runtime.choose(device, precision)
    keep_freed_memory()
    if out:
        CONCEPT_FILE.check(Path(out), force)
    if add and not out:
        raise CtxError("`add` needs the concept's file as `out`.")
    earlier = load_concept(out) if add and out else None
    folders = list(filter(os.path.isdir, [] if library is None else as_paths(library) or []))
    known = earlier.classes if earlier and not earlier.binary else ()
    listing = list_examples(
        pos, neg, classes or None if isinstance(classes, Mapping) else classes, labels, folders, known
    )
    text = (text or "").strip() or (earlier and earlier.text) or None
    _check_mix(listing, text, earlier)
    inputs = [backbone, classifier, labels, *(each.path for each in listing.dataset.images)]
    check_apart({"`out`": Path(out) if out else None}, inputs)

    hints = [hint.strip() for hint in ([hints] if isinstance(hints, str) else hints) if hint.strip()]
    if earlier:
        backbone = find_backbones(earlier.backbones, backbone)[0]
        classifier = earlier.classifier.name if classifier == DEFAULT_CLASSIFIER else classifier
        hints = [*(hint for hint in earlier.classifier.hints if hint != earlier.text), *hints]
    made_by = listing.dataset.made_by if isinstance(listing.dataset, Embedded) else None
    made_by = made_by or (earlier.made_by if earlier else None)
    [chosen], encoder = load_classifiers([classifier], runtime, backbone, made_by)
    chosen.hints = list(dict.fromkeys([*hints, text] if text else hints))
    if out:
        StoredClassifier.of(chosen).check_findable()

    concept = _as_said(listing, text, earlier, chosen, encoder, runtime)
    review = concept.review = concept.review or Review()
    if len(concept.labels.unique()) == len(concept.classes):
        concept = fitted(concept, chosen, review, runtime)
    elif chosen.name != DEFAULT_CLASSIFIER:
        raise CtxError(f"The `classifier` {chosen.name} needs both `pos` and `neg`.")
    else:
        concept.class_names = {SIDES[1]: likely_names(concept, runtime)}
    if library is not None:
        stream = Stream(Sources([library]), concept.backbones, [encoder], runtime, concept.reads_regions)
        _remember(concept, review, stream, runtime)
    elif earlier and earlier.remembered:
        log.warning("The concept no longer keeps a library's context. Give `library` again to renew it.")
    if out and distributed.rank() == 0:
        concept.save(out, force=force)
    return concept


def _check_mix(listing: Listing, text: str | None, earlier: Concept | None) -> None:
    if earlier and earlier.binary and not listing.binary:
        raise CtxError("The concept is yes or no, so `add` takes `pos` and `neg`, and no `classes`.")
    if text and not listing.binary:
        raise CtxError("`text` describes a yes-or-no concept. Several classes go by their names.")
    if listing.binary and not (text or earlier or 1 in listing.arguments):
        raise CtxError("Say what to look for, with `text`, `pos`, `labels` or `classes`.")


def _as_said(
    listing: Listing,
    text: str | None,
    earlier: Concept | None,
    classifier: BaseClassifier,
    encoder: Backbone | None,
    runtime: Runtime,
) -> Concept:
    """The words and the examples as features, with nothing fitted yet."""
    words = word_features([] if listing.binary else listing.classes, text, classifier.hints, encoder, runtime)
    layout = encoder.region_layout() if encoder else None
    parts, review = [inherited_examples(earlier, layout)] if earlier else [], None
    if listing.dataset.images:
        new, review = encode_examples(listing, earlier is not None, encoder, runtime)
        parts.append(new)
    widths = [part.features.vectors.shape[1] for part in parts] + ([] if words is None else [words.shape[1]])
    check_fingerprint("The concept", BackboneId(width=widths[0]), BackboneId(width=widths[-1]))
    examples = parts[0].merged(parts[1]) if len(parts) > 1 else parts[0] if parts else Examples.none(widths[0])
    made_by = BackboneId.of(encoder, widths[0])
    if isinstance(listing.dataset, Embedded) and not encoder:
        made_by = listing.dataset.made_by
    if lost := {*range(listing.binary, len(listing.classes))} - {*examples.labels.tolist(), *([1] if text else [])}:
        raise CtxError(f"That leaves {listing.classes[min(lost)]} without an example. Give it one.")
    key = layout.key if layout and not examples.lack_regions else None
    stored = StoredClassifier.of(classifier)
    return Concept(
        list(listing.classes),
        listing.binary,
        examples,
        text,
        words,
        made_by,
        key,
        stored,
        review=review,
        loaded=classifier,
    )


def inherited_examples(earlier: Concept, layout: RegionLayout | None) -> Examples:
    """They keep their regions only if those are of this layout."""
    if layout and layout.key == earlier.layout_key:
        return earlier.examples
    return earlier.examples._replace(features=Features(earlier.examples.features.vectors))


def likely_names(concept: Concept, runtime: Runtime) -> list[str]:
    weights = fit_alone(query_for(concept, 1), word_space(concept.encoder, runtime)).words
    best = [] if weights is None else [vocabulary().names[index] for index in weights.topk(2 * NAMES).indices]
    return list(dict.fromkeys([concept.text, *best] if concept.text else best))[:NAMES]


def _remember(concept: Concept, review: Review, library: Stream, runtime: Runtime) -> None:
    """Searches the library, and keeps its context and the verdict."""
    search = ConceptSearch(concept, context_for(concept, library.sample()[0], runtime), runtime)
    columns = [(scored.scores, batch.starts) for batch, scored in library.map(search)]
    scores, starts = map(torch.cat, zip(*columns, strict=True))
    for label, finder, curve in zip(concept.sought, search.finders, search.curves(scores), strict=True):
        if kept := finder.remembered(curve):
            concept.remembered[label] = kept
    if not concept.remembered:
        log.warning("No context is kept: `library` needs %d images, mostly of other things.", WORTH_KEEPING)
    judge = search.judge(scores)
    review.library = verdict_on(decide(concept, judge, scores, Wishes())[0], judge, starts)
    review.skipped += library.skipped
