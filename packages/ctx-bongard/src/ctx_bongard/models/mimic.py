"""SVM-Mimic, Prototype-Mimic, and the set-to-set ablation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

import ctx_ops
from ctx_bongard.models.transformer import SetTransformer
from ctx_bongard.models.whitening import Whitening
from ctx_core import BaseClassifier, CtxError, Runtime
from ctx_core.classifiers import distance_to_hyperplane

Kind = Literal["svm", "prototype", "set_to_set"]
MAX_CHANNELS = 8192  # the weights grow with its square


@dataclass(frozen=True)
class Architecture:
    """The defaults are those of Raghuraman et al."""

    kind: Kind
    channels: int
    depth: int = 6
    heads: int = 8
    head_width: int = 64
    anchored: bool = False  # start from the teacher's method on the student's supports, and learn a correction
    trust: float = 1.0  # the share of that correction that is applied after training
    anchor_c: float = 0.7  # D times the C of the SVM that it starts from

    def __post_init__(self) -> None:
        if self.channels > MAX_CHANNELS:
            raise CtxError(f"A mimic reads up to {MAX_CHANNELS:,} channels, not {self.channels:,}. Reduce them first.")

    @property
    def name(self) -> str:
        """The name of its trainer."""
        return self.kind if self.kind == "set_to_set" else f"{self.kind}_mimic"

    @property
    def width(self) -> int:
        return self.heads * self.head_width if self.anchored else self.channels


class Mimic(nn.Module):
    """From standardized supports to a rule: [B, 1, D + 1], the hyperplane [w, b]; or [B, 2, D], the prototypes."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture, self.kind = architecture, architecture.kind
        channels, width = architecture.channels, architecture.width
        self.sides = nn.Parameter(torch.empty(2, width).normal_(std=0.02))  # negative, positive
        self.task = nn.Parameter(torch.empty(width).normal_(std=0.02))
        self.blocks = SetTransformer(width, architecture.depth, architecture.heads, architecture.head_width)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, channels + (self.kind == "svm")))
        if architecture.anchored:
            self.whitening, self.narrow = Whitening(channels), nn.Linear(channels, width)
            for parameter in self.head[1].parameters():
                nn.init.zeros_(parameter)

    def standardize(self, support: Tensor, labels: Tensor, query: Tensor) -> tuple[Tensor, Tensor]:
        """With the statistics of the labelled supports. The anchored model whitens, and then only centres."""
        if not self.architecture.anchored:
            return ctx_ops.standardize(support, query, labels >= 0)
        support, query = self.whitening(support), self.whitening(query)
        centre = side_means(support, labels).mean(1, keepdim=True)
        return support - centre, query - centre

    def forward(self, support: Tensor, labels: Tensor) -> Tensor:
        positive = labels[..., None] == 1
        tokens = self.narrow(support) * (2 * positive - 1) if self.architecture.anchored else support
        tokens = tokens + torch.where(positive, self.sides[1], self.sides[0])
        tasks = self.task + self.sides if self.kind == "prototype" else self.task[None]
        tokens = torch.cat([tokens, tasks.expand(len(tokens), -1, -1)], 1)
        visible = F.pad(labels >= 0, (0, len(tasks)), value=True)
        if self.kind == "set_to_set":
            return side_means(self.blocks(tokens, visible, slice(-1)), labels).float()
        rule = self.head(self.blocks(tokens, visible, slice(-len(tasks), None))).float()
        if not self.architecture.anchored:
            return rule
        channels, trust = self.architecture.channels, 1 if self.training else self.architecture.trust
        anchor = closed_form(self.kind, support, labels, self.architecture.anchor_c / channels).float()
        anchor[..., channels:].zero_()  # the sides are centred already, and an intercept would favour the larger
        return F.normalize(anchor, dim=-1) + rule * (trust / channels**0.5)

    def score(self, rule: Tensor, query: Tensor) -> Tensor:
        """[B, Q], for standardized queries."""
        if self.kind == "svm":
            return distance_to_hyperplane(query, rule[:, 0, :-1], rule[:, 0, -1])
        cosines = F.normalize(query, dim=-1) @ F.normalize(rule, dim=-1).mT
        return cosines[..., 1] - cosines[..., 0]


def restore_mimic(tensors: Mapping[str, Tensor], architecture: Mapping[str, Any]) -> Mimic:
    """From a run's tensors named `mimic.*`."""
    weights = {name.removeprefix("mimic."): t for name, t in tensors.items() if name.startswith("mimic.")}
    stated = Architecture(**architecture)
    block = stated.width * (stated.width + stated.heads * stated.head_width)
    if not 0 < stated.depth * block + stated.channels**2 <= sum(tensor.numel() for tensor in weights.values()):
        raise ValueError("it describes a larger model than it holds")
    with torch.random.fork_rng([]):
        mimic = Mimic(stated)
    mimic.load_state_dict(weights)
    return mimic.eval()


def closed_form(kind: Kind, support: Tensor, labels: Tensor, c: float = 1.0) -> Tensor:
    """The teacher's rule, shaped as a mimic's."""
    if kind != "svm":
        return side_means(support, labels)
    w, b = ctx_ops.svm_fit(support, labels, c)
    return torch.cat([w, b[:, None]], 1)[:, None]


def side_means(support: Tensor, labels: Tensor) -> Tensor:
    """[B, 2, D]: the mean negative and the mean positive."""
    weights = torch.stack([labels == 0, labels == 1], 1).float()
    return weights / weights.sum(-1, keepdim=True).clamp_min(1) @ support


@dataclass
class MimicClassifier(BaseClassifier):
    """A mimic as a classifier of raw features, which may be on any device. It computes in fp32."""

    mimic: Mimic
    runtime: Runtime
    norm = "support"

    @torch.no_grad()
    def __call__(self, support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
        if support.shape[-1] != (channels := self.mimic.architecture.channels):
            raise CtxError(
                f"This run reads features of {channels} channels, not {support.shape[-1]}. "
                "Use the backbone it was trained on."
            )
        home, device = query.device, self.runtime.device
        labels = labels.to(device)
        support = support.to(device).float().masked_fill(labels[..., None] < 0, 0)
        support, query = self.mimic.standardize(support, labels, query.to(device).float())
        return self.mimic.score(self.mimic(support, labels), query).to(home)
