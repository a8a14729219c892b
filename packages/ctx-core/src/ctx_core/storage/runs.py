"""A run is a folder. Only rank 0 writes to it, and nothing is written before there is something to keep."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

import filelock
from torch import Tensor

from ctx_core import distributed
from ctx_core.errors import CtxError
from ctx_core.storage.digests import pack_digests, unpack_digests
from ctx_core.storage.files import FORMAT, parse_info, read_tensors, reading, write_bytes, write_tensors

RECIPE, MODEL, CHECKPOINT = "run.json", "model.safetensors", "checkpoint.safetensors"
USED, RESULTS, LOGS, LOCK = "used.safetensors", "results.json", "logs", ".lock"
Stored = tuple[dict[str, Tensor], dict[str, Any]]


class RunFolder:
    """`recipe` holds `trainer` and, for a run trained here, `preset`, `settings`, `data`, `options` and `backbone`."""

    def __init__(self, path: Path, recipe: dict[str, Any], *, resuming: bool = False) -> None:
        self.path, self.recipe, self.resuming = path, recipe, resuming
        self._lock: filelock.BaseFileLock | None = None
        self._used: set[bytes] | None = None  # as the trainer named them
        self._used_written = False

    @classmethod
    def new(cls, path: Path, recipe: dict[str, Any]) -> Self:
        if distributed.from_first_rank(_occupied(path)):
            hint = ", or continue it with `resume`" if is_run(path) and not (path / RESULTS).exists() else ""
            raise CtxError(f"{path} already exists and is never overwritten. Choose another `out`{hint}.")
        return cls(path, recipe)

    @classmethod
    def open(cls, path: str | Path) -> Self:
        if not is_run(path):
            raise CtxError(f"{path} is not a run: it has no {RECIPE}.")
        with reading(file := Path(path, RECIPE), "run"):
            recipe = parse_info(file.read_text(), file, "run")
            return cls(Path(path), recipe | {"trainer": str(recipe["trainer"])}, resuming=True)

    def record_used(self, digests: Iterable[bytes]) -> None:
        """Names the images that training and validation see, so that evaluation can leave them out."""
        self._used, self._used_written = set(digests) | self._inherited(), False
        if self.resuming and (self.path / USED).exists():
            stored, assumed = self._read_used()
            if not assumed and stored | self._inherited() != self._used:
                raise CtxError(f"The data has changed since {self.path} was started. Restore it, or start a new run.")

    def used(self) -> set[bytes]:
        """What the trainer named, or else all of its data outside the test splits; and what its backbone used."""
        return (self._read_used()[0] if (self.path / USED).exists() else self._given()) | self._inherited()

    def _given(self) -> set[bytes]:
        return set()

    def _inherited(self) -> set[bytes]:
        parent = self.recipe.get("backbone")
        if not (isinstance(parent, str) and is_run(parent) and Path(parent, USED).exists()):
            return set()
        return RunFolder.open(parent)._read_used()[0]

    def _read_used(self) -> tuple[set[bytes], bool]:
        with reading(self.path / USED, "list of images"):
            tensors, info = read_tensors(self.path / USED, "list of images")
            return set(unpack_digests(tensors["digests"])), info.get("assumed", False)

    def _write_used(self) -> None:
        used, assumed = self._used, False
        if used is None:  # Images that were removed before resuming have still been used.
            earlier, assumed = self._read_used() if (self.path / USED).exists() else (set(), True)
            used = earlier | self._given() if assumed else earlier
        if used or not assumed:
            tensors = {"digests": pack_digests(sorted(used))}
            write_tensors(self.path / USED, "list of images", tensors, {"assumed": assumed})
        self._used_written = True

    def save_model(self, tensors: Mapping[str, Tensor], info: Mapping[str, Any]) -> None:
        """Stores the weights, and whatever else `load` needs as JSON-able `info`."""
        if self.claim():
            write_tensors(self.path / MODEL, "model", tensors, info)

    def read_model(self) -> Stored:
        """What `save_model` stored."""
        if not (self.path / MODEL).exists():
            raise CtxError(f"{self.path} has not finished training. Continue it with `resume`.")
        return read_tensors(self.path / MODEL, "model")

    def save_checkpoint(self, tensors: Mapping[str, Tensor], info: Mapping[str, Any]) -> None:
        if self.claim():
            write_tensors(self.path / CHECKPOINT, "checkpoint", tensors, info)

    def read_checkpoint(self) -> Stored | None:
        present = self.resuming and distributed.rank() == 0 and (self.path / CHECKPOINT).exists()
        return distributed.from_first_rank(read_tensors(self.path / CHECKPOINT, "checkpoint") if present else None)

    def finish(self, summary: Mapping[str, Any]) -> None:
        if self.claim():
            write_bytes(self.path / RESULTS, json.dumps(summary, indent=1).encode())
            for leftover in (self.path / CHECKPOINT, *self.path.glob(".*.partial")):
                leftover.unlink(missing_ok=True)

    def claim(self) -> bool:
        """Creates and locks the folder, on first use. False on the ranks that do not write."""
        if distributed.rank() == 0 and self._lock is None:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                self._lock = filelock.FileLock(self.path / LOCK, blocking=False).acquire().lock
            except filelock.Timeout as error:
                raise CtxError(f"Another process is training {self.path}. Wait, or choose another `out`.") from error
            except OSError as error:
                raise CtxError(f"Cannot write {self.path}: {error.strerror}. Choose another `out`.") from error
            if not self.resuming:
                if _occupied(self.path):
                    raise CtxError(f"Another process has written to {self.path} meanwhile. Choose another `out`.")
                stored = {"kind": "run", "format": FORMAT, **self.recipe}
                write_bytes(self.path / RECIPE, json.dumps(stored, indent=1).encode())
        if distributed.rank() == 0 and not self._used_written:
            self._write_used()
        return distributed.rank() == 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._lock:
            self._lock.release()


def is_run(path: str | Path) -> bool:
    return Path(path, RECIPE).is_file()


def _occupied(path: Path) -> bool:
    if not path.is_dir():
        return path.exists()
    return any(entry.name != LOCK and entry.suffix != ".partial" for entry in path.iterdir())
