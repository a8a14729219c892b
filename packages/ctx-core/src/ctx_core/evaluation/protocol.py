"""Which episodes a dataset is tested on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ctx_core.episodes.classes import SHOTS
from ctx_core.errors import CtxError

MAX_EPISODES, MAX_SHOTS = 1_000_000, 1000
MAX_DRAWS = 10_000_000  # episodes times shots: a split's episodes are held in memory
WAY_SHOTS, UNION_SHOTS = 5, 2  # the defaults: a way, and a class of a union
PROMPTS = ("{}", "a photo of {}", "a photo of a {}")
Shots = tuple[int, int]


@dataclass(frozen=True)
class Protocol:
    """Every combination of `shots` and `flips` is tested. Without `ways` or a `union`, episodes are yes or no."""

    shots: Sequence[Shots | int | None] = (None,)  # a way, or positives and negatives; None is the default
    flips: Sequence[int] = (0,)  # supports a way that get the wrong label
    episodes: int = 2000  # a split and seed, where they are drawn at random
    seed: int | Sequence[int] = 0
    hierarchy: Path | None = None  # a class,parent CSV: an episode's classes are siblings
    ways: int | Literal["all"] | None = None
    queries: int | None = None  # a way; None is up to 4 for yes or no, and otherwise up to 15
    union: int = 1  # classes a way
    class_names: bool = False  # whether classifiers may read them
    prompts: Sequence[str] = PROMPTS  # sentences with {} for a name

    def __post_init__(self) -> None:
        if not 1 <= self.episodes <= MAX_EPISODES:
            raise CtxError(f"`episodes` must be between 1 and {MAX_EPISODES:,}.")
        if self.union < 1 or (self.queries is not None and self.queries < 1):
            raise CtxError("`union` and `queries` must be at least 1.")
        if not all(1 <= count <= MAX_SHOTS for shots in self.sides if shots for count in shots):
            raise CtxError(f"`shots` must be between 1 and {MAX_SHOTS:,}: no side may be empty.")
        if self.episodes * len(self.seeds) * (most := max(self.most_shots, self.queries or 0)) > MAX_DRAWS:
            counted = "shots" if most == self.most_shots else "queries"
            raise CtxError(
                f"`episodes` times `{counted}` may be at most {MAX_DRAWS:,}, over all seeds. "
                f"With {most:,} {counted}, use up to {MAX_DRAWS // most // len(self.seeds):,} episodes."
            )
        if not self.seeds or min(self.flips) < 0 or not all(0 <= seed < 2**63 for seed in self.seeds):
            raise CtxError("`flips` and `seed` must be between 0 and 2^63.")
        self._check_ways()

    def _check_ways(self) -> None:
        if self.ways not in (None, "all") and not (isinstance(self.ways, int) and self.ways >= 2):
            raise CtxError("`ways` must be a number from 2 up, or all.")
        if self.multiclass and any(shots[0] != shots[1] for shots in self.sides if shots):
            raise CtxError("Every way has the same number of supports. Give `shots` as single numbers.")
        if self.class_names and not self.multiclass:
            raise CtxError("`class_names` needs `ways`: in a yes-or-no episode, the negatives have no name.")
        if isinstance(self.prompts, str) or not self.prompts or not all("{}" in prompt for prompt in self.prompts):
            raise CtxError("Each of `prompts` must be a sentence with {} in place of the class's name.")
        if tuple(self.prompts) != PROMPTS and not self.class_names:
            raise CtxError("`prompts` needs `class_names`.")

    @property
    def multiclass(self) -> bool:
        return self.ways is not None or self.union > 1

    @property
    def seeds(self) -> list[int]:
        return list(dict.fromkeys(self.seed)) if isinstance(self.seed, Sequence) else [self.seed]

    @property
    def sides(self) -> list[Shots | None]:
        """`shots` as pairs. None is all of a fixed problem's supports, or 6 + 6."""
        default = None if not self.multiclass else WAY_SHOTS if self.union == 1 else UNION_SHOTS * self.union
        counts = (default if shots is None else shots for shots in self.shots)
        return [(count, count) if isinstance(count, int) else count for count in counts]

    @property
    def most_shots(self) -> int:
        return max(max(shots) if shots else SHOTS for shots in self.sides)

    @property
    def details(self) -> dict[str, Any]:
        """What the rows do not say, for the record."""
        details = {
            "union": self.union > 1 and self.union,
            "prompts": self.class_names and list(self.prompts),
            "seeds": len(self.seeds) > 1 and self.seeds,
        }
        return {name: value for name, value in details.items() if value}
