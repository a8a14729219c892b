"""Checks what a session is to start from, before any work is done."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from ctx_core.concepts.concept import Concept
from ctx_core.concepts.examples import check_count
from ctx_core.concepts.files import MAX_CLASSES
from ctx_core.datasets.labels import UNANSWERED, side_of
from ctx_core.errors import CtxError
from ctx_core.images import ImageRef, find_images
from ctx_core.labelling.answers import AnswerFile
from ctx_core.predictors import NONE
from ctx_core.tables import name_key

Paths = str | Path | Sequence[str | Path]


def absolute(paths: Paths | None) -> list[str]:
    """They must exist."""
    given = [paths] if isinstance(paths, str | Path) else paths or []
    if missing := [path for path in given if not os.path.exists(path)]:
        raise CtxError(f"{missing[0]} does not exist.")
    return [os.path.abspath(path) for path in given]


def class_names(earlier: Concept | None, given: Sequence[str], file: AnswerFile) -> list[str]:
    """Those of the earlier concept and then any new ones; or else those on file. Empty for yes or no."""
    if earlier and earlier.binary and given:
        raise CtxError("The concept is yes or no, so it takes no `classes`. Choose another name for a new one.")
    names = [*(earlier.classes if earlier and not earlier.binary else []), *given]
    if not (names or earlier):
        names = [each.label for each in file.answers.values() if each.teaches and side_of(each.label) is None]
    distinct: dict[str, str] = {}
    for name in names:
        if side_of(name) is not None or name_key(name) in UNANSWERED:
            raise CtxError(f"A table of labels would misread a class called {name!r}. Give `classes` other names.")
        distinct.setdefault(name_key(name), name.strip())
    distinct.pop(NONE, None)
    if names and not 2 <= len(distinct) < MAX_CLASSES:
        raise CtxError(f"`classes` needs between 2 and {MAX_CLASSES - 1} classes, and got {len(distinct)}.")
    return list(distinct.values())


def given_examples(paths: Mapping[str, Paths | None]) -> dict[str, list[ImageRef]]:
    """The images of each label that was given some."""
    examples = {label: list(find_images(*found)) for label, own in paths.items() if (found := absolute(own))}
    if empty := [label for label, images in examples.items() if not images]:
        raise CtxError(f"No image was found in {absolute(paths[empty[0]])[0]}. Give other examples.")
    check_count(sum(map(len, examples.values())))
    return examples
