"""The user's answers, in a table that `learn` reads. Each is filed by its photo's content, so photos may move."""

import csv
import io
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ctx_core import tables
from ctx_core.datasets.labels import UNANSWERED, side_of
from ctx_core.errors import CtxError
from ctx_core.storage.digests import DIGEST_BYTES, digest_files
from ctx_core.storage.files import taking_turns, write_bytes, writing_to
from ctx_core.storage.store import FeatureStore

YES, NO, SKIP, WITHDRAWN = "yes", "no", "skip", ""
COLUMNS = ("path", "label", "asked", "confirmed", "digest")
DIGEST = re.compile(f"[0-9a-f]{{{2 * DIGEST_BYTES}}}")
Record = dict[str, str]  # a row, by the titles of its columns


class Answer(NamedTuple):
    """What the user said of one photo."""

    path: str
    label: str  # "yes", "no", a class, "none" or "skip"; empty once it is withdrawn
    asked: bool = True  # ctx showed the photo for its score, so it is no fair sample
    confirmed: bool = False  # the user looked again, and kept the label

    @property
    def teaches(self) -> bool:
        return self.label not in (SKIP, WITHDRAWN)


class AnswerFile:
    """It is replaced in one step. What another program wrote to it meanwhile stays, further columns too."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, os.path.dirname(os.path.abspath(path))
        self.answers: dict[bytes, Answer] = {}  # by digest, the latest last; replaced, and never changed
        self._titles = list(COLUMNS)
        self._records: dict[bytes | int, Record] = {}  # a row that names no file here goes by its line
        self._stamp: tuple[int, ...] | None = None
        self._refresh()

    def update(self, changes: Mapping[bytes, Answer]) -> None:
        """On return they are on the disk. After an error, none of them is taken."""
        with writing_to(self.path):
            os.makedirs(self.folder, exist_ok=True)
        with writing_to(self.path), taking_turns(self.folder) as folder:
            self._refresh()
            records = dict(self._records)
            for digest, answer in changes.items():
                records[digest] = records.get(digest, {}) | self._record(digest, answer)
            writer = csv.DictWriter(text := io.StringIO(), self._titles)
            writer.writeheader()
            writer.writerows(records.values())
            write_bytes(self.path, text.getvalue().encode(errors="backslashreplace"))
            with suppress(OSError):  # not every disk can flush a folder
                os.fsync(folder)
            self._records, self._stamp = records, _stamp(self.path)
            self.answers = self.answers | dict(changes)

    def _refresh(self) -> None:
        """A file that has gone is written anew by the next answer."""
        if (stamp := _stamp(self.path)) in (None, self._stamp):
            return
        header, *rows = tables.read_rows(self.path)
        titles = [key if (key := tables.name_key(cell)) in COLUMNS else cell for cell in header.cells]
        if not {"path", "label"} <= set(titles) or len(set(titles)) < len(titles):
            raise CtxError(f"{self.path} is no table of path,label. Move it, or name another as `labels`.")
        tables.check_width(self.path, header, rows)
        records: dict[bytes | int, Record] = {}
        with FeatureStore() as store:
            for row in rows:
                record = dict(zip(titles, row.cells, strict=False))
                records[self._digest(record, store) or row.line] = record
        self._titles, self._records, self._stamp = list(dict.fromkeys([*titles, *COLUMNS])), records, stamp
        self.answers = {key: self._answer(record) for key, record in records.items() if isinstance(key, bytes)}

    def _digest(self, record: Record, store: FeatureStore) -> bytes | None:
        if DIGEST.fullmatch(written := record.get("digest", "")):
            return bytes.fromhex(written)
        [digest] = digest_files([self._answer(record).path], store)
        return None if isinstance(digest, OSError) else digest

    def _answer(self, record: Record) -> Answer:
        path, label, asked, confirmed, _ = (record.get(title, "") for title in COLUMNS)
        if label.casefold() in UNANSWERED:
            label = SKIP if label.casefold() == SKIP else WITHDRAWN
        path = os.path.normpath(os.path.join(self.folder, os.path.expanduser(path)))
        return Answer(path, label, bool(side_of(asked)), bool(side_of(confirmed)))

    def _record(self, digest: bytes, answer: Answer) -> Record:
        """A path starts with . or /, so no spreadsheet takes it for a formula."""
        path, here = os.path.abspath(answer.path), os.path.join(self.folder, "")
        path = os.path.join(os.curdir, path.removeprefix(here))
        cells = path, answer.label, YES if answer.asked else NO, YES * answer.confirmed, digest.hex()
        return dict(zip(COLUMNS, cells, strict=True))


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return (status.st_ino, status.st_size, status.st_mtime_ns) if status.st_size else None
