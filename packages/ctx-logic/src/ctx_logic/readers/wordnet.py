"""A hierarchy from the nouns of WordNet 3: any folder with `index.noun` and `data.noun`."""

import functools
import graphlib
import logging
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ctx_core import CtxError
from ctx_core.hierarchy import Hierarchy
from ctx_core.storage import reading
from ctx_core.tables import name_key

RARER_SENSE_COST = 2.5  # agreement that a sense must gain for each doubling of its rank
log = logging.getLogger(__name__)


class Synset(NamedTuple):
    lemma: str
    parents: list[int]
    gloss: str


class Sense(NamedTuple):
    """The meaning chosen for a class. `entry` is shorter than the name when only its last words are an entry."""

    name: str
    entry: str
    number: int
    gloss: str


class Nouns:
    def __init__(self, folder: Path) -> None:
        lines = (folder / "index.noun").read_text("latin-1").splitlines()
        self._index = {line.partition(" ")[0].replace("-", "_"): line for line in lines if line[:1].strip()}
        for entry in [entry for entry in self._index if "_" in entry]:  # `frigatebird` finds `frigate_bird`
            self._index.setdefault(entry.replace("_", ""), self._index[entry])
        self._data = (folder / "data.noun").read_bytes().replace(b"\r\n", b"\n")
        self.synset = functools.cache(self._read_synset)

    def senses(self, entry: str) -> list[int]:
        """The synsets of a word or of its singular, the commonest first."""
        for spelling in (entry, entry.removesuffix("s"), entry.removesuffix("es")):
            if fields := self._index.get(spelling, "").split():
                return [int(offset) for offset in fields[-int(fields[2]) :]]
        return []

    def _read_synset(self, offset: int) -> Synset:
        record, _, gloss = self._data[offset : self._data.index(b"\n", offset)].decode("latin-1").partition("|")
        fields = record.split()
        if int(fields[0]) != offset:
            raise ValueError("index.noun does not match data.noun")
        pointers = fields[5 + 2 * int(fields[3], 16) :]
        parents = [int(to) for kind, to in zip(pointers[::4], pointers[1::4], strict=False) if kind in ("@", "@i")]
        return Synset(fields[4], parents, gloss.partition(";")[0].strip())

    def lineage(self, offset: int) -> set[int]:
        """The synset and everything above it."""
        found, frontier = {offset}, {offset}
        while frontier := {parent for node in frontier for parent in self.synset(node).parents} - found:
            found |= frontier
        return found


def read_wordnet(folder: Path, classes: Sequence[str], root: str | None = None) -> tuple[Hierarchy, list[Sense]]:
    """Each class takes the sense that agrees best with the other classes, among those under `root` if it is given."""
    with reading(folder, "WordNet folder"):
        nouns = Nouns(folder)
        roots = set(nouns.senses(name_key(root).replace(" ", "_"))) if root else set()
        if root and not roots:
            raise CtxError(f"WordNet has no noun {root!r}. Give another `wordnet_root`.")
        entries = {index: found for index, name in enumerate(classes) if (found := _entry(nouns, name, roots))}
        where = f" under {root!r}" if root else ""
        if not entries:
            raise CtxError(f"WordNet has no noun{where} for any class, such as {classes[0]!r}. Use a CSV hierarchy.")
        if missing := [repr(name) for index, name in enumerate(classes) if index not in entries]:
            log.warning("WordNet has no noun%s for %s, which join no group.", where, ", ".join(missing))
        chosen = _agreeing([[nouns.lineage(sense) for sense in senses] for _, senses in entries.values()])
        offsets = {index: senses[choice] for (index, (_, senses)), choice in zip(entries.items(), chosen, strict=True)}
        senses = [
            Sense(classes[i], entry, nouns.senses(entry).index(offsets[i]) + 1, nouns.synset(offsets[i]).gloss)
            for i, (entry, _) in entries.items()
        ]
        return _hierarchy(nouns, offsets, len(classes)), senses


def _entry(nouns: Nouns, name: str, roots: set[int]) -> tuple[str, list[int]] | None:
    """The longest ending of the name that is a noun, or else its longest beginning, and its allowed senses."""
    words = name_key(name).split()
    for part in [words[n:] for n in range(len(words))] + [words[:n] for n in range(len(words) - 1, 0, -1)]:
        entry = "_".join(part)
        if senses := [sense for sense in nouns.senses(entry) if not roots or roots & nouns.lineage(sense)]:
            return entry, senses
    return None


def _agreeing(candidates: list[list[set[int]]]) -> list[int]:
    """For each class, which of its senses' lineages to take.

    A sense's agreement is the sum, over the synsets of its lineage, of log(1 + other classes' weight there).
    Each class starts with its weight spread over its senses, and ends with all of it on its choice.
    """
    weights = [[1 / len(lineages)] * len(lineages) for lineages in candidates]
    for _ in range(3):
        own = [Counter[int]() for _ in candidates]
        for counts, lineages, shares in zip(own, candidates, weights, strict=True):
            for lineage, share in zip(lineages, shares, strict=True):
                counts.update(dict.fromkeys(lineage, share))
        total = Counter[int]()
        for counts in own:
            total.update(counts)
        chosen = []
        for counts, lineages in zip(own, candidates, strict=True):
            agreement = [sum(math.log1p(total[n] - counts[n]) for n in nodes) for nodes in lineages]
            scores = [value - RARER_SENSE_COST * math.log2(rank) for rank, value in enumerate(agreement, 1)]
            chosen.append(scores.index(max(scores)))
        weights = [[n == choice for n in range(len(each))] for choice, each in zip(chosen, candidates, strict=True)]
    return chosen


def _hierarchy(nouns: Nouns, offsets: dict[int, int], n_classes: int) -> Hierarchy:
    names: dict[int, str] = {}
    taken = Counter[str]()
    for node in sorted(set().union(*map(nouns.lineage, offsets.values()))):
        lemma = nouns.synset(node).lemma.lower()
        taken[lemma] += 1
        names[node] = lemma if taken[lemma] == 1 else f"{lemma}.{taken[lemma]}"
    edges: list[tuple[int | str, str]] = [(index, names[offset]) for index, offset in offsets.items()]
    edges += [(name, names[parent]) for node, name in names.items() for parent in nouns.synset(node).parents]
    try:
        return Hierarchy.from_edges(edges, n_classes)
    except graphlib.CycleError as error:
        raise ValueError(f"it has the cycle {' -> '.join(error.args[1])}") from error
