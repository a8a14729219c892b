"""What 40 simulated answers gain, from 3 positives. Half of a set is the library; the other half is only scored.

usage: python bench/measure_labelling.py tuning|held-out|left-out [--draws N] [--designs ours random ...]
"""

import argparse
import random
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from search_sets import SETS, ImageSet

import ctx_core
from ctx_core.concepts.scoring import average_precision
from ctx_core.labelling import Photos, Session

POSITIVES, ROUNDS, MOST_CONCEPTS = 3, 5, 12


# Each replaces some of what `Session` does. The last is a ceiling: it answers about the whole library at once.
DESIGNS: dict[str, dict[str, Any]] = {
    "ours": {},
    "random": {"learner.Result.worth": lambda result: torch.rand(len(result.library)), "questions.VARIETY": 0},
    "likeliest": {"learner.Result.worth": lambda result: result.decisions.logit.float(), "questions.VARIETY": 0},
    "likeliest-varied": {"learner.CAUTION": 0},
    "uncertain": {"learner.CAUTION": 1, "questions.VARIETY": 0},
    "uncertain-varied": {"learner.CAUTION": 1},
    "unvaried": {"questions.VARIETY": 0},
    "everything": {},
}


class Trial:
    """One concept, with the set in halves that have as many positives."""

    def __init__(self, data: ImageSet, concept: str, number: int, folder: Path) -> None:
        draw, self.data, self.folder = data.draw(concept, number), data, folder
        self.truth = dict(zip(data.paths, data.truth[concept].tolist(), strict=True))
        self.given = data.files(draw.yes[:POSITIVES])
        self.pool = data.files(draw.yes[:POSITIVES], draw.yes[POSITIVES::2], draw.no[::2])
        self.untouched = data.files(draw.yes[POSITIVES + 1 :: 2], draw.no[1::2])
        self.library = ctx_core.Library(first := data.learn(draw.yes[:POSITIVES]), self.untouched)
        self.before = self.score(first)

    def score(self, concept: ctx_core.Concept) -> float:
        truth = torch.tensor([self.truth[image.path] for image in self.library.images])
        return average_precision(self.library.search(concept).decisions.logit, truth)

    def run(self, design: str) -> dict[str, float]:
        with ExitStack() as stack:
            for name, value in DESIGNS[design].items():
                stack.enter_context(mock.patch(f"ctx_core.labelling.{name}", value))
            session = Session(self.folder / f"{design}.ctx", *self.pool, pos=self.given, backbone=self.data.backbone)
            session.wait()
            for _ in range(1 if design == "everything" else ROUNDS):
                self.answer(session, session.ranked() if design == "everything" else session.questions())
        (right, missed, f1), standing = self.count(session), session.standing()
        verdict = standing.verdict
        row = {
            "AP before": self.before,
            "AP": self.score(session.save()),
            "library F1": f1,
            "right in range": 100 * (verdict.right.low <= right <= verdict.right.high),
            "missed in range": 100 * (verdict.missed.low <= missed <= verdict.missed.high),
            "false suspects": len(standing.suspects),
        }
        if design == "ours":
            row["slips found"] = 100 * self.finds_a_slip(session)
            for _ in range(2):
                self.answer(session, session.questions())
            row[f"F1 from 16 more if {standing.advice}"] = self.count(session)[2] - f1
        return row

    def answer(self, session: Session, photos: Photos) -> None:
        session.answer({photo.id: "yes" if self.truth[photo.path] else "no" for photo in photos[:]})

    def count(self, session: Session) -> tuple[int, int, float]:
        """In the library: the right matches, the misses, and F1."""
        session.refit()
        matches = [self.truth[each.path] for each in session.ranking().matches()]
        right, positives = sum(matches), sum(self.truth[path] for path in self.pool)
        return right, positives - right, 200 * right / (len(matches) + positives)

    def finds_a_slip(self, session: Session) -> bool:
        slip = random.choice(session.answered())
        session.answer({slip.id: "no" if slip.answer == "yes" else "yes"})
        session.refit()
        found = slip.id in [photo.id for photo in session.standing().suspects]
        session.undo()
        return found


def trials(data: ImageSet, part: str, draws: int) -> Iterator[Trial]:
    concepts = data.concepts(part)
    for concept in concepts[:: -(-len(concepts) // MOST_CONCEPTS) or 1]:
        for number in range(draws):
            with tempfile.TemporaryDirectory() as folder:
                yield Trial(data, concept, number, Path(folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["tuning", "held-out", "left-out"])
    parser.add_argument("--draws", type=int, default=1)
    parser.add_argument("--designs", nargs="+", default=["ours", "random"], choices=list(DESIGNS))
    arguments, backbone = parser.parse_args(), ctx_core.load_backbone("siglip2-b16")
    torch.manual_seed(0)
    random.seed(0)
    by_set = defaultdict(list)
    for name in SETS:
        rows = defaultdict(list)
        for trial in trials(ImageSet(name, backbone), arguments.part, arguments.draws):
            for design in arguments.designs:
                rows[design].append(trial.run(design))
        for design, own in rows.items():
            by_set[design].append(show(f"{name} ({len(own)})", design, own))
    for design, own in by_set.items():
        show("mean of sets", design, own)


def show(name: str, design: str, rows: list[dict[str, float]]) -> dict[str, float]:
    keys = dict.fromkeys(key for row in rows for key in row)
    means = {key: statistics.mean(row[key] for row in rows if key in row) for key in keys}
    gained = 100 * (means["AP"] - means["AP before"]) / max(100 - means["AP before"], 1e-9)
    cells = [f"{key} {value:5.1f}" for key, value in (means | {"of the missing AP": gained}).items()]
    print(f"{name:14} {design:16}", ", ".join(cells), flush=True)
    return means


if __name__ == "__main__":
    main()
