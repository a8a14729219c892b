"""Fused C++ SIMD and CUDA kernels for few-shot concept learning. `reference` has each in plain torch."""

from ctx_ops import reference
from ctx_ops.functional import clause_scores, inside, margin_or, prototype_scores, standardize, svm_fit
from ctx_ops.internals import cpu_has_bf16, frozen_convolution, frozen_linear
from ctx_ops.launcher import build_info, has_kernels

__all__ = [
    "build_info",
    "clause_scores",
    "cpu_has_bf16",
    "frozen_convolution",
    "frozen_linear",
    "has_kernels",
    "inside",
    "margin_or",
    "prototype_scores",
    "reference",
    "standardize",
    "svm_fit",
]
