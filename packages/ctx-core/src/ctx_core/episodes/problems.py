"""Episodes of fixed problems."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ctx_core.datasets import Problem
from ctx_core.episodes.base import Episodes, side_labels
from ctx_core.errors import CtxError


def problem_episodes(problems: Sequence[Problem], every_query: bool = False) -> Episodes:
    """One episode a problem, with the last of each side as queries; or one for every pair of queries."""
    by_shape = defaultdict(list)
    for index, problem in enumerate(problems):
        by_shape[len(problem.positives), len(problem.negatives)].append(index)
    width = max(map(sum, by_shape)) - 2
    parts = []
    for (positives, negatives), indices in by_shape.items():
        images = torch.tensor([problems[i].positives + problems[i].negatives for i in indices])
        pairs = torch.cartesian_prod(torch.arange(positives), positives + torch.arange(negatives))
        pairs = pairs if every_query else pairs[-1:]
        others = torch.ones(len(pairs), images.shape[1]).scatter(1, pairs, 0).nonzero()[:, 1].view(len(pairs), -1)
        padding = (0, width - others.shape[1])
        support = nn.functional.pad(images[:, others].flatten(0, 1), padding)
        labels = nn.functional.pad(side_labels(len(support), positives - 1, negatives - 1), padding, value=-1)
        problem_of = torch.tensor(indices).repeat_interleave(len(pairs))
        parts.append((support, labels, images[:, pairs].flatten(0, 1), problem_of))
    support, labels, query, problem_of = map(torch.cat, zip(*parts, strict=True))
    return Episodes(support, labels, query, side_labels(len(query), 1, 1), problem_of, [p.name for p in problems])


class ProblemSampler(nn.Module):
    """Draws training problems on its device, with each side's supports in a new order."""

    images: Tensor  # [problems, 2, supports + 1]

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__()
        if len(sizes := {len(side) for problem in problems for side in (problem.positives, problem.negatives)}) > 1:
            raise CtxError(f"Training needs sides of one size, and these problems have sides of {sorted(sizes)}.")
        self.register_buffer("images", torch.tensor([[p.positives, p.negatives] for p in problems]), persistent=False)

    def draw(self, count: int) -> Tensor:
        """Rows [count, 2, supports + 1]: the positives, then the negatives, each ending in its query."""
        images = self.images[torch.randint(len(self.images), (count,), device=self.images.device)]
        keys = torch.rand(images.shape, device=images.device)
        keys[..., -1].fill_(2)
        return images.gather(-1, keys.argsort(-1))
