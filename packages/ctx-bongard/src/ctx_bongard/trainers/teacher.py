"""The student sees a few supports, some mislabelled. The teacher sees all of them, and the queries too."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_bongard.models.mimic import Mimic, closed_form
from ctx_core import Runtime
from ctx_core.episodes import side_labels

FEWEST_KEPT = 2
NOISY_SHARE = 0.25
COSINE_SCALE = 10.0


def student_labels(count: int, shots: int, dropout: bool, noise: bool, device: torch.device) -> Tensor:
    """Labels [count, 2, shots] for supports in random order, positives first, with -1 where one is dropped.

    Dropout keeps m a side, uniform from 2 to all. Noise swaps a pair's labels in a quarter of batches, if m > 2.
    """
    kept = torch.randint(min(FEWEST_KEPT, shots) if dropout else shots, shots + 1, (), device=device)
    noisy = (torch.rand((), device=device) < NOISY_SHARE * noise) & (kept > FEWEST_KEPT)
    position = torch.arange(shots, device=device)
    labels = side_labels(count, shots, shots, device).view(count, 2, shots)
    return torch.where(position < kept, labels ^ (noisy & (position == 0)), -1)


def mimic_loss(mimic: Mimic, features: Tensor, labels: Tensor, runtime: Runtime) -> Tensor:
    """For raw features [B, 2, shots + 1, D], positives first and each side's query last, and `student_labels`.

    One minus the cosine to the teacher's rule, summed over the rule's vectors. Both see features standardized
    with the student's statistics. Set-to-set has no teacher: its loss is cross-entropy on the queries.
    """
    count, _, shots = labels.shape
    features, labels = features.detach().float(), labels.flatten(1)
    support, query = mimic.standardize(features[:, :, :-1].flatten(1, 2), labels, features[:, :, -1])
    query_labels = side_labels(count, 1, 1, labels.device)
    # A CPU saves the work on dropped supports. A GPU masks them, which keeps the shapes fixed.
    kept = (labels >= 0).any(0) if labels.is_cpu else slice(None)
    with runtime.autocast():
        rule = mimic(support[:, kept], labels[:, kept])
    if mimic.kind == "set_to_set":
        return F.binary_cross_entropy_with_logits(COSINE_SCALE * mimic.score(rule, query), query_labels.float())

    truth = torch.cat([side_labels(count, shots, shots, labels.device), query_labels], 1)
    target = closed_form(mimic.kind, torch.cat([support, query], 1), truth)
    return (1 - F.cosine_similarity(rule, target, dim=-1)).sum(1).mean()
