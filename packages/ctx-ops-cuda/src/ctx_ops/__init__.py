"""Fused C++ SIMD and CUDA kernels for few-shot concept learning. `reference` has each in plain torch."""

from ctx_ops import reference
from ctx_ops.encoders import Int16Matrix, Int16Products, self_attention
from ctx_ops.functional import (
    clause_scores,
    inside,
    margin_or,
    prototype_scores,
    prototype_scores_by_rows,
    standardize,
    svm_fit,
)
from ctx_ops.internals import frozen_convolution, frozen_linear
from ctx_ops.launcher import build_info, cpu_precision, has_kernels
from ctx_ops.search import best_readings, nearest

__all__ = [
    "Int16Matrix",
    "Int16Products",
    "best_readings",
    "build_info",
    "clause_scores",
    "cpu_precision",
    "frozen_convolution",
    "frozen_linear",
    "has_kernels",
    "inside",
    "margin_or",
    "nearest",
    "prototype_scores",
    "prototype_scores_by_rows",
    "reference",
    "self_attention",
    "standardize",
    "svm_fit",
]
