"""The feature store: one SQLite file of vectors filed by content, which any number of processes may share."""

import functools
import itertools
import logging
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ctx_core.batching import in_batches
from ctx_core.errors import CtxError

PAGE_BYTES = 16384
SCHEMA = f"""
PRAGMA page_size = {PAGE_BYTES};
PRAGMA cache_size = 512;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp BLOB NOT NULL, digest BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS spaces (space BLOB PRIMARY KEY, name TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS features (space BLOB NOT NULL, key BLOB NOT NULL, vector BLOB NOT NULL, UNIQUE (space, key));
"""
DECODING = 1  # raise it whenever some file decodes to another picture: older features then leave the store
MADE_HERE = ".ctx-store"  # beside a store, so that one damaged beyond recognition can be set aside
KEYS_PER_QUERY = 256
LOCK_TIMEOUT_S = 120
log = logging.getLogger(__name__)


class Space(NamedTuple):
    """The features of one backbone at one precision."""

    id: bytes
    name: str

    @classmethod
    def named(cls, id: bytes, name: str) -> "Space":
        """A backbone may be named after a path, which need not be valid text."""
        return cls(id, name.encode(errors="replace").decode())


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ctxlearn"
    return Path(os.environ.get("CTX_CACHE_DIR") or default)


def store_path() -> Path:
    return cache_folder() / "features.sqlite"


class FeatureStore:
    """Every write is one transaction. Where nothing can be written, work goes on without being kept."""

    def __init__(self) -> None:
        self.path = store_path()
        self._writable = True
        with self._reporting_damage():
            try:
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                self._db = sqlite3.connect(self.path, timeout=LOCK_TIMEOUT_S)
                if not _has_only_our_tables(self._db):
                    self._db.close()
                    raise FileExistsError("another program's database is in the store's place")
                self._db.executescript(SCHEMA)
                self._drop_stale_features()
                with suppress(OSError):
                    self.path.with_name(MADE_HERE).touch(exist_ok=False)
            except (OSError, sqlite3.OperationalError) as error:
                self._stop_writing(error)
                self._db = sqlite3.connect(":memory:")
                self._db.executescript(SCHEMA)

    def __enter__(self) -> "FeatureStore":
        return self

    def __exit__(self, *exception: object) -> None:
        self._db.close()

    def digests(self, paths: Sequence[bytes]) -> dict[bytes, bytes]:
        """For each known path, its stamp when it was last read followed by its content's digest."""
        return self._select("SELECT path, CAST(stamp || digest AS BLOB) FROM {} files ON path = column1", paths)

    def add_digests(self, rows: Iterable[tuple[bytes, bytes, bytes]]) -> None:
        self._write(("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", rows))

    def vectors(self, space: Space, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The bytes of each key that is stored."""
        return self._select("SELECT key, vector FROM {} features ON key = column1 AND space = ?", keys, space.id)

    def add_vectors(self, space: Space, vectors: dict[bytes, bytes]) -> None:
        self._write(
            ("INSERT OR IGNORE INTO spaces VALUES (?, ?)", [space]),
            ("INSERT OR IGNORE INTO features VALUES (?, ?, ?)", [(space.id, *row) for row in vectors.items()]),
        )

    def contents(self) -> list[tuple[str, int]]:
        """The name of each space, and how many vectors it holds."""
        count = "SELECT COUNT(*) FROM features WHERE features.space = spaces.space"
        with self._reporting_damage():
            return self._db.execute(f"SELECT name, ({count}) FROM spaces ORDER BY name").fetchall()

    def _drop_stale_features(self) -> None:
        """The names of their spaces stay, because they say which backbones the user has chosen before."""
        if self._db.execute("PRAGMA user_version").fetchone()[0] < DECODING:
            self._db.executescript(f"BEGIN IMMEDIATE; DELETE FROM features; PRAGMA user_version = {DECODING}; COMMIT;")

    def _select(self, query: str, keys: Sequence[bytes], *others: bytes) -> dict[bytes, bytes]:
        """`{}` joins the keys, as `column1`, to a table. They are looked up in their order, as they were written."""
        found: dict[bytes, bytes] = {}
        with self._reporting_damage():
            for some in in_batches(map(bytearray, keys), KEYS_PER_QUERY):  # `bytes` would be offered to adapters first
                wanted = f"(VALUES {','.join(['(?)'] * len(some))}) CROSS JOIN"
                found.update(self._db.execute(query.format(wanted), (*some, *others)))
        return found

    def _write(self, *statements: tuple[str, Iterable[Any]]) -> None:
        if not self._writable:
            return
        with self._reporting_damage():
            try:
                with self._db:
                    for statement, rows in statements:
                        self._db.executemany(statement, rows)
            except sqlite3.OperationalError as error:
                self._stop_writing(error)

    def _stop_writing(self, error: Exception) -> None:
        self._writable = False
        log.warning("New features are not kept: %s (%s). Set CTX_CACHE_DIR to another folder.", error, self.path)

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            message = f"The feature store {self.path} cannot be read ({error}). `clear_store()` starts it anew."
            raise CtxError(message) from error


def clear_store() -> None:
    """Deletes the store, sound or damaged, and never a file that is not one by its content."""
    path = Path(os.path.realpath(store_path()))
    if not path.exists():
        return
    is_store = path.is_file() and _is_store(path)
    if is_store:
        path.unlink()
    elif is_store is None and store_path().with_name(MADE_HERE).exists():
        names = (path.with_name(f"{path.name}.damaged-{number}") for number in itertools.count(1))
        aside = path.rename(next(name for name in names if not os.path.lexists(name)))
        log.warning("The store could not be recognised, so it was kept as %s.", aside)
    else:
        raise CtxError(f"{store_path()} is not a feature store, and was kept. Move it, or set CTX_CACHE_DIR.")
    Path(f"{path}-journal").unlink(missing_ok=True)


def _is_store(path: Path) -> bool | None:
    """None for a file that is no sound database, and bears no trace of a store."""
    with (
        suppress(sqlite3.DatabaseError, UnicodeDecodeError),
        closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as db,
    ):
        return _has_only_our_tables(db) and not os.path.exists(f"{path}-wal")  # a store keeps no such log
    with path.open("rb") as file:
        page = file.read(PAGE_BYTES)
    has_our_tables = b"\0" in page and any(table.encode() in page for table in _our_tables())
    return has_our_tables or None


def _has_only_our_tables(db: sqlite3.Connection) -> bool:
    return _tables(db) <= _our_tables() and not db.execute("PRAGMA application_id").fetchone()[0]


@functools.cache
def _our_tables() -> set[str]:
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(SCHEMA)
        return _tables(db)


def _tables(db: sqlite3.Connection) -> set[str]:
    return {sql for (sql,) in db.execute("SELECT sql FROM sqlite_master WHERE name NOT GLOB 'sqlite_*'")}
