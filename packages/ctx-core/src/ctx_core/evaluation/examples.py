"""The problems that a classifier does best and worst on, with their pictures."""

from collections.abc import Sequence

from torch import Tensor

from ctx_core.episodes import Episodes, MulticlassEpisodes
from ctx_core.images import ImageRef
from ctx_core.results import Gallery, Tile

SHOWN = 3
TILES, WAYS_SHOWN = 12, 5


def extremes(name: str, scored: Sequence[tuple[Episodes, Tensor]], images: Sequence[ImageRef]) -> list[Gallery]:
    """Ranks episodes by their queries' mean score toward the right side, or by accuracy. No problem is shown twice."""
    galleries: list[Gallery] = []
    for title, sign in (("Best", 1), ("Worst", -1)):
        candidates = []
        for episodes, scores in scored:
            margins = sign * _merits(episodes, scores)
            top = margins.topk(min(len(margins), 100))
            candidates += [
                (m, episodes, scores, i) for m, i in zip(top.values.tolist(), top.indices.tolist(), strict=True)
            ]
        chosen: dict[str, Gallery] = {}
        for _, episodes, scores, index in sorted(candidates, key=lambda candidate: -candidate[0]):
            problem = _title(episodes, index)
            if len(chosen) < SHOWN and problem not in chosen:
                chosen[problem] = Gallery(f"{title} for {name}: {problem}", _groups(episodes, scores, index, images))
        galleries += chosen.values()
    return galleries


def _merits(episodes: Episodes, scores: Tensor) -> Tensor:
    if isinstance(episodes, MulticlassEpisodes):
        return (scores == episodes.query_labels).float().mean(1)
    return (scores * (2 * episodes.query_labels - 1)).mean(1)


def _title(episodes: Episodes, index: int) -> str:
    return episodes.namer()(index) if episodes.ways <= WAYS_SHOWN else f"episode {index}"


def _mistakes(
    episodes: MulticlassEpisodes, chosen: Tensor, index: int, images: Sequence[ImageRef]
) -> dict[str, list[Tile]]:
    """The supports of the ways that most often went wrong, then the queries that did."""
    names, truth = episodes.way_names(index), episodes.query_labels[index]
    wrong = (chosen[index] != truth).nonzero()[:, 0]
    worst = truth[wrong].bincount(minlength=episodes.ways).argsort(descending=True, stable=True)[:WAYS_SHOWN]
    groups = {
        f"Supports of {names[way]}": [
            Tile(images[row]) for row in episodes.support[index, episodes.labels[index] == way][:TILES]
        ]
        for way in worst.tolist()
    }
    mistakes = [
        Tile(images[int(episodes.query[index, i])], f"{names[truth[i]]}, taken for {names[chosen[index, i]]}")
        for i in wrong[:TILES]
    ]
    return groups | ({"Mistakes": mistakes} if mistakes else {})


def _groups(episodes: Episodes, scores: Tensor, index: int, images: Sequence[ImageRef]) -> dict[str, list[Tile]]:
    if isinstance(episodes, MulticlassEpisodes):
        return _mistakes(episodes, scores, index, images)
    support, labels = episodes.support[index], episodes.labels[index]
    queries = zip(
        episodes.query[index].tolist(), episodes.query_labels[index].tolist(), scores[index].tolist(), strict=True
    )
    return {
        "Positive supports": [Tile(images[row]) for row in support[labels == 1][:TILES]],
        "Negative supports": [Tile(images[row]) for row in support[labels == 0][:TILES]],
        "Queries": [
            Tile(
                images[row],
                f"{'positive' if label else 'negative'}, {score:+.2f} {'✓' if (score > 0) == label else '✗'}",
            )
            for row, label, score in queries
        ],
    }
