"""What fit_ways.py may see, and what measure_ways.py tests on. FEATURES is a folder of SET-BACKBONE.safetensors."""

from pathlib import Path

from ctx_core import Embedded
from ctx_core.datasets import as_dataset

BACKBONE, SHOTS = "siglip2-b16", (1, 4, 16)
TUNING, HELD_OUT = ("actions", "birds", "aerial", "steel"), ("textures", "coffee")
UNION_TUNING = (("birds", BACKBONE), ("aerial", BACKBONE), ("cifar100", "dinov2-s"))
UNION_HELD_OUT = (("actions", BACKBONE), ("textures", BACKBONE), ("steel", BACKBONE))
UNION, UNION_SHOTS = 3, (6, 12, 24)


def load(folder: Path, name: str, backbone: str = BACKBONE) -> Embedded:
    return as_dataset(folder / f"{name}-{backbone}.safetensors")


def half(dataset: Embedded, first: bool) -> Embedded:
    """The first half of the classes is tuned on."""
    names, labels = dataset.layout.names, dataset.layout.labels
    middle = (len(names) + 1) // 2
    part = dataset.take([row for row, label in enumerate(labels) if (label < middle) == first])
    part.layout.names = names[:middle] if first else names[middle:]
    part.layout.labels = [label if first else label - middle for label in part.layout.labels]
    return part
