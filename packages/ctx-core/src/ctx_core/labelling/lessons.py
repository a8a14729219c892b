"""All that the user has taught: the answers on file, over the examples of the concept that they started from."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress

import torch
from torch import Tensor

from ctx_core.concepts.examples import MAX_EXAMPLES, Examples
from ctx_core.datasets.labels import side_of
from ctx_core.errors import CtxError, unknown_name
from ctx_core.images import ImageRef
from ctx_core.labelling.answers import NO, SKIP, WITHDRAWN, YES, Answer, AnswerFile
from ctx_core.labelling.loading import Loader
from ctx_core.labelling.questions import centred, copy_groups
from ctx_core.predictors import NONE
from ctx_core.regions import Features
from ctx_core.tables import Names


class Lessons:
    def __init__(self, file: AnswerFile, labels: Sequence[str], inherited: Examples | None) -> None:
        self.file, self.labels, self._names = file, labels, Names(labels)
        self._features: dict[bytes, Features] = {}  # of one image each
        self._inherited: dict[bytes, Answer] = {}
        if inherited:
            self.keep(inherited.digests, inherited.features)
            each = zip(inherited.digests, inherited.labels.tolist(), inherited.asked.tolist(), strict=True)
            self._inherited = {digest: Answer("", labels[label], asked) for digest, label, asked in each}
        self.inherited = {digest: answer.label for digest, answer in self._inherited.items()}
        self._read: tuple[object, dict[bytes, Answer]] = None, {}
        for answer in file.answers.values():
            try:
                self.spelt(answer.label)
            except CtxError as error:
                raise CtxError(f"{file.path} has answers for another concept. {error}") from error

    @property
    def answers(self) -> dict[bytes, Answer]:
        """By digest, the latest last. A label that another program wrote, and that fits nothing, is no answer."""
        if self._read[0] is not (on_file := self.file.answers):
            answers = {digest: each for digest, each in self._inherited.items() if digest not in on_file}
            for digest, answer in on_file.items():
                with suppress(CtxError):
                    is_spelt = answer.label in self.labels
                    answers[digest] = answer if is_spelt else answer._replace(label=self.spelt(answer.label))
            self._read = on_file, answers
        return self._read[1]

    @property
    def labels_given(self) -> dict[bytes, str]:
        return {digest: answer.label for digest, answer in self.answers.items()}

    @property
    def taught(self) -> dict[bytes, str]:
        """The labels of the examples."""
        return {key: each.label for key, each in self.answers.items() if each.teaches and key in self._features}

    @property
    def unseen(self) -> list[bytes]:
        """The answered photos whose features are not at hand."""
        return [digest for digest, each in self.answers.items() if each.label and digest not in self._features]

    def spelt(self, label: str) -> str:
        """The label that this stands for."""
        if label in (SKIP, WITHDRAWN):
            return label
        if (index := self._names.find(label)) is not None:
            return self.labels[index]
        if (side := side_of(label)) is False or (side and YES in self.labels):
            return YES if side else NONE if NONE in self.labels else NO
        raise unknown_name("answer", label, self.labels)

    def stands_unconfirmed(self, digest: bytes, label: str) -> bool:
        answer = self.answers.get(digest)
        return bool(answer and answer.label == label and not answer.confirmed)

    def keep(self, digests: Sequence[bytes], features: Features) -> None:
        self._features |= {digest: features.take([row]) for row, digest in enumerate(digests)}

    def record(self, changes: Mapping[bytes, Answer]) -> None:
        if not changes:
            return
        if sum(answer.teaches for answer in (self.answers | dict(changes)).values()) > MAX_EXAMPLES:
            raise CtxError(f"A concept holds at most {MAX_EXAMPLES:,} answers. Withdraw some, or save it as it is.")
        self.file.update(changes)

    def gather(self, given: Mapping[str, Sequence[ImageRef]], loader: Loader) -> None:
        """Records the `given` examples that have no answer yet, and gets the features of all earlier answers."""
        for label, images in given.items():
            if not (batch := loader.encode(images)).images:
                raise CtxError("No example could be read, such as {} ({}).".format(*loader.skipped[-1]))
            each = zip(batch.digests, batch.images, strict=True)
            new = {digest: Answer(image.path, self.spelt(label), asked=False) for digest, image in each}
            self.record({digest: answer for digest, answer in new.items() if digest not in self.answers})
        self.keep(*loader.encoder.recall(self.unseen))
        if paths := [path for digest in self.unseen if os.path.isfile(path := self.answers[digest].path)]:
            batch = loader.encode(list(map(ImageRef, paths)))
            self.keep(batch.digests, batch.features[0])

    def follow(self, paths: Mapping[bytes, str]) -> None:
        """Writes down where photos are now, so that other programs find them too."""
        lost = {key: each for key, each in self.file.answers.items() if key in paths and not os.path.exists(each.path)}
        if moved := {key: each._replace(path=paths[key]) for key, each in lost.items() if each.path != paths[key]}:
            with suppress(CtxError):  # the answers themselves are safe
                self.file.update(moved)

    def examples(self, centre: Tensor) -> Examples:
        """`centre` [D] is the library's mean, about which near copies are told."""
        if not (taught := self.taught):
            return Examples.none(len(centre))
        indices, digests = zip(*sorted((self.labels.index(label), key) for key, label in taught.items()), strict=True)
        features, labels = Features.join([self._features[digest] for digest in digests]), torch.tensor(indices)
        groups = copy_groups(centred(features.vectors, centre), labels)
        asked = torch.tensor([self.answers[digest].asked for digest in digests])
        return Examples(features, labels, list(digests), asked, groups)

    def answered(self, centre: Tensor) -> Tensor:
        """[S, D]: the direction of each photo that was answered or skipped."""
        seen = [key for key, each in self.answers.items() if each.label and key in self._features]
        return centred(torch.cat([torch.empty(0, len(centre)), *(self._features[key].vectors for key in seen)]), centre)
