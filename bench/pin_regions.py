"""Writes the region layout that ships for the default backbone. A new one makes users encode their photos again."""

import torch

import ctx_core
from ctx_backbones.windows import KIND, layout_path
from ctx_core import storage
from ctx_core.backbones import DEFAULT_BACKBONE
from ctx_core.classifiers.auto.words import WordSpace

GRID, SIDE, COUNT = 14, 3, 5  # patches along an edge, patches along a window, and windows along an edge
AXES = 320  # those along which the vocabulary's words differ most

if __name__ == "__main__":
    backbone = ctx_core.load_backbone(DEFAULT_BACKBONE)
    words = WordSpace.of_backbone(backbone, ctx_core.Runtime.choose("cpu"))
    starts = torch.linspace(0, GRID - SIDE, COUNT).round().tolist()
    boxes = torch.tensor([(x, y, x + SIDE, y + SIDE) for y in starts for x in starts]) / GRID
    tensors = {"boxes": boxes, "basis": words.axes[:, :AXES].half()}
    storage.write_tensors(layout_path(backbone.fingerprint()), KIND, tensors, {"backbone": backbone.name})
