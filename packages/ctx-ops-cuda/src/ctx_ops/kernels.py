"""Each kernel's outputs, and the fields of its struct in csrc/kernels.h, for arguments that have been checked.

`launch` is the launcher or, when only shapes are wanted, a function that does nothing.
A backward function takes the outputs' gradients and then the forward's arguments.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

# As Kernel in csrc/kernels.h.
STANDARDIZE, PROTOTYPES, SVM, MARGIN_OR, INSIDE = range(5)
ATTENTION, INT16_PACK, INT16_PRODUCT, NEAREST, BEST_READINGS = range(5, 10)  # for a CPU only
PLAIN = (Tensor, torch.nn.Parameter)
NO_CLAUSES = (None, None, 0.0, None, 0.0)  # no table, margin or scale

Launch = Callable[[int, bool, Tensor, tuple[object, ...]], None]
Number = float | Tensor


def _scalar(x: Number, like: Tensor) -> tuple[Tensor | None, float]:
    if type(x) is float or not isinstance(x, Tensor):  # the first test is much the quicker
        return None, float(x)
    if x.device == like.device or type(x) not in PLAIN:  # a traced number has no value to read
        return x.float(), 0.0
    return None, float(x.detach())  # it is on the CPU, and the kernel is not


def standardize(
    launch: Launch, support: Tensor, query: Tensor, mask: Tensor | None, *grads: Tensor
) -> tuple[Tensor, Tensor]:
    (batch, rows, width), queries = support.shape, query.shape[1]
    outputs = support.new_empty(batch, rows, width), query.new_empty(batch, queries, width)
    fields = (batch, rows, queries, width, support, query, mask, *outputs, *grads)
    launch(STANDARDIZE, bool(grads), support, fields)
    return outputs


def standardize_backward(
    launch: Launch, grad_support: Tensor, grad_query: Tensor, support: Tensor, query: Tensor, mask: Tensor | None
) -> tuple[Tensor, Tensor]:
    return standardize(launch, support, query, mask, grad_support, grad_query)


def _prototypes(
    support: Tensor, labels: Tensor, query: Tensor, n_classes: int, n_clauses: int, standardize: bool
) -> tuple[Any, ...]:
    batch, rows, width = support.shape
    return batch, rows, query.shape[1], width, n_classes, n_clauses, standardize, support, labels, query


def prototype_scores(
    launch: Launch, support: Tensor, labels: Tensor, query: Tensor, n_classes: int, standardize: bool
) -> Tensor:
    fields = _prototypes(support, labels, query, n_classes, -1, standardize)
    scores = query.new_empty(fields[0], fields[2], n_classes)
    launch(PROTOTYPES, False, support, (*fields, *NO_CLAUSES, scores))
    return scores


def prototype_scores_by_rows(
    launch: Launch, features: Tensor, support: Tensor, labels: Tensor, query: Tensor, n_classes: int, standardize: bool
) -> Tensor:
    (batch, rows), queries, common = support.shape, query.shape[1], features.contiguous().expand(2, -1, -1)
    scores = features.new_empty(batch, queries, n_classes)
    fields = batch, rows, queries, features.shape[1], n_classes, -1, standardize, common, labels, common
    launch(PROTOTYPES, False, features, (*fields, *NO_CLAUSES, scores, None, None, None, support, query))
    return scores


def prototype_scores_backward(
    launch: Launch, grad: Tensor, support: Tensor, labels: Tensor, query: Tensor, n_classes: int, standardize: bool
) -> tuple[Tensor, Tensor]:
    fields = _prototypes(support, labels, query, n_classes, -1, standardize)
    outputs = support.new_empty(support.shape), query.new_empty(query.shape)
    launch(PROTOTYPES, True, support, (*fields, *NO_CLAUSES, grad, *outputs))
    return outputs


def _clauses(
    support: Tensor, labels: Tensor, query: Tensor, clauses: Tensor, margin: Number, scale: Number
) -> tuple[Any, ...]:
    n_clauses, n_classes = clauses.shape
    signs = clauses if clauses.dtype == torch.int64 else clauses.sign().long()
    fields = _prototypes(support, labels, query, n_classes, n_clauses, True)
    return (*fields, signs, *_scalar(margin, support), *_scalar(scale, support))


def clause_scores(
    launch: Launch, support: Tensor, labels: Tensor, query: Tensor, clauses: Tensor, margin: Number, scale: Number
) -> Tensor:
    fields = _clauses(support, labels, query, clauses, margin, scale)
    scores = query.new_empty(fields[0], fields[2], fields[5])
    launch(PROTOTYPES, False, support, (*fields, scores))
    return scores


def clause_scores_backward(
    launch: Launch,
    grad: Tensor,
    support: Tensor,
    labels: Tensor,
    query: Tensor,
    clauses: Tensor,
    margin: Number,
    scale: Number,
) -> tuple[Tensor, Tensor, Tensor]:
    """The third result is [B,Q,2]: each query's share of the margin's and the scale's gradient."""
    shares = query.new_empty((*query.shape[:2], 2), dtype=torch.float32)
    outputs = support.new_empty(support.shape), query.new_empty(query.shape), shares
    fields = _clauses(support, labels, query, clauses, margin, scale)
    launch(PROTOTYPES, True, support, (*fields, grad, *outputs))
    return outputs


def svm_fit(launch: Launch, x: Tensor, labels: Tensor, c: float) -> tuple[Tensor, Tensor]:
    batch, rows, width = x.shape
    w, b = x.new_empty(batch, width), x.new_empty(batch)
    launch(SVM, False, x, (batch, rows, width, c, x, labels, w, b))
    return w, b


def margin_or(launch: Launch, logits: Tensor, margin: Number) -> Tensor:
    *rows, width = logits.shape
    out = logits.new_empty(rows)
    launch(MARGIN_OR, False, logits, (out.numel(), width, logits.contiguous(), *_scalar(margin, logits), out))
    return out


def margin_or_backward(launch: Launch, grad: Tensor, logits: Tensor, margin: Number) -> Tensor:
    logits = logits.contiguous()
    out = torch.empty_like(logits)
    fields = (grad.numel(), logits.shape[-1], logits, *_scalar(margin, logits), out, grad.contiguous())
    launch(MARGIN_OR, True, logits, fields)
    return out


def inside(launch: Launch, logits: Tensor, sets: Tensor, *grad: Tensor) -> Tensor:
    n_sets, n_classes = sets.shape
    out = logits.new_empty((*logits.shape[:-1], n_classes if grad else n_sets))
    if out.numel():
        rows = out.numel() // out.shape[-1]
        launch(INSIDE, bool(grad), logits, (rows, n_classes, n_sets, logits.contiguous(), sets, out, *grad))
    return out


def inside_backward(launch: Launch, grad: Tensor, logits: Tensor, sets: Tensor) -> Tensor:
    return inside(launch, logits, sets, grad.contiguous())
