"""Long jobs say how far they are; whoever listens draws it. Notes go through `logging`."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

Advance = Callable[[int], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]


@contextmanager
def _silent(description: str, total: int | None) -> Iterator[Advance]:
    yield lambda done: None


_display: Display = _silent


def show_with(display: Display) -> None:
    """Sends all progress to `display(description, total)`, a context manager that gives `advance(count)`."""
    global _display
    _display = display


def track(description: str, total: int | None, shown: bool = True) -> AbstractContextManager[Advance]:
    """`with track("Encoding", 100) as advance: ... advance(8)`"""
    return (_display if shown else _silent)(description, total)
