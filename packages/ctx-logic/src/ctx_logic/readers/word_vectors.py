"""Streams a text file of word vectors (GloVe, word2vec, fastText), keeping only the words that names need."""

import gzip
import logging
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ctx_core import CtxError, progress
from ctx_core.tables import name_words

MAX_LINE_BYTES = 1 << 20
JOINERS = ("_", "-", " ", "+", "")
log = logging.getLogger(__name__)


def name_vectors(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Tensor:
    """Vectors [len(required) + len(optional), D]: that of the whole name, or else the mean of its words' unit vectors.

    An optional name with no known word gets zeros. Every word without a vector is named.
    """
    names = [name_words(name.replace("::", " ")) for name in (*required, *optional)]
    phrases = [[joiner.join(words) for joiner in JOINERS] for words in names]
    found, width = read_vectors(path, [token for tokens in (*names, *phrases) for token in tokens])
    vectors, unknown = torch.zeros(len(names), width), []
    for row, words, spellings in zip(vectors, names, phrases, strict=True):
        # Words run together come last: `sweetpepper` is rarer, and so noisier, than `sweet` and `pepper`.
        whole = [token for token in spellings[: -1 if all(w in found for w in words) else None] if token in found]
        if tokens := whole[:1] or [word for word in words if word in found]:
            row += torch.nn.functional.normalize(torch.stack([found[token] for token in tokens]), dim=1).mean(0)
        unknown += [] if whole else [word for word in words if word not in found]
    if missing := [repr(name) for name, row in zip(required, vectors, strict=False) if not row.any()]:
        raise CtxError(
            f"{path} has no vector for {', '.join(missing)}. Rename those classes, add their vectors, "
            "or leave out `vectors` to use a text encoder."
        )
    if unknown:
        words_list = ", ".join(map(repr, dict.fromkeys(unknown)))
        log.warning("%s has no vector for %s. Names use their other words, or a learned vector.", path, words_list)
    return vectors


def read_vectors(path: Path, tokens: Iterable[str]) -> tuple[dict[str, Tensor], int]:
    """The vectors of those tokens that the file has, and their width. Lower case wins, then the first other case."""
    spellings: dict[bytes, list[str]] = {}
    for wanted in tokens:
        spellings.setdefault(wanted.lower().encode(errors="replace"), []).append(wanted)
    first_words = {key.partition(b" ")[0] for key in spellings}
    found: dict[bytes, Tensor] = {}
    settled: set[bytes] = set()
    width = 0
    try:
        with (
            gzip.open(path) if path.suffix.lower() == ".gz" else open(path, "rb", buffering=1 << 20) as file,
            progress.track(f"Reading {path.name}", None),
        ):
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES), b""), 1):
                if len(line) == MAX_LINE_BYTES:
                    raise CtxError(f"{path}, line {number} is over 1 MB. Give word vectors as text, a word a line.")
                if not width:
                    line = line.removeprefix(b"\xef\xbb\xbf")
                    width = _width(line, path, number)
                head = line[:256].split(None, 1)
                if width and head and _lower(head[0]) in first_words:
                    fields = line.split()
                    token = b" ".join(fields[: max(1, len(fields) - width)])
                    key = _lower(token)
                    if len(fields) > width + 1 and all(map(_is_number, fields[1:])) and b"." in fields[1]:
                        key = _lower(fields[0])  # too many numbers, rather than a token such as `route 66`
                    if key in spellings and key not in settled and (key == token or key not in found):
                        found[key] = _vector(fields[key.count(b" ") + 1 :], width, f"{path}, line {number}")
                        settled |= {key} if key == token else set()
    except (OSError, EOFError, zlib.error) as error:
        raise CtxError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    if not width:
        raise CtxError(f"{path} holds no word vectors. Each line is a word, then its numbers.")
    return {token: vector for key, vector in found.items() for token in spellings[key]}, width


def _lower(token: bytes) -> bytes:
    return token.lower() if token.isascii() else token.decode(errors="replace").lower().encode()


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _width(line: bytes, path: Path, number: int) -> int:
    """How many numbers end the line; 0 for an empty one, or for word2vec's `count width` line."""
    fields = line.split()
    if not fields or (len(fields) == 2 and all(field.isdigit() for field in fields)):
        return 0
    width = next((n for n, field in enumerate(reversed(fields[1:])) if not _is_number(field)), len(fields) - 1)
    if not width:
        raise CtxError(f"{path}, line {number} is not a word, then numbers. Give word vectors as text, not binary.")
    return width


def _vector(fields: list[bytes], width: int, place: str) -> Tensor:
    if len(fields) != width or not all(map(_is_number, fields)):
        raise CtxError(f"{place} does not end in {width} numbers, as the first vector does. Is the file damaged?")
    vector = torch.from_numpy(np.array([float(field) for field in fields])).float()
    if not vector.isfinite().all():
        raise CtxError(f"{place} holds NaN or an infinite number. Correct or remove it.")
    return vector
