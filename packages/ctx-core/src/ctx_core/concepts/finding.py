"""`find`: learns and predicts in one step."""

import logging
from pathlib import Path

from ctx_core import distributed
from ctx_core.backbones import Backbone
from ctx_core.concepts.files import CONCEPT_FILE
from ctx_core.concepts.learning import learn
from ctx_core.concepts.prediction import predict
from ctx_core.concepts.ranking import Ranking
from ctx_core.concepts.review import Review
from ctx_core.datasets.inputs import Data
from ctx_core.errors import CtxError

log = logging.getLogger(__name__)


def find(
    *images: Data,
    text: str | None = None,
    pos: Data | None = None,
    neg: Data | None = None,
    out: str | Path | None = None,
    force: bool = False,
    quick: bool = False,
    threshold: float | None = None,
    prior: float | None = None,
    backbone: str | Path | Backbone | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Ranking:
    """Ranks images by what `text` says, `pos` has and `neg` lacks. With `out`, the concept is also saved."""
    if pos is None and not (text or "").strip():
        raise CtxError("Say what to look for, with `text` or `pos`.")
    if out:
        CONCEPT_FILE.check(Path(out), force)
    concept = learn(pos, neg, text=text, backbone=backbone, device=device, precision=precision)
    review = concept.review or Review()
    for suspect in review.suspects:
        log.warning("The %s example %s looks %s.", suspect.label, suspect.path, suspect.looks_like)
    if concept.names and not text:
        log.info("The examples look like: %s.", ", ".join(concept.names))
    ranking = predict(
        concept, *images, quick=quick, threshold=threshold, prior=prior, device=device, precision=precision
    )
    ranking.skipped = list(dict.fromkeys(review.skipped + ranking.skipped))
    if out and distributed.rank() == 0:
        concept.save(out, force=force)
    return ranking
