"""Zero-shot classification by the names alone (Radford et al., 2021)."""

from torch import Tensor
from torch.nn import functional as F

from ctx_core.backbones import DEFAULT_BACKBONE
from ctx_core.classifiers.base import MulticlassClassifier
from ctx_core.classifiers.ways import Ways
from ctx_core.errors import CtxError

LOGIT_SCALE = 100.0


class Text(MulticlassClassifier):
    """100 cos(query, name). It ignores the supports."""

    norm, needs_names = "l2", True

    def multiclass(self, support: Tensor, labels: Tensor, query: Tensor, ways: Ways) -> Tensor:
        if ways.text() is None:
            raise CtxError(
                "The classifier text reads only the classes' names. Evaluate it with `ways`, `class_names` "
                f"and a backbone that reads text, such as {DEFAULT_BACKBONE}."
            )
        return text_logits(F.normalize(query.float(), dim=-1), ways)


def text_logits(unit_query: Tensor, ways: Ways) -> Tensor:
    """[B, Q, C]; zero without names."""
    if (text := ways.text()) is None:
        return unit_query.new_zeros(*unit_query.shape[:2], ways.size)
    return LOGIT_SCALE * unit_query @ text.mT
