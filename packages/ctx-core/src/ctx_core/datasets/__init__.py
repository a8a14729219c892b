"""A dataset lists images and says how they form episodes. It holds no pixels."""

from ctx_core.datasets.base import (
    Classes,
    Dataset,
    Embedded,
    Problem,
    Problems,
    Reader,
    ReadOptions,
    problems_from,
)
from ctx_core.datasets.recognition import read_dataset

__all__ = [
    "Classes",
    "Dataset",
    "Embedded",
    "Problem",
    "Problems",
    "ReadOptions",
    "Reader",
    "problems_from",
    "read_dataset",
]
