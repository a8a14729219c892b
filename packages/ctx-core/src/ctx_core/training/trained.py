"""A backbone with the weights that a run gave it."""

import hashlib
import os
import random
from collections.abc import Callable, Mapping
from functools import cached_property

import torch
from PIL import Image
from torch import Tensor, nn

from ctx_core.backbones import Backbone
from ctx_core.resolve.models import Run, load_backbone
from ctx_core.runtime import Runtime
from ctx_core.storage import reading

PREFIX = "encoder."


class TrainedBackbone(Backbone):
    """A backbone with the weights that a run gave it. `base` gives the preprocessing and the architecture."""

    def __init__(self, base: Backbone, weights: Mapping[str, Tensor], run: Run) -> None:
        self.base: Backbone = base.base if isinstance(base, TrainedBackbone) else base
        self.weights = {name: tensor.detach().cpu() for name, tensor in weights.items()}
        self.path, self.name = run.path, os.path.abspath(run.path)
        self.size, self.batch_size, self.grey = base.size, base.batch_size, base.grey

    @classmethod
    def stored_in(cls, run: Run, tensors: Mapping[str, Tensor], base: str) -> "TrainedBackbone":
        """From a run's tensors, of which those under `encoder.` are the weights of the backbone named `base`."""
        weights = {name.removeprefix(PREFIX): tensor for name, tensor in tensors.items() if name.startswith(PREFIX)}
        return cls(load_backbone(base), weights, run)

    def tensors(self) -> dict[str, Tensor]:
        """The weights, as `stored_in` reads them."""
        return {PREFIX + name: tensor for name, tensor in self.weights.items()}

    @cached_property
    def _digest(self) -> str:
        digest = hashlib.sha256()
        for name, tensor in sorted(self.weights.items()):
            digest.update(name.encode())
            digest.update(tensor.contiguous().reshape(-1).view(torch.uint8).numpy().data)
        return digest.hexdigest()[:32]

    def fingerprint(self) -> str:
        return f"{self.base.fingerprint()} trained {self._digest}"

    def store_key(self) -> str:
        return f"{self.base.store_key()} trained {self._digest}"

    def preprocess(self, image: Image.Image) -> Tensor:
        return self.base.preprocess(image)

    def augment(self, image: Image.Image, rng: random.Random) -> Tensor:
        return self.base.augment(image, rng)

    def module(self) -> nn.Module:
        module = self.base.module()
        with reading(self.path, "run"):
            module.load_state_dict(self.weights)
        return module

    def accelerate(self, module: nn.Module, runtime: Runtime) -> Callable[[Tensor], Tensor]:
        return self.base.accelerate(module, runtime)
