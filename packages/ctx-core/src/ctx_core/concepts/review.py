"""What `learn` has to say about a concept and its examples."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from ctx_core.concepts.held_out import is_useful
from ctx_core.concepts.verdict import Verdict
from ctx_core.images import ImageRef, Skipped
from ctx_core.results import Cell, Gallery, Report, Table, Tile

if TYPE_CHECKING:
    from ctx_core.concepts.concept import Concept

LISTED, PICTURED = 20, 60


class Suspect(NamedTuple):
    path: str
    label: str
    looks_like: str
    probability: float


@dataclass
class Review:
    """The findings that name the user's files. A concept file does not keep them."""

    paths: dict[bytes, str] = field(default_factory=dict)  # of the examples just given, by digest
    duplicates: list[list[str]] = field(default_factory=list)  # copies and near copies within a class
    both_sides: list[list[str]] = field(default_factory=list)  # copies in two classes, which were left out
    lookalikes: list[list[str]] = field(default_factory=list)  # near copies in two classes, which were kept
    skipped: list[Skipped] = field(default_factory=list)
    suspects: list[Suspect] = field(default_factory=list)
    library: Verdict | None = None


def verdict(concept: "Concept") -> str:
    if concept.review and concept.review.library:
        return concept.review.library.text
    if concept.held_out is None:
        return "How well it does depends on the library. Each search gives a verdict."
    if concept.assessment is None:
        return "Untested: holding an example out needs two different ones on every side. Add more."
    if concept.assessment.reliable:
        return "Reliable: the examples separate."
    if is_useful(concept.assessment.accuracy / 100, len(concept.classes)):
        return "Not reliable yet: there are too few examples to rule out luck. Add more."
    return "Not reliable: the examples do not separate. Check their labels, add more, or try another backbone."


def describe(concept: "Concept") -> Report:
    assessment, review = concept.assessment, concept.review or Review()
    counts = dict(zip(concept.classes, concept.labels.bincount(minlength=len(concept.classes)).tolist(), strict=True))
    summary = {
        "held_out_accuracy": assessment and assessment.accuracy,
        "interval": assessment and [assessment.low, assessment.high],
        "reliable": concept.reliable,
        "verdict": (note := verdict(concept)),
        "library": review.library and review.library.summary,
        "text": concept.text,
        "names": concept.names,
        "class_names": concept.class_names,
        "suspects": [suspect.path for suspect in review.suspects],
        "duplicates": review.duplicates,
        "both_sides": review.both_sides,
        "lookalikes": review.lookalikes,
        "examples": counts,
        "backbone": concept.backbone,
        "classifier": concept.classifier.name,
    }
    shown = concept.classes[::-1] if concept.binary else concept.classes
    rows: list[list[Cell]] = [[name, counts[name], ", ".join(concept.class_names.get(name, []))] for name in shown]
    width = 3 if concept.names else 2
    if review.library:
        note = f"In the library, {review.library.matches:,} of {review.library.images:,} match. {note}"
    if assessment:
        accuracy, low, high, _ = assessment
        note = f"Held-out accuracy {accuracy:.0f}% (95% interval {low:.0f} to {high:.0f}). {note}"
    columns = ["class", "examples", "likely names"][:width]
    tables = [
        Table(f"Learned with {concept.backbone or 'your features'}", columns, [row[:width] for row in rows], note)
    ]
    if problems := _problems(review):
        more = (
            f"And {len(problems) - LISTED:,} more; the JSON summary lists them all." if len(problems) > LISTED else ""
        )
        tables.append(Table("Worth a look", ["finding", "files"], problems[:LISTED], more))
    return Report(summary, tables, galleries=[_gallery(concept, review, shown)], skipped=review.skipped)


def _problems(review: Review) -> list[list[Cell]]:
    kinds = {
        "on both sides, so left out": review.both_sides,
        "nearly the same on both sides": review.lookalikes,
        "the same, or nearly": review.duplicates,
    }
    rows: list[list[Cell]] = [
        [f"labelled {s.label}, looks {s.looks_like} ({s.probability:.0%})", s.path] for s in review.suspects
    ]
    return rows + [[kind, ", ".join(paths)] for kind, groups in kinds.items() for paths in groups]


def _gallery(concept: "Concept", review: Review, shown: list[str]) -> Gallery:
    groups = {"Possibly mislabelled": [Tile(ImageRef(s.path), f"looks {s.looks_like}") for s in review.suspects]}
    for name in shown:
        rows = (concept.labels == concept.classes.index(name)).nonzero()[:, 0].tolist()
        paths = (review.paths.get(concept.examples.digests[row]) for row in rows)
        groups[f"Labelled {name}"] = [Tile(ImageRef(path)) for path in paths if path]
    return Gallery("Examples", {heading: tiles[:PICTURED] for heading, tiles in groups.items()})
