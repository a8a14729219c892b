"""A run as a predictor, and the backbones that a predictor reads."""

import os
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor

from ctx_core.backbones import Backbone, BackboneId
from ctx_core.errors import CtxError
from ctx_core.predictors import Predictor
from ctx_core.resolve.fingerprints import check_fingerprint
from ctx_core.resolve.models import Model, load_backbone
from ctx_core.storage.store import FeatureStore


class RunPredictor(Predictor):
    """The fixed classes of a run, with its outputs checked."""

    def __init__(self, path: str | Path, model: Model) -> None:
        if model.labeller is None:
            role = "`classifier`" if model.classifier else "`backbone`"
            raise CtxError(f"{path} knows no classes of its own. Learn a concept from examples, with it as {role}.")
        self.path, self.labeller = path, model.labeller
        self.classes, self.backbones = list(model.labeller.classes), [BackboneId.of(model.backbone)]
        if isinstance(model.labeller, Predictor):
            self.exclusive, self.even_odds = model.labeller.exclusive, model.labeller.even_odds

    def log_probabilities(self, features: Tensor) -> Tensor:
        try:
            if isinstance(self.labeller, Predictor):
                logs = self.labeller.log_probabilities(features)
            else:
                logs = self.labeller(features).float().clamp_min(1e-30).log()
        except (RuntimeError, ValueError) as error:
            if self.backbones[0].name:
                raise
            width = features.shape[1]
            raise CtxError(f"{self.path} was not trained on features of {width} channels ({error}).") from error
        if logs.shape != (len(features), len(self.classes)):
            raise CtxError(f"{self.path} gave shape {list(logs.shape)}, not one probability for each class.")
        return logs.to(features.device)

    def out_of_distribution(self, features: Tensor) -> Tensor:
        if isinstance(self.labeller, Predictor):
            return self.labeller.out_of_distribution(features)
        return super().out_of_distribution(features)


def find_backbones(wanted: Sequence[BackboneId], named: str | Path | Backbone | None = None) -> list[Backbone | None]:
    """Each with the weights that were recorded. `named` stands in for one that has moved or was never known."""
    stand_in = BackboneId.of(load_backbone(named) if named else None)
    if not {None, stand_in.fingerprint} & {each.fingerprint for each in wanted}:
        check_fingerprint("The concept or run", wanted[0], stand_in)
    return [stand_in.loaded if each.fingerprint in (None, stand_in.fingerprint) else _find(each) for each in wanted]


def _find(wanted: BackboneId) -> Backbone:
    if wanted.loaded:
        return wanted.loaded
    if _is_strange(name := str(wanted.name)):
        raise CtxError(f"The concept needs the backbone {name}, which is new here. If you trust it, give `backbone`.")
    try:
        backbone = load_backbone(name)
    except CtxError as error:
        raise CtxError(f"The concept needs the backbone {name}; if it moved, give `backbone`. {error}") from error
    check_fingerprint("The concept", wanted, BackboneId.of(backbone)._replace(name=name))
    return backbone


def _is_strange(name: str) -> bool:
    """Whether it names a hub repository that was never used here. A file alone must not choose what is downloaded."""
    _, colon, source = name.partition(":")
    if not colon or os.path.isdir(source) or os.path.isdir(name):
        return False
    with FeatureStore() as store:
        return not any(space.startswith(f"{name} (") for space, _ in store.contents())
