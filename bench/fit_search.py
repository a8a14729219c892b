"""Fits `search.calibration.WEIGHTS` on the tuning concepts only. Run it after any change to the ranker."""

import logging
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import torch
from search_sets import LEFT_OUT, NOTHING, SETS, ImageSet
from torch import Tensor

import ctx_core
from ctx_core.search.calibration import WEIGHTS, signs
from ctx_core.search.cluster import fit_cluster
from ctx_core.search.curve import histogram
from ctx_core.search.finders import InContext

SHOTS = ((8, 8, False), (0, 0, True), (3, 0, False), (4, 0, True), (1, 0, False), (1, 0, True))  # and whether words
# Model-written things that none of the sets should show. Several are partly there, as users' searches are.
FOREIGN = """a giraffe, a dog on a sofa, a cat on a bed, a volcano erupting, a birthday cake with candles, a receipt,
a child riding a pony, a penguin, a burning car, an astronaut, a parrot in a kitchen, sushi, a wedding on a beach,
a snake, a goat in a street, a whiteboard with equations, a baby in a bathtub, an x-ray, fireworks,
a man playing the bagpipes"""


class Episode(NamedTuple):
    group: tuple  # each group weighs the same, however many episodes it has
    weight: float
    regression: str
    columns: Tensor  # [B, K]
    images: Tensor  # [B] in each bin of scores
    positives: Tensor  # [B]


def episode(group: tuple, weight: float, library: ctx_core.Library, concept: ctx_core.Concept, true: set) -> Iterator:
    """None if the library is no context. Its weight depends on the size of its cluster, never on its labels."""
    found = library.search(concept)
    if isinstance(finder := found.search.finders[0], InContext):
        scores, truth = found.scores[:, 0], torch.tensor([image.path in true for image in library.images])
        cluster = fit_cluster(scores[scores.isfinite()], finder.clues.held_out)
        positives = histogram(scores[scores.isfinite() & truth], cluster.centres)
        weight /= float(cluster.log_odds.sigmoid() @ cluster.counts) + 30
        yield Episode(group, weight, *signs(cluster, finder.clues), cluster.counts, positives)


def episodes(data: ImageSet, others: list[str]) -> Iterator[Episode]:
    """In libraries that are whole, thinned, without the concept, half positive, and mixed with other sets."""
    names, is_photos = data.concepts("tuning"), data.name in ("actions", "scenes")
    mixed = None if is_photos else ctx_core.Library(data.learn(torch.tensor([0])), data.paths + others)
    for text in FOREIGN.replace("\n", " ").split(", "):
        yield from episode((data.name, "foreign"), 0.7, data.library, data.learn(text=text), set())
    for turn in range(81 if data.name == "scenes" else 40):
        _, name, yes, no = data.draw(names[turn % len(names)], 1000 + turn)
        forms = dict.fromkeys([SHOTS[0], SHOTS[1 + turn % 5], *SHOTS[1:2] * (turn < len(names))])
        concepts = {form: data.learn(yes[: form[0]], no[: form[1]], name if form[2] else None) for form in forms}
        libraries = {"whole": data.library}
        if turn < {"actions": 20, "scenes": 9}.get(data.name, 8):
            thin = yes[8 : 23 if data.name == "actions" else 14]
            kept = {"thin": (thin, no[8:]), "absent": (NOTHING, no[8:]), "half": (yes[8:], no[8 : len(yes)])}
            libraries |= {kind: ctx_core.Library(concepts[SHOTS[0]], data.files(*rows)) for kind, rows in kept.items()}
            libraries |= {"mixed": mixed} if mixed else {}
        for kind, library in libraries.items():
            own = data.name if kind == "whole" or data.name == "actions" else ""
            for form, concept in concepts.items():
                weight = (1 if form in SHOTS[:2] else 0.2) * (1 if own and kind != "half" else 0.4)
                yield from episode((own, kind, form), weight, library, concept, set(data.files(yes)))


def fit(found: list[Episode]) -> tuple[float, ...]:
    """Weighted logistic regression, by Newton's method."""
    sizes = Counter(each.group for each in found)
    weights = torch.cat([torch.full_like(each.images, each.weight / sizes[each.group]) for each in found]).double()
    x, total, right = (torch.cat(column).double() for column in zip(*(each[3:] for each in found), strict=True))
    theta, penalty = x.new_zeros(x.shape[1]), 0.01 * torch.eye(x.shape[1]).double()
    for _ in range(15):
        p = (x @ theta).sigmoid()
        gradient = x.T @ (weights * (total * p - right)) + penalty @ theta
        theta -= torch.linalg.solve(x.T * (weights * total * p * (1 - p)) @ x + penalty, gradient)
    return tuple(round(value, 2) for value in theta.tolist())


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # of unreliable concepts
    backbone, found = ctx_core.load_backbone("siglip2-b16"), []
    sets = [ImageSet(name, backbone) for name in SETS if name not in LEFT_OUT]
    for data in sets:
        found += episodes(data, [path for other in sets[:3] if other is not data for path in other.paths[::3]])
    for kind in WEIGHTS:
        print(f'"{kind}": {fit([each for each in found if each.regression == kind])},')
