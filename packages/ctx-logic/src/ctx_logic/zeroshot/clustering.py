"""Moves each unseen class's prototype onto its cluster in the unlabelled pool, by expectation-maximization."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ctx_logic.zeroshot.naming import Posterior, likeliest_order
from ctx_logic.zeroshot.predictor import ZeroShotPredictor
from ctx_logic.zeroshot.training_set import TrainingSet

ROUNDS = 20
REMATCH_ROUNDS = (4, 8, 11, 14, 17)
INVERSE_TEMPERATURE = 30.0  # from cosines to the logits of an assignment
NAME_WEIGHT = 0.3  # of a class's similarity to a cluster, against the cluster's fit to its images
SEEDS, SEED_IMAGES = 32, 10  # how many new clusters are tried, and from how many neighbours each grows
PRIOR_IMAGES = 2.0  # a cluster of this many images counts half
SMALLEST_SHARE = 1e-3


def estimate_unseen_share(train: TrainingSet, predictor: ZeroShotPredictor) -> float:
    """Where the pool's best cosine to a seen class lies, on average, between that of seen and of unseen images.

    A labelled image stands for a seen one when it is left out of its class's mean, and for an unseen one when its
    class is left out altogether.
    """
    assert train.pool is not None
    embedded, labels = predictor.embed(train.images), train.labels
    sums = train.class_sums(embedded)
    directions = normalize(sums, dim=1)
    own = (embedded * normalize(sums[labels] - embedded, dim=1)).sum(1)
    other = (embedded @ directions.T).masked_fill(~train.seen, -1).scatter_(1, labels[:, None], -1.0).amax(1)
    as_seen, as_unseen = own.maximum(other).mean(), other.mean()
    pool = (predictor.embed(train.pool) @ directions[train.seen].T).amax(1).mean()
    return float(((as_seen - pool) / (as_seen - as_unseen).clamp(min=1e-6)).clamp(0, 1))


def cluster(
    train: TrainingSet,
    predictor: ZeroShotPredictor,
    share: float,
    balance: float,
    prior_weight: float,
    belief: Posterior | None = None,
) -> tuple[ZeroShotPredictor, Tensor]:
    """The moved prototypes, and the pool's soft labels [N, K].

    `balance`, from 0 to 1, is how firmly the unseen classes are held to equal sizes. `prior_weight` is the
    predicted prototype's final weight against its cluster's direction. An unseen `share` that `train` does not state
    is only the first guess: the later rounds estimate it again. With a `belief`, the clusters are named jointly.
    """
    assert train.pool is not None
    seen, unseen = train.seen, train.unseen
    embedded, text = predictor.embed(train.pool), predictor.text_weight * train.pool.text.expand(-1, len(seen))
    seen_cosines = embedded @ predictor.prototypes[seen].T
    seen_logits = INVERSE_TEMPERATURE * (seen_cosines + text[:, seen])
    seen_total, text = seen_logits.logsumexp(1), text[:, unseen]
    best_seen = seen_cosines.amax(1) if train.unseen_share != 1 else torch.full_like(seen_total, -1)
    predicted = prototypes = predictor.prototypes[unseen]
    for done in range(ROUNDS):
        logits = INVERSE_TEMPERATURE * torch.addmm(text, embedded, prototypes.T)
        settled = train.unseen_share is None and done >= ROUNDS // 2
        weights, share = _assign(logits, seen_total, share, balance, settled)
        if done in REMATCH_ROUNDS:
            weights = _rematched(embedded, weights, best_seen, predicted, text)
            if belief is not None:
                weights = weights[:, likeliest_order(*_summaries(embedded, weights, text), belief)]
        sizes, directions = weights.sum(0)[:, None], normalize(weights.T @ embedded, dim=1)
        annealed = prior_weight * max(1, 1 / prior_weight) ** (1 - done / (ROUNDS - 1))  # it starts at 1 or more
        prototypes = normalize(directions * sizes / (sizes + PRIOR_IMAGES) + annealed * predicted, dim=1)

    labels = embedded.new_zeros(len(embedded), len(seen))
    labels[:, unseen] = weights
    labels[:, seen] = seen_logits.softmax(1) * (1 - weights.sum(1, keepdim=True)).clamp(min=0)
    return replace(predictor, prototypes=predictor.prototypes.index_put((unseen,), prototypes)), labels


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
    log_scaling = logits.new_zeros(n_unseen)
    for _ in range(8):  # Sinkhorn's scaling, relaxed
        sizes = is_unseen @ (logits + log_scaling).softmax(1)
        log_scaling = balance * (log_scaling - (sizes / sizes.mean().clamp(min=1e-6) + 1e-6).log())
    return (logits + log_scaling).softmax(1) * is_unseen[:, None], float(is_unseen.mean()) if free else share


def _rematched(embedded: Tensor, weights: Tensor, best_seen: Tensor, predicted: Tensor, text: Tensor) -> Tensor:
    """Deals the clusters [N, U] to the classes again, one each, with one new cluster on offer where none fits.

    A cluster is worth the cosine that its images would lose without it, and a pairing the class's similarity to it.
    """
    from scipy.optimize import linear_sum_assignment

    cosines = torch.cat([embedded @ normalize(weights.T @ embedded, dim=1).T, best_seen[:, None]], 1)
    top, owners = cosines.topk(2, dim=1)
    worth = cosines.new_zeros(cosines.shape[1]).index_add_(0, owners[:, 0], top[:, 0] - top[:, 1])
    gains = _new_cluster_gains(embedded, top[:, 0])
    worth[-1], clusters = gains.sum(), torch.cat([weights, (gains > 0)[:, None]], 1)
    directions, text_scores = _summaries(embedded, clusters, text)
    similarity = predicted @ directions.T + text_scores
    value = worth + NAME_WEIGHT * weights.sum() / len(predicted) * similarity
    return clusters[:, linear_sum_assignment(value.cpu().numpy(), maximize=True)[1].tolist()]


def _summaries(embedded: Tensor, weights: Tensor, text: Tensor) -> tuple[Tensor, Tensor]:
    """The directions [C, E] of the clusters [N, C], and each class's mean text score in them [U, C]."""
    return normalize(weights.T @ embedded, dim=1), text.T @ normalize(weights, p=1, dim=0)


def _new_cluster_gains(embedded: Tensor, best: Tensor) -> Tensor:
    """What each image [N] gains over its `best` cosine from the best new cluster, grown from poorly fitted images."""
    poorest = best.argsort()[: len(best) // 4 + 1]
    seeds = embedded[poorest[:: len(poorest) // SEEDS + 1]]
    centres = embedded[(seeds @ embedded.T).topk(min(SEED_IMAGES, len(best)), dim=1).indices].sum(1)
    for _ in range(2):
        centres = (normalize(centres, dim=1) @ embedded.T > best).to(embedded.dtype) @ embedded
    gains = (normalize(centres, dim=1) @ embedded.T - best).relu()
    return gains[gains.sum(1).argmax()]
