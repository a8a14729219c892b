"""Stored things are safetensors with JSON in the header, carry a format version, and appear whole or not at all."""

import fcntl
import json
import os
import stat
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from ctx_core.errors import CtxError

FORMAT = 1
MAX_HEADER_BYTES = 100_000_000  # safetensors' own limit
FAULTS = (OSError, ValueError, OverflowError, LookupError, TypeError, AttributeError, RuntimeError)  # of a bad file


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turns the system's refusal into one message."""
    try:
        yield
    except OSError as error:
        raise CtxError(f"Cannot write {path}: {error.strerror}.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write, which then replaces `path` in one step. A crash or a full disk leaves what was there.

    A link is written through, and a file that is replaced keeps its mode and, where that is allowed, its owner.
    """
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    with writing_to(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.touch(0o600 if target.exists() else 0o666)
            yield partial
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            if target.exists():
                _inherit(partial, target.stat())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def _inherit(path: Path, old: os.stat_result) -> None:
    for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
        with suppress(OSError):
            os.chown(path, owner, group)
    with suppress(OSError):  # some disks have no modes
        path.chmod(stat.S_IMODE(old.st_mode))


@contextmanager
def taking_turns(folder: str | Path) -> Iterator[int]:
    """Locks a folder, since a file in it may be replaced, so that no process loses another's change. Yields it open."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network disks have no locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        os.close(descriptor)


def write_bytes(path: Path, content: bytes) -> None:
    """Replaces `path` with `content` in one step."""
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_tensors(path: Path, kind: str, tensors: Mapping[str, Tensor], info: Mapping[str, Any]) -> None:
    """Stores tensors and JSON-able `info` as a file of this `kind`, such as "concept"."""
    write_bytes(path, serialize(kind, tensors, info))


def serialize(kind: str, tensors: Mapping[str, Tensor], info: Mapping[str, Any]) -> bytes:
    """The bytes that `write_tensors` would store."""
    copies = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    header = {"ctx": json.dumps({"kind": kind, "format": FORMAT, **info})}
    return safetensors.torch.save(copies, header)


def kind_of(path: Path) -> str | None:
    """What `write_tensors` stored in a file, even if its end is lost. None for anyone else's file."""
    with open(path, "rb") as file, suppress(ValueError, LookupError, TypeError, RecursionError):
        if (length := int.from_bytes(file.read(8), "little")) <= MAX_HEADER_BYTES:
            return str(json.loads(json.loads(file.read(length))["__metadata__"]["ctx"])["kind"])
    return None


def read_tensors(path: Path, kind: str, newest: int = FORMAT) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The tensors and info that `write_tensors` stored. A kind with a `newest` format of its own gives it in `info`."""
    with reading(path, kind), safetensors.safe_open(path, "pt") as file:
        info = parse_info(file.metadata()["ctx"], path, kind, newest)
        return {name: file.get_tensor(name) for name in file.keys()}, info  # noqa: SIM118


def parse_info(text: str, path: Path, kind: str, newest: int = FORMAT) -> dict[str, Any]:
    """Parses a stored thing's JSON, and checks that this release can read it."""
    info = json.loads(text)
    if info["kind"] != kind:
        raise CtxError(f"{path} is a {info['kind']}, not a {kind}.")
    if info["format"] > newest:
        raise CtxError(f"{path} has format {info['format']} and this ctx reads up to {newest}. Upgrade ctx.")
    return {key: value for key, value in info.items() if key not in ("kind", "format")}


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turns whatever goes wrong while making sense of an untrusted file into one message."""
    try:
        yield
    except FileNotFoundError as error:
        raise CtxError(f"{error.filename or path} does not exist. Give the path of a {kind}.") from error
    except (*FAULTS, safetensors.SafetensorError) as e:
        reason = f"no {e}" if isinstance(e, KeyError) else " ".join(str(e).split())[:200]
        raise CtxError(f"{path} is damaged or is not a {kind} ({reason}). Make or copy it again.") from e
