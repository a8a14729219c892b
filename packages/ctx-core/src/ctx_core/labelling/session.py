"""One sitting with one concept and one library."""

import functools
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple, Self

import torch
from PIL import Image
from torch import Tensor

from ctx_core.backbones import DEFAULT_BACKBONE, Backbone
from ctx_core.concepts.batches import Batch
from ctx_core.concepts.concept import Concept, load_concept
from ctx_core.concepts.files import CONCEPT_FILE
from ctx_core.concepts.library import Library
from ctx_core.concepts.ranking import Ranking
from ctx_core.concepts.verdict import Verdict
from ctx_core.errors import CtxError
from ctx_core.features.cache import CachedBackbone
from ctx_core.images import Skipped, UnreadableImage, find_images
from ctx_core.labelling.answers import NO, SKIP, WITHDRAWN, YES, Answer, AnswerFile
from ctx_core.labelling.brief import Paths, absolute, class_names, given_examples
from ctx_core.labelling.learner import Learner, Result
from ctx_core.labelling.lessons import Lessons
from ctx_core.labelling.loading import Loader, Progress
from ctx_core.labelling.outlook import Advice, Outlook
from ctx_core.labelling.photos import Photo, Photos
from ctx_core.labelling.shelf import Shelf, centre_of
from ctx_core.runtime import Runtime
from ctx_core.storage.digests import load_keyed
from ctx_core.storage.outputs import check_apart, check_folder

QUESTIONS = 8


class Standing(NamedTuple):
    """Where the concept stands. From `verdict` on, it is as of the last fit."""

    counts: dict[str, int]  # of the answers, by label
    stale: bool  # there are answers that the fit has not seen
    savable: bool  # there is enough for a concept file
    verdict: Verdict | None = None  # None until there is something to look for
    threshold: float | None = None
    moved: bool = False  # the user chose the threshold
    names: Sequence[str] = ()  # what the concept seems to be
    suspects: Sequence[Photo] = ()  # answers that look mistaken, the worst first
    advice: Advice = "early"  # whether more answers would help


