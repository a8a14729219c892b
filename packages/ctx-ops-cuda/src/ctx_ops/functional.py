"""The public functions. Results have the input's dtype and device; half precision accumulates in float32."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ctx_ops import checks, kernels
from ctx_ops.launcher import has_kernels, launch
from ctx_ops.operators import DifferentiableOperator, Grads, SvmOperator, is_plain_cpu


def _margin_or_gradients(result: Tensor, grads: Sequence[Tensor], args: Sequence[Any], needs: Sequence[bool]) -> Grads:
    if not needs[1]:
        return result, None
    total = result.sum(-1, dtype=torch.float32)  # zero only where the disjunction is infinite, and so a constant
    return result, (total - grads[0]).where(total != 0, 0).sum().to(args[1])


def _clause_gradients(results: Any, grads: Sequence[Tensor], args: Sequence[Any], needs: Sequence[bool]) -> Grads:
    support, query, shares = results
    margin, scale = (shares[..., i].sum().to(args[4 + i]) if needs[4 + i] else None for i in range(2))
    return support, None, query, None, margin, scale


_standardize = DifferentiableOperator(
    "standardize",
    "Tensor support, Tensor query, Tensor? mask",
    differentiable=(0, 1),
    gradients=lambda results, *_: (*results, None),
    n_outputs=2,
    n_results=2,
)
_prototype_scores = DifferentiableOperator(
    "prototype_scores",
    "Tensor support, Tensor labels, Tensor query, SymInt n_classes, bool standardize",
    differentiable=(0, 2),
    gradients=lambda results, *_: (results[0], None, results[1], None, None),
    n_results=2,
    n_classes=lambda args: args[3],
)
_svm_fit = SvmOperator("svm_fit", "Tensor x, Tensor labels, float c")
_margin_or = DifferentiableOperator(
    "margin_or", "Tensor logits, Tensor margin", differentiable=(0, 1), gradients=_margin_or_gradients
)
_inside = DifferentiableOperator(
    "inside", "Tensor logits, Tensor sets", differentiable=(0,), gradients=lambda result, *_: (result, None)
)
_clause_scores = DifferentiableOperator(
    "clause_scores",
    "Tensor support, Tensor labels, Tensor query, Tensor clauses, Tensor margin, Tensor scale",
    differentiable=(0, 2, 4, 5),
    gradients=_clause_gradients,
    n_results=3,
    n_classes=lambda args: args[3].shape[1],
)


def standardize(support: Tensor, query: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """z = (f - mean) / (std + 1e-4) for support [B,S,D] and query [B,Q,D].

    The mean and unbiased std are each channel's, over the supports that the boolean mask [B,S] keeps. The other
    supports are transformed too.
    """
    return _standardize.run(support, query, mask)


def prototype_scores(
    support: Tensor, labels: Tensor, query: Tensor, n_classes: int = 2, standardize: bool = True
) -> Tensor:
    """Cosines [B,Q,C] between query [B,Q,D] and the class means of support [B,S,D], standardized by default.

    labels [B,S] is int64; a negative one marks padding, and a CPU refuses one above C-1. An empty class scores 0.
    """
    return _prototype_scores.run(support, labels, query, int(n_classes), bool(standardize))


def prototype_scores_by_rows(
    features: Tensor, support: Tensor, labels: Tensor, query: Tensor, n_classes: int = 2, standardize: bool = True
) -> Tensor:
    """`prototype_scores` of the rows support [B,S] and query [B,Q] of features [N,D]. A CPU reads them in place."""
    in_place = is_plain_cpu(features) and has_kernels(features) and not features.requires_grad
    if not (in_place and checks.are_rows(features, support, query)):
        return prototype_scores(features[support], labels, features[query], n_classes, standardize)
    stand_ins = [features[0].expand(*rows.shape, -1) for rows in (support, query)]
    checks.prototype_scores(stand_ins[0], labels, stand_ins[1], n_classes, standardize)
    return kernels.prototype_scores_by_rows(launch, features, support, labels, query, int(n_classes), bool(standardize))


def svm_fit(x: Tensor, labels: Tensor, c: float = 1.0) -> tuple[Tensor, Tensor]:
    """(w [B,D], b [B]) minimising |w|^2 / 2 + c sum hinge(y (w.x + b)) over x [B,S,D]. They carry no gradient.

    labels [B,S] is int64: 1 is positive, 0 negative, below that padding. One side alone gives w = 0 and b = +-1.
    A CPU refuses labels above 1, and +1 and -1 without any 0.
    """
    return _svm_fit.run(x.detach() if x.requires_grad else x, labels, float(c))


def margin_or(logits: Tensor, margin: float | Tensor) -> Tensor:
    """The disjunction [...] of logits [...,N]: log(expm1(sum softplus(a + margin))) - margin.

    +inf is true and -inf is false, so -inf pads a row. The margin is a number or a 0-d tensor.
    """
    return _margin_or.run(logits, margin)


def inside(logits: Tensor, sets: Tensor) -> Tensor:
    """Membership logits [...,H] of class logits [...,K] in each row S of the boolean sets [H,K].

    LSE(S) - LSE(not S) - ln(|S| / (K - |S|)), which is 0 for uniform logits. An empty or full set gives 0.
    """
    return _inside.run(logits, sets)


def clause_scores(
    support: Tensor, labels: Tensor, query: Tensor, clauses: Tensor, margin: float | Tensor, scale: float | Tensor
) -> Tensor:
    """Clause logits [B,Q,R] in one launch: standardize, score the C prototypes, and take margin disjunctions.

    Each row of clauses [R,C] holds +1, -1 or 0 for each class; its literals are sign * scale * cosine.
    """
    return _clause_scores.run(support, labels, query, clauses, margin, scale)
