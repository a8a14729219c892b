"""What is known about the classes without looking at an image."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ctx_core.hierarchy import Hierarchy
from ctx_core.tables import name_key
from ctx_logic.formulas.declarations import Logits
from ctx_logic.formulas.vocabulary import Vocabulary
from ctx_logic.readers.attributes import Attributes


@dataclass(frozen=True)
class Knowledge:
    """K classes, H hypernyms and A attributes. Together they are the concepts, in that order."""

    classes: list[str]
    hypernyms: list[str]
    attributes: list[str]
    sets: Tensor  # [H + A, K] bool: the classes under each hypernym, then those that have each attribute
    attribute_values: Tensor  # [K, A]

    @classmethod
    def of(
        cls, classes: list[str], hierarchy: Hierarchy | None = None, attributes: Attributes | None = None
    ) -> "Knowledge":
        """A set of no class or of all says nothing and is left out, as is a group that repeats a narrower one."""
        groups: dict[tuple[int, ...], str] = {}
        for name, members in hierarchy.groups.items() if hierarchy else ():
            if len(members) < len(classes):
                groups.setdefault(tuple(members), name)
        under = torch.zeros(len(groups), len(classes), dtype=torch.bool)
        for row, indices in zip(under, groups, strict=True):
            row[list(indices)] = True
        table = attributes or Attributes([], torch.zeros(len(classes), 0), under.new_zeros(len(classes), 0))
        kept = table.holds.any(0) & ~table.holds.all(0)
        names = [name for name, keep in zip(table.names, kept.tolist(), strict=True) if keep]
        sets = torch.cat([under, table.holds.T[kept]])
        return cls(classes, list(groups.values()), names, sets, table.values[:, kept].float())

    @property
    def under(self) -> Tensor:
        """[H, K] bool: the classes under each hypernym."""
        return self.sets[: len(self.hypernyms)]

    @cached_property
    def levels(self) -> list[list[int]]:
        """The hypernyms, split into lists whose members exclude each other. The widest come first."""
        levels: list[list[int]] = []
        covered = torch.zeros_like(self.under)
        for index in self.under.sum(1).argsort(descending=True, stable=True).tolist():
            clashes = (covered[: len(levels)] & self.under[index]).any(1).tolist()
            if all(clashes):
                levels.append([])
            level = [*clashes, False].index(False)
            levels[level].append(index)
            covered[level] |= self.under[index]
        return [sorted(level) for level in levels]

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """A hypernym named like a class ends in `.group`, and an attribute named like either in `.attribute`."""
        taken = set(map(name_key, self.classes))
        hypernyms = [f"{name}.group" if name_key(name) in taken else name for name in self.hypernyms]
        taken |= set(map(name_key, hypernyms))
        attributes = [f"{name}.attribute" if name_key(name) in taken else name for name in self.attributes]
        predicates = {
            "isA": Logits("images", "concepts"),
            "inside": Logits("images", "sets"),
            "member": Logits("classes", "sets"),
        }
        members = {"classes": self.classes, "hypernyms": hypernyms, "attributes": attributes}
        sets = hypernyms + attributes
        return Vocabulary(predicates, members | {"sets": sets, "concepts": self.classes + sets})
