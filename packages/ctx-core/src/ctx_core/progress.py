"""Long jobs say how far they are; whoever listens draws it. Notes go through `logging`."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

WARM_UP_S, FORECAST_AFTER_S = 1.0, 5.0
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


class Pace:
    """Foretells how long `total` steps take. The first are not timed, as they wait for things to load."""

    def __init__(self, total: int) -> None:
        self.total, self.timed, self.first, self.start = total, 0, math.inf, math.inf

    def forecast(self, count: int) -> float | None:
        """Call it as steps are done. It answers once, with the seconds for all of them."""
        now = time.monotonic()
        self.first = min(self.first, now)
        if now - self.first < WARM_UP_S:
            self.start = now
            return None
        self.timed += count
        if now - self.start < FORECAST_AFTER_S:
            return None
        seconds, self.start = (now - self.start) * self.total / self.timed, math.inf
        return seconds


def duration(seconds: float) -> str:
    """In round words, for two minutes or more."""
    return f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:.1f} hours"
