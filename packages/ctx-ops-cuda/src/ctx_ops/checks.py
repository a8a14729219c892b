"""What each kernel demands of its arguments. None of these reads values, so none waits for a device."""

import math

import torch
from torch import Tensor

MOST_SVM_POINTS = 32_768  # their Gram matrix takes 4 GB


def _describe(x: Tensor) -> str:
    return f"{x.dtype} {list(x.shape)} on {x.device}"


def _features(name: str, x: Tensor) -> torch.Size:
    shape = x.shape
    if len(shape) != 3 or not x.is_floating_point():
        raise ValueError(f"{name} must be floating point [B,S,D], not {_describe(x)}")
    return shape


def _episodes(support: Tensor, query: Tensor) -> tuple[int, int]:
    batch, rows, width = _features("support", support)
    shape = query.shape
    fits = len(shape) == 3 and shape[0] == batch and shape[2] == width
    if not fits or query.dtype is not support.dtype or query.device != support.device:
        raise ValueError(f"query must be [B,Q,D] to match support, {_describe(support)}, not {_describe(query)}")
    return batch, rows


def _one_each(name: str, x: Tensor, dtype: torch.dtype, shape: tuple[int, int], like: Tensor) -> None:
    if x.dtype != dtype or x.shape != shape or x.device != like.device:
        raise ValueError(f"{name} must be {dtype} {list(shape)} on {like.device}, not {_describe(x)}")


def _logits(logits: Tensor) -> None:
    if logits.dim() == 0 or not logits.dtype.is_floating_point:
        raise ValueError(f"logits must be floating point [...,N], not {_describe(logits)}")


def _number(name: str, x: float | Tensor, like: Tensor) -> None:
    if type(x) is float or not isinstance(x, Tensor):
        return
    if x.dim() != 0 or not (x.is_cpu or x.device == like.device):
        raise ValueError(f"{name} must be a number, or a 0-d tensor on the CPU or {like.device}, not {_describe(x)}")


def standardize(support: Tensor, query: Tensor, mask: Tensor | None) -> None:
    shape = _episodes(support, query)
    if mask is not None:
        _one_each("mask", mask, torch.bool, shape, support)


def prototype_scores(support: Tensor, labels: Tensor, query: Tensor, n_classes: int, standardize: bool) -> None:
    _one_each("labels", labels, torch.int64, _episodes(support, query), support)
    if n_classes < 1:
        raise ValueError(f"there must be at least one class, not {n_classes}")


def svm_fit(x: Tensor, labels: Tensor, c: float) -> None:
    batch, rows, _ = _features("x", x)
    _one_each("labels", labels, torch.int64, (batch, rows), x)
    if not 0 < c < math.inf:
        raise ValueError(f"c must be positive and finite, not {c}")
    if rows > MOST_SVM_POINTS:
        raise ValueError(f"svm_fit takes at most {MOST_SVM_POINTS:,} points an episode, not {rows:,}")


def margin_or(logits: Tensor, margin: float | Tensor) -> None:
    _logits(logits)
    _number("margin", margin, logits)


def inside(logits: Tensor, sets: Tensor) -> None:
    _logits(logits)
    if sets.dtype != torch.bool or sets.shape[1:] != logits.shape[-1:] or sets.device != logits.device:
        raise ValueError(f"sets must be torch.bool [H,{logits.shape[-1]}] on {logits.device}, not {_describe(sets)}")


def clause_scores(
    support: Tensor, labels: Tensor, query: Tensor, clauses: Tensor, margin: float | Tensor, scale: float | Tensor
) -> None:
    if clauses.dim() != 2 or clauses.device != support.device:
        raise ValueError(f"clauses must be [R,C] on {support.device}, not {_describe(clauses)}")
    prototype_scores(support, labels, query, clauses.shape[1], True)
    _number("margin", margin, support)
    _number("scale", scale, support)


def are_rows(features: Tensor, *tables: Tensor) -> bool:
    """Whether each is a matrix of int64 on the CPU that points only inside features [N,D]."""
    if features.ndim != 2 or not all(x.ndim == 2 and x.dtype == torch.int64 and x.is_cpu and x.numel() for x in tables):
        return False
    return all(low >= 0 and high < len(features) for low, high in map(torch.aminmax, tables))
