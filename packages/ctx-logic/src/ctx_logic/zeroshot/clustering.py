"""Moves each unseen class's prototype onto its cluster in the unlabelled pool, by expectation-maximization."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ctx_logic.zeroshot.problem import Problem
from ctx_logic.zeroshot.scorer import Scorer

ROUNDS = 20
REMATCH_EVERY = 5
SHARPNESS = 40.0  # from cosines to the logits of an assignment
LOYALTY = (2.0, 0.1)  # the predicted prototype's weight against its cluster's direction, at first and at last
PRIOR_IMAGES = 2.0  # a cluster of this many images counts half
SMALLEST_SHARE = 1e-3


def estimate_unseen_share(problem: Problem, scorer: Scorer) -> float:
    """Where the pool's best cosine to a seen class lies, on average, between that of seen and of unseen images.

    A labelled image stands for a seen one when it is left out of its class's mean, and for an unseen one when its
    class is left out altogether.
    """
    assert problem.pool is not None
    embedded, labels = scorer.embed(problem.images), problem.labels
    sums = embedded.new_zeros(len(problem.seen), embedded.shape[1]).index_add_(0, labels, embedded)
    directions = normalize(sums, dim=1)
    own = (embedded * normalize(sums[labels] - embedded, dim=1)).sum(1)
    other = (embedded @ directions.T).masked_fill(~problem.seen, -1).scatter_(1, labels[:, None], -1.0).amax(1)
    as_seen, as_unseen = own.maximum(other).mean(), other.mean()
    pool = (scorer.embed(problem.pool) @ directions[problem.seen].T).amax(1).mean()
    return float(((as_seen - pool) / (as_seen - as_unseen).clamp(min=1e-6)).clamp(0, 1))


def cluster(problem: Problem, scorer: Scorer, unseen_share: float, balance: float) -> tuple[Scorer, Tensor]:
    """The moved prototypes, and the pool's soft labels [N, K].

    `balance`, from 0 to 1, is how firmly the unseen classes are held to equal sizes. A share that the problem does
    not state is only the first guess: the later rounds estimate it again.
    """
    assert problem.pool is not None
    seen, unseen = problem.seen, problem.unseen
    embedded, text = scorer.embed(problem.pool), scorer.text_weight * problem.pool.text.expand(-1, len(seen))
    seen_logits = SHARPNESS * (embedded @ scorer.prototypes[seen].T + text[:, seen])
    seen_total, text = seen_logits.logsumexp(1), text[:, unseen]
    predicted = prototypes = scorer.prototypes[unseen]
    for done in range(ROUNDS):
        logits = SHARPNESS * torch.addmm(text, embedded, prototypes.T)
        settled = problem.unseen_share is None and done >= ROUNDS // 2
        weights, unseen_share = _assign(logits, seen_total, unseen_share, balance, settled)
        sizes = weights.sum(0)[:, None]
        directions = normalize(weights.T @ embedded, dim=1)
        if done % REMATCH_EVERY == REMATCH_EVERY - 1:
            order = _match(predicted @ directions.T + text.T @ (weights / sizes.T.clamp(min=1e-6)))
            weights, sizes, directions = weights[:, order], sizes[order], directions[order]
        loyalty = LOYALTY[0] * (LOYALTY[1] / LOYALTY[0]) ** (done / (ROUNDS - 1))
        prototypes = normalize(directions * sizes / (sizes + PRIOR_IMAGES) + loyalty * predicted, dim=1)

    labels = embedded.new_zeros(len(embedded), len(seen))
    labels[:, unseen] = weights
    labels[:, seen] = seen_logits.softmax(1) * (1 - weights.sum(1, keepdim=True)).clamp(min=0)
    return replace(scorer, prototypes=scorer.prototypes.index_put((unseen,), prototypes)), labels


def _assign(logits: Tensor, seen_total: Tensor, share: float, balance: float, free: bool) -> tuple[Tensor, float]:
    """Each image's probabilities [N, U] of the unseen classes, and their total share, which is kept unless `free`."""
    n_images, n_unseen = logits.shape
    odds = logits.logsumexp(1) - seen_total
    if share < 1:
        prior = odds.new_tensor(share).logit(SMALLEST_SHARE)
        cut = -prior if free else odds.kthvalue(max(1, round((1 - share) * n_images))).values
        is_unseen = (odds - cut).sigmoid()
    else:
        is_unseen = torch.ones_like(odds)
    handicap = logits.new_zeros(n_unseen)
    for _ in range(8):  # Sinkhorn's scaling, relaxed
        sizes = is_unseen @ (logits + handicap).softmax(1)
        handicap = balance * (handicap - (sizes / sizes.mean().clamp(min=1e-6) + 1e-6).log())
    return (logits + handicap).softmax(1) * is_unseen[:, None], float(is_unseen.mean()) if free else share


def _match(affinity: Tensor) -> Tensor:
    """For each class (row), the cluster (column) that it takes in the best one-to-one matching."""
    from scipy.optimize import linear_sum_assignment

    return torch.from_numpy(linear_sum_assignment(affinity.cpu().numpy(), maximize=True)[1]).to(affinity.device)
