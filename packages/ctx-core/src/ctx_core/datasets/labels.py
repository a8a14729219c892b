"""A table of `path,label`, as people and other programs save one. Its paths may be another machine's."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ctx_core import tables
from ctx_core.datasets.base import Classes, Dataset
from ctx_core.errors import CtxError
from ctx_core.images import ImageRef, Skipped, find_images
from ctx_core.storage.digests import file_fingerprint
from ctx_core.tables import Row, name_key

YES = ("yes", "y", "true", "1", "1.0", "+1", "positive", "pos")
NO = ("no", "n", "false", "0", "0.0", "-1", "negative", "neg")
UNANSWERED = ("", "?", "skip", "n/a", "nan")
# Titles as `name_key` spells them, the likeliest first.
PATH = ("path", "file", "filename", "file name", "filepath", "file path", "image", "image path", "image id", "id")
LABEL = ("label", "labels", "class", "category", "target", "answer")
ASKED, DIGEST = "asked", "digest"


class Labels(NamedTuple):
    """The labelled images of a table."""

    dataset: Dataset
    asked: dict[str, bool]  # by path, if it has that column: whether ctx chose the image, as in feedback


def side_of(label: str) -> bool | None:
    """Whether a label says yes or no; None for any other."""
    return True if label.casefold() in YES else False if label.casefold() in NO else None


def read_labels(path: Path, folders: Sequence[str] = ()) -> Labels:
    """Images are looked for beside the table and in `folders`. A later row for an image replaces an earlier one."""
    files, rows = _Files([*folders, str(path.parent)]), tables.read_rows(path)
    header, rows = tables.split_header(rows, lambda row: any(map(files.find, row.cells)), (*PATH, *LABEL, ASKED))
    if header:
        tables.check_width(path, header, rows)
    titles = [name_key(cell) for cell in header.cells] if header else []
    at_path, at_label = _columns(path, titles, rows, files.find)

    answers, skipped = dict[str, Row](), list[Skipped]()
    for row in rows:
        digest = row.cell(titles.index(DIGEST)) if DIGEST in titles else ""
        if len(found := files.find(name := row.cell(at_path), digest)) > 1:
            raise CtxError(
                f"{path}, line {row.line}: {name} could be {found[0]} or {found[1]}. Put its folder in front, or name "
                "the right one as `library`."
            )
        if found:
            answers[found[0]] = row
        elif name and row.cells != (header and header.cells):
            skipped.append(Skipped(name, f"not found; line {row.line} of {path.name}"))
    answers = {file: row for file, row in answers.items() if row.cell(at_label).casefold() not in UNANSWERED}
    if not answers:
        raise CtxError(f"{path} labels no image that is here. Fill in its labels, or put it beside the images.")
    layout = _classes(path, list(answers.values()), at_label)
    asked = {file: bool(side_of(row.cell(titles.index(ASKED)))) for file, row in answers.items() if ASKED in titles}
    return Labels(Dataset(list(map(ImageRef, answers)), layout, skipped), asked)


def _columns(path: Path, titles: list[str], rows: list[Row], find: Callable[[str], list[str]]) -> tuple[int, int]:
    """Paths and labels are in the columns with such titles; or else in the one with most files, and the only other."""

    def rank(column: int, known: Collection[str]) -> int:
        return next((-i for i, title in enumerate(known) if titles[column : column + 1] == [title]), -len(known))

    head = rows[: tables.SNIFFED_LINES]
    columns = range(max(len(titles), *(len(row.cells) for row in head), 0))
    found = {column: sum(bool(find(cell)) for cell in {row.cell(column) for row in head}) for column in columns}
    if not any(found.values()):
        raise CtxError(f"{path} names no image that is here. Put it beside them, or name their folder as `library`.")
    promised = {n: found[n] > 0 and rank(n, PATH[:-1]) > 1 - len(PATH) for n in columns}  # not by `id`
    at_path = max(columns, key=lambda column: (promised[column], found[column], rank(column, PATH)))
    others = [column for column in columns if column != at_path and titles[column : column + 1] != [ASKED]]
    titled = [column for column in others if rank(column, LABEL) > -len(LABEL)]
    filled = [column for column in others if any(row.cell(column) for row in head)]
    if not titled and len(filled) != 1:
        raise CtxError(f"{path} has no one column of labels. Give it the header path,label.")
    return at_path, max(titled or filled, key=lambda column: rank(column, LABEL))


def _classes(path: Path, rows: list[Row], column: int) -> Classes:
    """All spellings of a name are one class. Yes and no do not mix with other names, so a slip is no class."""
    cells = [row.cell(column) for row in rows]
    sides = [side_of(cell) for cell in cells]
    if None not in sides:
        return Classes(["no", "yes"], [int(bool(side)) for side in sides])
    odd = rows[sides.index(None)]
    if any(side and len(cell) > 1 and cell.isalpha() for side, cell in zip(sides, cells, strict=True)):
        raise CtxError(f"{path}, line {odd.line}: {odd.cell(column)!r} is neither yes nor no. Correct or empty it.")
    keys = [cell if re.fullmatch(r"[-+\d.]+", cell) else name_key(cell) for cell in cells]
    spellings = dict(zip(keys[::-1], cells[::-1], strict=True))  # the first of each
    index = {key: label for label, key in enumerate(sorted(spellings))}
    return Classes([spellings[key] for key in index], [index[key] for key in keys])


class _Files:
    """Finds what a cell names: as it stands, or else by the longest end of its path that some image has."""

    def __init__(self, folders: Sequence[str]) -> None:
        self.folders = list(dict.fromkeys(folders))

    def find(self, cell: str, digest: str = "") -> list[str]:
        """Several, if they fit equally. A file that is found only by its name must have the `digest`, if any."""
        for name in dict.fromkeys([cell, cell.replace("\\", "/")]) if cell else ():
            for folder in (*self.folders, ""):
                if os.path.isfile(file := os.path.normpath(os.path.join(folder, os.path.expanduser(name)))):
                    return [file]
        if not (parts := _parts(cell)):
            return []
        candidates = next((found for names in self._by_name if (found := names.get(parts[0]))), [])
        if re.fullmatch("[0-9a-f]{32}", digest):
            return [file for file in candidates if file_fingerprint(Path(file)) == digest][:1]
        above = {file: _parts(os.path.abspath(file))[1:] for file in candidates}
        shared = {file: len(os.path.commonprefix([parts[1:], own])) for file, own in above.items()}  # noqa: RUF071
        most = max(shared.values(), default=0)
        return [file for file in candidates if shared[file] == most]

    @cached_property
    def _by_name(self) -> list[dict[str, list[str]]]:
        """For each folder, its images by their names, with and without the suffix."""
        indices: list[dict[str, list[str]]] = [defaultdict(list) for _ in self.folders]
        for folder, index in zip(self.folders, indices, strict=True):
            for image in find_images(folder, skipped=[]):
                name = _parts(os.path.basename(image.path))[0]
                for key in (name, os.path.splitext(name)[0]):
                    index[key].append(os.path.normpath(image.path))
        return indices


def _parts(path: str) -> list[str]:
    """From the name up, in one spelling."""
    return re.findall(r"[^\\/]+", unicodedata.normalize("NFC", path).casefold())[::-1]
