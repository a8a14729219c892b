"""Registers the built-in backbones."""

from ctx_core.hooks import Factory, hookimpl, lazy

OPEN_CLIP = "ctx_backbones.clip:OpenClip"
TIMM = "ctx_backbones.timm_models:Timm"
CLIP_B32 = "timm/vit_base_patch32_clip_224.openai"


@hookimpl
def ctx_backbones() -> dict[str, Factory]:
    return {
        "clip-rn50": lazy(OPEN_CLIP, "OpenAI CLIP ResNet-50, the paper's", "timm/resnet50_clip.openai"),
        "clip-vit-b32": lazy(OPEN_CLIP, "OpenAI CLIP ViT-B/32", CLIP_B32),
        "siglip2-b16": lazy(OPEN_CLIP, "SigLIP 2 ViT-B/16; sees the whole frame", "timm/ViT-B-16-SigLIP2", CLIP_B32),
        "dino-b16": lazy(TIMM, "DINO ViT-B/16, the paper's", "vit_base_patch16_224.dino"),
        "dinov2-s": lazy(TIMM, "DINOv2 ViT-S/14 at 224 px", "vit_small_patch14_dinov2.lvd142m", 224),
        "pixels": lazy("ctx_backbones.pixels:Pixels", "The image itself at 16 x 16; needs no download"),
        "open_clip:": lazy(OPEN_CLIP, "Any open_clip model: a hub repository or a local folder"),
        "paper:": lazy("ctx_backbones.paper:as_in_paper", "Any of these with the Bongard paper's views and DINO input"),
        "timm:": lazy(TIMM, "Any timm model: its name, a hub repository or a local folder"),
    }
