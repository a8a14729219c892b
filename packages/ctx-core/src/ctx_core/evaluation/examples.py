"""The problems that a classifier does best and worst on, with their pictures."""

from collections.abc import Sequence

from torch import Tensor

from ctx_core.episodes import Episodes
from ctx_core.images import ImageRef
from ctx_core.results import Gallery, Tile

SHOWN = 3


def extremes(name: str, scored: Sequence[tuple[Episodes, Tensor]], images: Sequence[ImageRef]) -> list[Gallery]:
    """Ranks episodes by their queries' mean score toward the right side, and shows no problem twice."""
    galleries: list[Gallery] = []
    for title, sign in (("Best", 1), ("Worst", -1)):
        candidates = []
        for episodes, scores in scored:
            margins = sign * (scores * (2 * episodes.query_labels - 1)).mean(1)
            top = margins.topk(min(len(margins), 100))
            candidates += [
                (m, episodes, scores, i) for m, i in zip(top.values.tolist(), top.indices.tolist(), strict=True)
            ]
        chosen: dict[str, Gallery] = {}
        for _, episodes, scores, index in sorted(candidates, key=lambda candidate: -candidate[0]):
            problem = episodes.names[episodes.problem[index]]
            if len(chosen) < SHOWN and problem not in chosen:
                chosen[problem] = Gallery(f"{title} for {name}: {problem}", _groups(episodes, scores, index, images))
        galleries += chosen.values()
    return galleries


def _groups(episodes: Episodes, scores: Tensor, index: int, images: Sequence[ImageRef]) -> dict[str, list[Tile]]:
    support, labels = episodes.support[index], episodes.labels[index]
    queries = zip(
        episodes.query[index].tolist(), episodes.query_labels[index].tolist(), scores[index].tolist(), strict=True
    )
    return {
        "Positive supports": [Tile(images[row]) for row in support[labels == 1][:12]],
        "Negative supports": [Tile(images[row]) for row in support[labels == 0][:12]],
        "Queries": [
            Tile(
                images[row],
                f"{'positive' if label else 'negative'}, {score:+.2f} {'✓' if (score > 0) == label else '✗'}",
            )
            for row, label, score in queries
        ],
    }
