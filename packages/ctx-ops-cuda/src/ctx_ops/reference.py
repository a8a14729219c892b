"""Every kernel in plain torch: the specification, the test oracle, and the path for other devices and dtypes.

Half-precision input is computed in float32. Results have the input's dtype.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, normalize

STD_EPS = 1e-4  # added to each channel's standard deviation
NORM_EPS = 1e-8  # a vector shorter than this is divided by this, not by its length
FAR_FALSE = -40.0  # when every literal is below this, their disjunction is their log-sum-exp to float64 precision
SVM_TOLERANCE = 1e-5  # largest violation of the optimality conditions, in units of the margin
SVM_MAX_STEPS = 1_000_000


def _widen(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def standardize(support: Tensor, query: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """z = (f - mean) / (std + 1e-4) for support [B,S,D] and query [B,Q,D], by the supports that mask [B,S] keeps."""
    s, q = _widen(support), _widen(query)
    kept = (s.new_ones(s.shape[:2], dtype=torch.bool) if mask is None else mask)[..., None]
    count = kept.sum(1, keepdim=True)
    mean = s.where(kept, 0).sum(1, keepdim=True) / count.clamp(min=1)
    variance = (s - mean).where(kept, 0).square().sum(1, keepdim=True) / (count - 1).clamp(min=1)
    constant = variance == 0  # where the square root has no derivative
    spread = variance.masked_fill(constant, 1).sqrt().masked_fill(constant, 0) + STD_EPS
    return ((s - mean) / spread).to(support.dtype), ((q - mean) / spread).to(query.dtype)


_standardize = standardize  # prototype_scores has a flag of the same name


def prototype_scores(
    support: Tensor, labels: Tensor, query: Tensor, n_classes: int = 2, standardize: bool = True
) -> Tensor:
    """Cosines [B,Q,C] between query [B,Q,D] and the class means of support [B,S,D]; 0 for an empty class."""
    member = labels[..., None] == torch.arange(n_classes, device=labels.device)  # [B,S,C]
    kept = member.any(-1)
    s, q = _widen(support).where(kept[..., None], 0), _widen(query)
    if standardize:
        s, q = _standardize(s, q, kept)
    count = member.sum(1)[..., None]  # [B,C,1]
    prototypes = member.to(s.dtype).mT @ s / count.clamp(min=1)  # [B,C,D]
    if standardize:  # a class that holds every support sits at the origin exactly, whatever the rounding
        prototypes = prototypes.masked_fill(count == count.sum(1, keepdim=True), 0)
    cosines = normalize(q, dim=-1, eps=NORM_EPS) @ normalize(prototypes, dim=-1, eps=NORM_EPS).mT
    return cosines.to(support.dtype)


@torch.no_grad()
def svm_fit(x: Tensor, labels: Tensor, c: float = 1.0) -> tuple[Tensor, Tensor]:
    """(w [B,D], b [B]) minimising |w|^2 / 2 + c sum hinge(y (w.x + b)) over x [B,S,D].

    Sequential minimal optimisation of the dual, in beta = y alpha: each step moves weight between two points.
    """
    precise = torch.float32 if x.device.type == "mps" else torch.float64
    y = (labels == 1).to(precise) - (labels == 0).to(precise)
    if y.numel() == 0:
        return x.new_zeros(x.shape[0], x.shape[2]), x.new_zeros(x.shape[0])
    points = x.to(precise).where(y[..., None] != 0, 0)
    gram = points @ points.mT
    square = gram.diagonal(dim1=1, dim2=2)
    low, high = (c * y).clamp(max=0), (c * y).clamp(min=0)
    beta, residual = torch.zeros_like(y), y + 0 * gram.sum(-1)  # y - w.x, or NaN if a feature is not finite
    episode = torch.arange(len(x), device=x.device)
    for _ in range(SVM_MAX_STEPS):
        top, i = residual.masked_fill(beta >= high, -math.inf).max(-1)
        gap = top[:, None] - residual.masked_fill(beta <= low, math.inf)
        unsolved = gap.amax(-1) > SVM_TOLERANCE
        if not unsolved.any():
            break
        curvature = (square[episode, i, None] + square - 2 * gram[episode, i]).clamp(min=1e-12)
        j = (gap.clamp(min=0).square() / curvature).argmax(-1)
        room = torch.minimum((high - beta)[episode, i], (beta - low)[episode, j])
        step = torch.minimum((gap / curvature)[episode, j], room).where(unsolved, 0)
        beta[episode, i] += step
        beta[episode, j] -= step
        residual -= step[:, None] * (gram[episode, i] - gram[episode, j])

    # b is the residual of the points on the margin or, without any, the middle of the range that the others allow.
    rises, falls = beta < high - 1e-12 * c, beta > low + 1e-12 * c
    free = rises & falls
    top, bottom = residual.masked_fill(~rises, -math.inf).amax(-1), residual.masked_fill(~falls, math.inf).amin(-1)
    middle = (top.where(rises.any(-1), bottom) + bottom.where(falls.any(-1), top)) / 2
    b = torch.where(free.any(-1), (residual * free).sum(-1) / free.sum(-1), middle.where(y.any(-1), 0))
    w = (beta[:, None] @ points)[:, 0] + 0 * b[:, None]
    return w.to(x.dtype), b.to(x.dtype)


def margin_or(logits: Tensor, margin: float | Tensor) -> Tensor:
    """log(expm1(sum softplus(a + margin))) - margin over the last dimension of logits [...,N]."""
    x = _widen(logits) + margin
    if x.shape[-1] == 0:
        return (x.sum(-1) - math.inf).to(logits.dtype)
    top = x.detach().amax(-1)
    certain, far = top.isinf(), top < FAR_FALSE
    x = x.masked_fill(certain[..., None], 0)
    total = -logsigmoid(-x).sum(-1).masked_fill(far, -1)
    value = torch.where(far, x.logsumexp(-1), total + (-(-total).expm1()).log()) - margin
    return torch.where(certain, top, value).to(logits.dtype)


def _logsumexp_over(logits: Tensor, sets: Tensor) -> Tensor:
    members = logits[..., None, :].masked_fill(~sets, -math.inf)  # [...,H,K]
    top = members.detach().amax(-1)
    return torch.where(top.isinf(), top, members.masked_fill(top.isinf()[..., None], 0).logsumexp(-1))


def inside(logits: Tensor, sets: Tensor) -> Tensor:
    """LSE(S) - LSE(not S) - ln(|S| / (K - |S|)) of logits [...,K] for each row S of sets [H,K]; 0 if empty or full."""
    x = _widen(logits)
    if x.shape[-1] == 0:
        return (x @ sets.to(x.dtype).T).to(logits.dtype)
    size, rest = sets.sum(-1).to(x.dtype), (~sets).sum(-1).to(x.dtype)
    odds = _logsumexp_over(x, sets) - _logsumexp_over(x, ~sets) - (size / rest).log()
    return odds.masked_fill(size * rest == 0, 0).to(logits.dtype)


def clause_scores(
    support: Tensor, labels: Tensor, query: Tensor, clauses: Tensor, margin: float | Tensor, scale: float | Tensor
) -> Tensor:
    """Logits [B,Q,R]: for each row of clauses [R,C], margin_or of sign * scale * cosine over its non-zero signs."""
    cosines = prototype_scores(_widen(support), labels, _widen(query), clauses.shape[1])
    literals = (scale * cosines)[:, :, None] * clauses.sign()  # [B,Q,R,C]
    return margin_or(literals.masked_fill(clauses == 0, -math.inf), margin).to(support.dtype)
