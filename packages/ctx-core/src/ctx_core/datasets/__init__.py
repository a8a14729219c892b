"""A dataset lists images and says how they form episodes. It holds no pixels."""

from ctx_core.datasets.base import Classes, Dataset, Embedded, Problem, Problems, Reader, ReadOptions, problems_from
from ctx_core.datasets.folders import ClassFolders
from ctx_core.datasets.inputs import Data, as_dataset
from ctx_core.datasets.recognition import read_dataset

__all__ = [
    "ClassFolders",
    "Classes",
    "Data",
    "Dataset",
    "Embedded",
    "Problem",
    "Problems",
    "ReadOptions",
    "Reader",
    "as_dataset",
    "problems_from",
    "read_dataset",
]
