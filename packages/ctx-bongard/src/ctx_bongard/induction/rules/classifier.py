"""The classifier that users get as `rules`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ctx_bongard.induction.rules.episode import Channels, Shortlist
from ctx_bongard.induction.rules.explanation import Rule, explain
from ctx_bongard.induction.rules.posterior import Constants, Posterior
from ctx_bongard.induction.rules.search import candidates
from ctx_core import Backbone, BaseClassifier, CtxError
from ctx_core.backbones import Channel
from ctx_core.classifiers import State

NAMES = 3


class Rules(BaseClassifier):
    """Averages over threshold, interval and two-part rules on single features, each weighed by its evidence.

    The features are named by `channels`, which may be plain names; or else by the backbone, or by their numbers.
    """

    norm, calibrated = "none", True
    constants = Constants()

    def __init__(self, backbone: Backbone | None = None, channels: Sequence[Channel | str] = ()) -> None:
        self.backbone = backbone
        self._given = [Channel(each) if isinstance(each, str) else each for each in channels]
        self._tensors: dict[tuple[object, ...], Channels] = {}

    def __call__(self, support: Tensor, labels: Tensor, query: Tensor, /) -> Tensor:
        return self.posterior(support, labels).logits(query.float(), self.constants)

    def posterior(self, support: Tensor, labels: Tensor) -> Posterior:
        """From support [B, S, D] and labels [B, S]."""
        if (key := (self.backbone, support.shape[2], support.device)) not in self._tensors:
            self._tensors[key] = Channels.of(self.channels(support.shape[2]), support.device)
        support = support.float().where(labels[..., None] >= 0, 0) if (labels < 0).any() else support.float()
        shortlist = Shortlist.of(support, labels, self._tensors[key])
        return Posterior.of(shortlist, candidates(shortlist), self.constants)

    def explain(self, support: Tensor, labels: Tensor) -> list[Rule]:
        """The distinct rules that part support [S, D] by labels [S], likeliest first."""
        support, labels = support[labels >= 0].float(), labels[labels >= 0]
        return explain(self.posterior(support[None], labels[None]), support, labels, self.channels(support.shape[1]))

    def channels(self, count: int) -> Sequence[Channel]:
        """What it knows of features of this width."""
        named = self._given or (self.backbone.channels() if self.backbone else ())
        if named and len(named) != count:
            raise CtxError(f"The features have {count} channels, and {len(named)} are named.")
        return named or [Channel(f"channel {index}") for index in range(count)]

    def fit(self, support: Tensor, sides: Tensor) -> State:
        each = [self.posterior(support[None, side >= 0], side[None, side >= 0]) for side in sides]
        return {name: torch.cat(parts) for name, *parts in zip(Posterior._fields, *each, strict=True)}

    def score(self, state: State, support: Tensor, sides: Tensor, query: Tensor) -> Tensor:
        posterior = Posterior.stored(state or self.fit(support, sides), len(sides), support.shape[1])
        return posterior.logits(query.float().expand(len(sides), -1, -1), self.constants).T

    def names(self, support: Tensor, sides: Tensor) -> list[list[str]]:
        return [[rule.left for rule in self.explain(support, side)[:NAMES] if rule.credible] for side in sides]