class Session(AbstractContextManager["Session"]):
    """Refines the `concept` file, which need not exist, by answers about the `images`. Any thread may call it.

    The library is read in the background, and can be used meanwhile. Answers go to the table `labels`, by default
    beside the concept. `classes` maps two or more names to examples, or to none. Closing it saves the concept.
    """

    def __init__(
        self,
        concept: str | Path,
        *images: str | Path,
        text: str | None = None,
        pos: Paths | None = None,
        neg: Paths | None = None,
        classes: Mapping[str, Paths | None] | None = None,
        labels: str | Path | None = None,
        backbone: str | Path | Backbone | None = None,
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        self.path, self.folders, classes = Path(concept), absolute(images), classes or {}
        self.labels_path = Path(labels) if labels else self.path.with_name(f"{self.path.stem}.labels.csv")
        earlier = load_concept(self.path) if self.path.exists() else None
        CONCEPT_FILE.check(self.path, force=False)
        check_apart({"The concept": self.path, "`labels`": self.labels_path}, self.folders)
        check_folder(self.labels_path.parent, self.labels_path)
        file, runtime = AnswerFile(self.labels_path), Runtime.choose(device, precision)
        self._learner = Learner(earlier, class_names(earlier, list(classes), file), backbone, runtime)
        self.labels, self.reads_text = self._learner.labels, self._learner.encoder.has_text
        self.text = self._checked(text or (earlier.text if earlier else None))
        self._lessons = Lessons(file, self.labels, self._learner.inherited())
        if pos and YES not in self.labels:
            raise CtxError("Give either `pos` and `neg`, or `classes`, not both.")
        if not any(find_images(*self.folders, skipped=[])):
            raise CtxError(f"No image was found in {', '.join(self.folders[:3]) or '`images`'}. Give other paths.")
        self._given = given_examples({YES: pos, NO: neg, **classes})
        self._saved = (earlier.text, self._lessons.inherited) if earlier else None
        self._loader = Loader(self.folders, CachedBackbone(self._learner.encoder, runtime))

        self.version = 0  # it rises with every change
        self._shelf: Shelf | None = None
        self._result: Result | None = None
        self._fitted_on: object = None
        self._names: Sequence[str] = ()
        self._threshold: float | None = None
        self._outlook, self._batch = Outlook(), list[bytes]()
        self._history: list[tuple[dict[bytes, Answer], list[bytes]]] = []  # what to restore: answers, and the batch
        self._search = functools.lru_cache(4)(self._searched)
        self._lock, self._closing = threading.RLock(), threading.Event()
        self._reader = threading.Thread(target=self._read, name="library", daemon=True)
        self._reader.start()

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def progress(self) -> Progress:
        return self._loader.progress

    @property
    def skipped(self) -> list[Skipped]:
        return list(self._loader.skipped)

    @property
    def can_undo(self) -> bool:
        return bool(self._history)

    @property
    def is_saved(self) -> bool:
        """Whether the concept's file has the words and every answer."""
        return self._saved == (self.text, self._lessons.taught)

    def wait(self) -> Self:
        """Until the whole library is read."""
        self._reader.join()
        if self.progress.error:
            raise CtxError(self.progress.error)
        return self

    def close(self) -> None:
        self._closing.set()
        self._reader.join()
        if self._savable and not self.is_saved:
            self.save()

    # Asking and answering.

    def questions(self, renew: bool = True) -> Photos:
        """The batch to answer. With `renew`, one that is fully answered gives way to a refit and the next batch."""
        with self._lock:
            answers = self._lessons.labels_given
            if renew and self._shelf and all(answers.get(digest) for digest in self._batch):
                self.refit()
                worth = self._result.worth() if self._result else None
                self._batch = self._shelf.questions(worth, self._lessons.answered(self._shelf.centre), QUESTIONS)
                self.version += 1
            return self._photos(self._batch)

    def answer(self, labels: Mapping[str, str], confirmed: bool = False) -> None:
        """Each photo's `id` with one of `labels`, "skip", or "" to withdraw its answer. On return they are on disk.

        A `confirmed` answer is no longer listed as suspect.
        """
        with self._lock:
            before, changes = dict[bytes, Answer](), dict[bytes, Answer]()
            for photo, label in labels.items():
                shelf, digest = self._find(photo)
                path = shelf.files(digest)[0].path
                before[digest] = self._lessons.answers.get(digest, Answer(path, WITHDRAWN))._replace(path=path)
                changes[digest] = before[digest]._replace(label=self._lessons.spelt(label), confirmed=confirmed)
                self._lessons.keep([digest], shelf.features([digest]))
            if changes:
                self._lessons.record(changes)
                self._history.append((before, self._batch))
                self.version += 1

    def undo(self) -> list[str]:
        """Takes back the last `answer`, returns to the batch of that time, and gives the ids of its photos."""
        with self._lock:
            if not self._history:
                return []
            before, batch = self._history[-1]
            self._lessons.record(before)
            self._history.pop()
            self._batch = batch
            self.version += 1
            return [digest.hex() for digest in before]

    def describe(self, text: str | None) -> None:
        """Changes the concept's words. They are saved at once, since the table has no place for them."""
        self._learner.read(text := self._checked(text))
        with self._lock:
            if self._shelf and not self._learner.lacking(text, self._lessons.taught.values()):
                self._save(self._concept(text, self._shelf.centre))
            self.text, self._batch = text, []
            self.questions()

    # Seeing.

    def refit(self) -> None:
        """Ranks the library anew, if anything has changed."""
        with self._lock:
            if self._shelf and self._fitted_on != (state := self._state()):
                concept = self._concept(self.text, self._shelf.centre)
                self._result = self._learner.result(concept, self._shelf.library, self._threshold)
                self._fitted_on, self._names = state, self._learner.names(concept)
                if self._result:
                    self._outlook.add(len(concept.digests), self._result.probabilities)
                self.version += 1

    def standing(self) -> Standing:
        with self._lock:
            given = Counter(self._lessons.labels_given.values())
            counts = {label: given[label] for label in (*self.labels, SKIP)}
            standing = Standing(counts, self._fitted_on != self._state(), self._savable)
            if not (result := self._result):
                return standing
            doubted = [key for key, label in result.suspects.items() if self._lessons.stands_unconfirmed(key, label)]
            return standing._replace(
                verdict=result.verdict,
                threshold=result.threshold,
                moved=self._threshold is not None,
                names=self._names,
                suspects=self._photos(doubted)[:],
                advice=self._outlook.advice,
            )

    def ranked(self, label: str | None = None) -> Photos:
        """The library by the last fit, the matches first; or only the photos that it gives this `label`."""
        with self._lock:
            rows = self._result.order(label and self._lessons.spelt(label)) if self._result else torch.empty(0)
            return self._listed(rows)

    def answered(self, label: str | None = None) -> Photos:
        """The library's photos that have an answer, or this one; the latest first."""
        with self._lock:
            given = reversed(self._lessons.labels_given.items())
            return self._photos([digest for digest, own in given if own and label in (None, own)])

    def search(self, text: str | None = None, like: str | None = None) -> Photos:
        """The library by some words, or by its likeness to the photo with this id, whatever the concept is."""
        if not ((text := (text or "").strip()) or like):
            raise CtxError("Say what to search for, with `text` or `like`.")
        rows = self._search(self._shelf, text or None, like and self._find(like)[1]) if self._shelf else torch.empty(0)
        with self._lock:
            return self._listed(rows)

    def cut(self, matches: int | None) -> None:
        """Moves the threshold so that this many photos match; or with None, back to the estimate."""
        with self._lock:
            self.refit()
            self._threshold = None if matches is None or not self._result else self._result.threshold_for(matches)
            self.refit()

    def picture(self, photo: str, size: int) -> Image.Image:
        """No longer than `size` a side. Raises `UnreadableImage` if its file has gone, or holds something else now."""
        shelf, digest = self._find(photo)
        for image in shelf.files(digest):
            with suppress(OSError, UnreadableImage):
                (picture := load_keyed(digest, image, size)).thumbnail((size, size))
                return picture
        raise UnreadableImage("moved, changed or deleted")

    # Finishing.

    def save(self) -> Concept:
        with self._lock:
            if not self._shelf:
                raise CtxError("There is no concept to save until some of the library is read.")
            if lacking := self._learner.lacking(self.text, self._lessons.taught.values()):
                step = "Give words, or answer yes to a photo" if YES in lacking else f"Find a photo of {lacking[0]}"
                raise CtxError(f"There is no concept to save yet. {step}.")
            return self._save(self._concept(self.text, self._shelf.centre))

    def ranking(self) -> Ranking:
        """What `ranked` shows after a refit, as `predict` gives it."""
        with self._lock:
            self.refit()
            if not self._result:
                raise CtxError("Nothing is ranked yet. Give words, or answer yes to a photo.")
            return self._result.ranking(self.folders)

    @property
    def _library(self) -> Library | None:
        return self._shelf.library if self._shelf else None

    @property
    def _savable(self) -> bool:
        return bool(self._shelf) and not self._learner.lacking(self.text, self._lessons.taught.values())

    def _save(self, concept: Concept) -> Concept:
        (concept := self._learner.finished(concept)).save(self.path)
        self._saved = concept.text, self._lessons.taught
        self.version += 1
        return concept

    def _state(self) -> object:
        return self._shelf and (len(self._shelf), self.text, self._threshold, self._lessons.taught)

    def _concept(self, text: str | None, centre: Tensor) -> Concept:
        return self._learner.concept(text, self._lessons.examples(centre))

    def _checked(self, text: str | None) -> str | None:
        text = (text or "").replace("\0", " ").strip() or None
        if text and YES not in self.labels:
            raise CtxError("`text` describes a yes-or-no concept. Several classes go by their names.")
        if text and not self.reads_text:
            raise CtxError(f"`text` needs a backbone that reads text, such as {DEFAULT_BACKBONE}.")
        return text

    def _find(self, photo: str) -> tuple[Shelf, bytes]:
        with suppress(ValueError):
            if (shelf := self._shelf) and (digest := bytes.fromhex(photo)) in shelf.rows:
                return shelf, digest
        raise CtxError("That photo is not in the library.")

    def _photos(self, digests: Sequence[bytes]) -> Photos:
        return self._listed(torch.tensor(self._shelf.first_rows(digests) if self._shelf else []))

    def _listed(self, rows: Tensor) -> Photos:
        return Photos(rows.long(), self._library, self._result, self._lessons.labels_given)

    def _searched(self, shelf: Shelf, text: str | None, like: bytes | None) -> Tensor:
        probe = self._learner.probe(text, shelf.library, shelf.first_rows([like] if like else []))
        return Result(probe, shelf.library).order()

    # In the background.

    def _read(self) -> None:
        error: str | None = "The library could not be read."
        try:
            self._learner.read(self.text)
            self._lessons.gather(self._given, self._loader)
            for batches in self._loader.instalments(self._closing):
                self._shelve(batches)
            error = None
        except (CtxError, OSError) as reason:
            error = str(reason)
        finally:
            self._loader.progress = self.progress._replace(seconds_left=None, finished=True, error=error)
            self.version += 1

    def _shelve(self, batches: Sequence[Batch]) -> None:
        """Answers go on meanwhile: only the last step holds the lock."""
        with self._lock:
            concept = self._concept(self.text, centre_of(batches[0].features[0]))
        shelf = Shelf(self._learner.library(concept, self._library, batches))
        with self._lock:
            here = [digest for digest in self._lessons.unseen if digest in shelf.rows]
            self._lessons.keep(here, shelf.features(here))
            self._lessons.follow({key: shelf.files(key)[0].path for key in self._lessons.answers if key in shelf.rows})
            self._shelf = shelf
            self._search.cache_clear()
            self.refit()
            self.questions(renew=not self._batch)
