"""`quick`: a cheap backbone glances at every new image, and the full one looks where that could change the answer."""

import logging

import torch
from torch import Tensor

from ctx_core.backbones import Backbone
from ctx_core.concepts.batches import Part, Stream
from ctx_core.concepts.decisions import Decisions, Wishes, decide
from ctx_core.concepts.looks import Looks
from ctx_core.features.cache import CachedBackbone
from ctx_core.images import ImageRef
from ctx_core.predictors import Predictor

FEWEST = 256  # new images; fewer are soon encoded in full
DEPTH, LEAST, MOST = 1.75, 0.05, 0.25  # full looks go this many times as deep as the matches, within these shares,
SHALLOWEST = 240  # and at least this deep, as fewer may not show that the concept is there
ROUNDS, STEP, SETTLED = 12, 0.2, 0.08  # a round takes a STEP of that depth, until it is spent or only SETTLED is left
log = logging.getLogger(__name__)


class Estimated(Stream):
    """A stream that encodes nothing: what has had only a glance gets estimated features."""

    def __init__(self, stream: Stream, looks: Looks) -> None:
        super().__init__(stream.sources, stream.wanted, stream.backbones, stream.runtime, stream.regions)
        self.looks = looks

    def _encoded(self, found: list[ImageRef], together: bool) -> Part:
        return self.looks.part(found)


def glance_for(stream: Stream) -> Backbone | None:
    backbone, *others = stream.backbones
    return backbone.glance() if backbone and not others else None


def looked_at_quickly(stream: Stream, predictor: Predictor, wishes: Wishes) -> Stream:
    """Searches the estimates, encodes the images that matter most, and repeats with the better estimates."""
    if not (cheap := glance_for(stream)):
        log.warning("No cheaper encoder stands in for this one, so `quick` changes nothing.")
        return stream
    looks = Looks(stream, CachedBackbone(cheap, stream.runtime))
    if len(looks.new) < FEWEST or not looks.glance():
        return stream
    spent = 0
    for _ in range(ROUNDS):
        images, decisions = _search(Estimated(stream, looks), predictor, wishes)
        rows = _worth_a_look(decisions).tolist()
        unseen = [row for row in rows if looks.is_estimated(images[row])]
        if spent >= len(rows) or len(unseen) <= SETTLED * len(rows):
            looks.look([images[row] for row in unseen if decisions.match[row]][: round(STEP * len(rows))])
            break
        chosen = unseen[: min(round(STEP * len(rows)) + 1, len(rows) - spent)]
        looks.look([images[row] for row in chosen])
        spent += len(chosen)
    left = f"{sum(map(looks.is_estimated, looks.new)):,} of {len(looks.new):,}"
    log.info("`quick` only glanced at %s new images, so their places are estimates.", left)
    return Estimated(stream, looks)


def _search(stream: Stream, predictor: Predictor, wishes: Wishes) -> tuple[list[ImageRef], Decisions]:
    search = predictor.search(stream.sample, stream.runtime)
    batches = list(stream.map(search))
    scores = torch.cat([scored.scores for _, scored in batches])
    decisions, _ = decide(predictor, search.judge(scores), scores, wishes)
    return [image for batch, _ in batches for image in batch.images], decisions


def _worth_a_look(decisions: Decisions) -> Tensor:
    """Rows, most urgent first: the likeliest or, where too many match for that, the most doubtful."""
    count, matches = len(decisions.match), int(decisions.match.sum())
    urgency = decisions.logit if matches < MOST * count else -decisions.margin
    return urgency.topk(round(min(max(DEPTH * matches, LEAST * count, SHALLOWEST), MOST * count))).indices
