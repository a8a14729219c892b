"""Notes, progress and errors, all on stderr."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ctx_cli.messages import with_flags
from ctx_core import distributed, progress

LOGGERS = ("ctx_core", "ctx_backbones", "ctx_bongard", "ctx_logic", "ctx_cli")
QUIET_START_S = 0.3  # a job shorter than this shows nothing
LINE_EVERY_S = 10.0  # where stderr is not a terminal
CONTROL_CHARACTERS = {code: f"\\x{code:02x}" for code in (*range(10), *range(11, 32), *range(127, 160))}


def printable(text: str) -> str:
    """File names can hold terminal escapes, and bytes that are no text at all."""
    return text.translate(CONTROL_CHARACTERS).encode(errors="backslashreplace").decode()


def note(message: str) -> None:
    if distributed.rank() == 0:
        print(printable(with_flags(message)), file=sys.stderr)


def error(message: str) -> None:
    print(f"Error: {printable(with_flags(message))}", file=sys.stderr)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(record.getMessage())


@contextmanager
def shown() -> Iterator[None]:
    """Shows the library's notes and progress while the block runs."""
    handler = _Notes()
    progress.show_with(_bar if sys.stderr.isatty() and distributed.rank() == 0 else _lines)
    with ExitStack() as stack:
        for logger in map(logging.getLogger, LOGGERS):
            logger.setLevel(logging.INFO)
            logger.addHandler(handler)
            stack.callback(logger.removeHandler, handler)
        yield


@contextmanager
def _lines(description: str, total: int | None) -> Iterator[progress.Advance]:
    done, last = 0, time.monotonic()

    def advance(count: int) -> None:
        nonlocal done, last
        done += count
        if time.monotonic() - last > LINE_EVERY_S:
            last = time.monotonic()
            note(f"{description}: {done:,}" + (f" of {total:,}" if total else ""))

    yield advance


@contextmanager
def _bar(description: str, total: int | None) -> Iterator[progress.Advance]:
    from rich import progress as rich
    from rich.console import Console

    label = rich.TextColumn("{task.description}", markup=False)
    columns = label, rich.BarColumn(), rich.MofNCompleteColumn(), rich.TimeRemainingColumn()
    bar = rich.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4)
    task, started = bar.add_task(printable(description), total=total), time.monotonic()

    def advance(count: int) -> None:
        bar.advance(task, count)
        if time.monotonic() - started > QUIET_START_S:
            bar.start()

    try:
        yield advance
    finally:
        bar.live.stop()
