"""Whether more answers would help, by stabilizing predictions: if the last ones changed little, so will the next."""

from collections import deque
from typing import Literal

from torch import Tensor

SPAN = 16  # answers
STEADY = 0.2  # a change below this is little
Advice = Literal["early", "helping", "settled"]


class Outlook:
    def __init__(self) -> None:
        self._fits: deque[tuple[int, Tensor]] = deque()  # the number of examples, and the probabilities [N] from them

    def add(self, examples: int, probabilities: Tensor) -> None:
        while self._fits and self._fits[-1][0] >= examples:  # answers were withdrawn
            self._fits.pop()
        self._fits.append((examples, probabilities))
        while len(self._fits) > 1 and self._fits[1][0] <= examples - SPAN:
            self._fits.popleft()

    @property
    def change(self) -> float | None:
        """1 - the soft Jaccard index of the matches now and `SPAN` answers ago, among the photos that both saw."""
        if not self._fits or self._fits[0][0] > self._fits[-1][0] - SPAN:
            return None
        then = self._fits[0][1]
        now = self._fits[-1][1][: len(then)]
        return float((now - then).abs().sum() / now.maximum(then).sum().clamp_min(1))

    @property
    def advice(self) -> Advice:
        return "early" if (change := self.change) is None else "settled" if change < STEADY else "helping"
