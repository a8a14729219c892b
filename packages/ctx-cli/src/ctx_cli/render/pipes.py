"""Results on stdout for another program to read."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ctx_cli.render.status import note, printable


@contextmanager
def until_closed() -> Iterator[None]:
    """A reader that has had enough, such as `head`, is no error."""
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more at exit


def show_bytes(blocks: Iterable[bytes]) -> None:
    """As they are, except that a terminal gets no control characters."""
    if sys.stdout.isatty():
        sys.stdout.writelines(printable(os.fsdecode(block).replace("\r\n", "\n")) for block in blocks)
    else:
        sys.stdout.buffer.writelines(blocks)


def path_lines(paths: Iterable[str], null: bool) -> Iterator[bytes]:
    """No path can be taken for a flag, or for two paths."""
    for path in paths:
        if not null and ("\n" in path or "\r" in path):
            note(f"Left out {path!r}, which has a line break. --null lists it.")
        else:
            yield os.fsencode(f"./{path}" if path.startswith("-") else path) + (b"\0" if null else b"\n")
