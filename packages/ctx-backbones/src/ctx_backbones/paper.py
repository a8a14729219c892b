"""`paper:NAME`: a photo backbone with the inputs that Raghuraman et al.'s program gives it."""

import copy
from dataclasses import replace

from ctx_backbones.photos import PhotoBackbone
from ctx_backbones.timm_models import Timm
from ctx_backbones.views import paper_view
from ctx_core import Backbone, load_backbone

DINO_MEAN, DINO_STD = (0.472, 0.453, 0.410), (0.277, 0.268, 0.285)


def as_in_paper(name: str) -> Backbone:
    """With their training views, and for DINO their preprocessing. Any other kind of backbone stays as it is."""
    base = load_backbone(name)
    if not isinstance(base, PhotoBackbone) or base.view is paper_view:
        return base
    backbone = copy.copy(base)
    backbone.name, backbone.view = f"paper:{base.name}", paper_view
    if isinstance(backbone, Timm) and backbone.source.endswith(".dino"):
        backbone.preprocessing = replace(base.preprocessing, crop_share=1.0, mean=DINO_MEAN, std=DINO_STD)
    return backbone
