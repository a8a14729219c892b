"""The contract of a rule plugin."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor

from ctx_logic.formulas.syntax import Formula
from ctx_logic.rules.knowledge import Knowledge


class Rule(ABC):
    """Something that holds for every image, in the predicates `isA`, `inside` and `member`."""

    @abstractmethod
    def formulas(self, knowledge: Knowledge, both_ways: bool) -> Sequence[Formula | str]:
        """What joins the loss; nothing if the rule does not apply. A rule that has no converse ignores `both_ways`."""

    def traits(self, knowledge: Knowledge, vectors: Tensor) -> Tensor | None:
        """Optionally, [K, T] numbers such that classes with similar rows should look alike.

        `vectors` [K + H + A, W] are those of the concepts' names, and zero for a name that has none.
        The closed-form start uses the traits as a prior, as strongly as held-out seen classes support.
        """
        return None
