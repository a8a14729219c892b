"""Writes keywords into the XMP sidecars beside photos and videos. The originals are only read."""

import functools
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ctx_core.errors import CtxError
from ctx_core.images import Skipped, names
from ctx_core.storage.files import taking_turns, write_bytes
from ctx_core.storage.xmp import Packet

MAX_BYTES = 64 << 20  # of a sidecar
HEADER_BYTES = 1 << 19  # of an original, in which its own keywords are looked for
NOT_TEXT = re.compile("[\0-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


def check_keyword(keyword: str) -> None:
    if not keyword.strip() or NOT_TEXT.search(keyword):
        raise CtxError(f"{keyword!r} cannot be a keyword. It must be one line of text.")


def add_keywords(files: Iterable[tuple[str, Sequence[str]]]) -> tuple[int, list[Skipped]]:
    """Gives each path its keywords. Returns how many sidecars changed, and those that were left alone."""
    changed, skipped, listing = 0, [], functools.cache(_by_stem)
    for path, keywords in files:
        if not os.path.isfile(path):
            skipped.append(Skipped(path, "no keyword was written: it is not a file"))
            continue
        folder, name = os.path.split(path)
        for original, sidecar in _sidecars(name, listing(folder).get(_stem(name), [])):
            try:
                changed += _update(Path(folder, sidecar), Path(folder, original), keywords)
            except (OSError, ValueError, CtxError) as error:
                reason = getattr(error.__cause__ or error, "strerror", None) or error
                skipped.append(Skipped(os.path.join(folder, sidecar), f"no keyword was written: {reason}"))
    return changed, skipped


def _stem(name: str) -> str:
    return name.partition(".")[0].lower()


def _by_stem(folder: str) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    with suppress(OSError):
        for name in sorted(os.listdir(folder or os.curdir)):
            groups.setdefault(_stem(name), []).append(name)
    return groups


def _sidecars(name: str, beside: list[str]) -> Iterator[tuple[str, str]]:
    """Each (original, sidecar) of a file and of its RAW twin: those that exist, or else the usual one.

    darktable and digiKam call it `a.nef.xmp`. Lightroom calls it `a.xmp`, and reads it only for a RAW file.
    """
    raws = [each for each in beside if names.suffix(each) in names.RAW and names.shot(each) == names.shot(name)]
    twins = [name, *raws] if names.suffix(name) in names.DEVELOPED else [name]
    for original in twins:
        stem, is_raw = os.path.splitext(original)[0], names.suffix(original) in names.RAW
        rivals = [each for each in beside if each not in twins and os.path.splitext(each)[0] == stem]
        owns_short = is_raw or not any(_rank(each) >= _rank(original) for each in rivals)
        bases = (original, stem) if owns_short else (original,)
        existing = [each for each in beside if names.suffix(each) == ".xmp" and each[: -len(".xmp")] in bases]
        yield from ((original, each) for each in existing or [f"{stem if is_raw else original}.xmp"])


def _rank(name: str) -> int:
    """Of files that differ only in their suffix, `a.xmp` describes the one of highest rank."""
    return 2 if names.suffix(name) in names.READ | names.OTHER_PICTURES else int(names.is_video(name))


def _update(sidecar: Path, original: Path, keywords: Sequence[str]) -> bool:
    with taking_turns(sidecar.parent):
        exists = os.path.lexists(sidecar)
        packet = _read(sidecar) if exists else Packet()
        if not packet.add(keywords if exists else [*_own_keywords(original), *keywords]):
            return False
        if exists and not (sidecar.stat().st_mode & stat.S_IWUSR and os.access(sidecar, os.W_OK)):
            raise ValueError("it is read-only")
        write_bytes(sidecar, packet.content())
        return True


def _read(sidecar: Path) -> Packet:
    if not stat.S_ISREG((status := sidecar.lstat()).st_mode):
        raise ValueError("it is a link, or not a file")
    if status.st_size > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
    return Packet(sidecar.read_bytes())


def _own_keywords(original: Path) -> list[str]:
    """A new sidecar starts with these, as photo managers let its list hide the one in the file."""
    with suppress(OSError, ValueError), original.open("rb") as file:
        _, opening, rest = file.read(HEADER_BYTES).partition(b"<x:xmpmeta")
        return Packet(opening + b"".join(rest.partition(b"</x:xmpmeta>")[:2])).keywords()
    return []
