"""Fused kernels for few-shot concept learning."""

from ctx_ops import reference
from ctx_ops.reference import clause_scores, inside, margin_or, prototype_scores, standardize, svm_fit

__all__ = [
    "build_info",
    "clause_scores",
    "inside",
    "margin_or",
    "prototype_scores",
    "reference",
    "standardize",
    "svm_fit",
]


def build_info() -> dict[str, bool | str]:
    """What was compiled and what this machine can run."""
    return {"native": False, "isa": "none", "cuda_built": False, "cuda_available": False}
