"""The supports of a batch of episodes, on the channels that are worth a closer look."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.backbones import Channel

SHORTLIST = 160  # channels
UNKNOWN_RESOLUTION = 0.6  # in standard deviations of the supports
PRIOR_POWER = 0.3  # priors are written down by feel, and trusted this far


class Channels(NamedTuple):
    """`Channel`s as tensors [D]."""

    log_prior: Tensor
    resolution: Tensor
    absent: Tensor  # NaN for a channel that always applies

    @classmethod
    def of(cls, channels: Sequence[Channel], device: torch.device) -> Self:
        rows = [(each.prior, each.resolution, torch.nan if each.absent is None else each.absent) for each in channels]
        prior, resolution, absent = torch.tensor(rows, dtype=torch.float32, device=device).T.contiguous()
        return cls((PRIOR_POWER * prior.log()).log_softmax(0), resolution, absent)


class Shortlist(NamedTuple):
    """K channels of each episode. Along a dimension of 2, the positives come first."""

    channel: Tensor  # [B, K] among all channels
    values: Tensor  # [B, K, S] NaN where the channel does not apply, and for padding
    sides: Tensor  # [B, 2, S] each support's weight on its side. The sides weigh the same, and together S.
    deviation: Tensor  # [B, K, 2]
    range: Tensor  # [B, K]
    log_prior: Tensor  # [B, K]
    resolution: Tensor  # [B, K]
    absent: Tensor  # [B, K]

    @classmethod
    def of(cls, support: Tensor, labels: Tensor, channels: Channels) -> Self:
        """Those on which two Gaussians, one a side, explain support [B, S, D] best compared with one."""
        member = torch.stack([labels == 1, labels == 0], 1).float()
        sides = F.normalize(member, p=1, dim=2) * member.sum((1, 2), keepdim=True) / 2
        applies = torch.ne(support, channels.absent, out=torch.empty_like(support)).mul_((labels >= 0)[..., None])
        masked = support * applies
        count = sides @ applies  # [B, 2, D]
        share = (count + 1e-6).reciprocal_()
        mean = (sides @ masked).mul_(share)
        centred = masked.sub_((member.mT @ mean).mul_(applies))
        variance = (sides @ centred.square_()).mul_(share)

        (left, right), total = count.unbind(1), count.sum(1) + 1e-6
        apart = left * right * ((mean[:, 0] - mean[:, 1]) / total).square_()
        pooled = (count * variance).sum(1) / total + apart
        floor = (0.3 * channels.resolution).square() + 0.05 * pooled + 1e-12
        ratio = total * (pooled + floor).log_() - (count * (variance + floor[:, None]).log_()).sum(1)
        merit = ratio / 2 + channels.log_prior + 2 * torch.maximum(left, right) - 1e3 * (pooled < 1e-10)
        index = merit.topk(min(SHORTLIST, merit.shape[1]), sorted=False).indices

        def listed(tensor: Tensor) -> Tensor:
            return tensor.gather(2, index[:, None].expand(-1, tensor.shape[1], -1)).mT

        values = listed(support).where(listed(applies) > 0, torch.nan)
        spread = values.nan_to_num(-torch.inf).amax(2) - values.nan_to_num(torch.inf).amin(2)
        resolution = channels.resolution[index]
        resolution = resolution.where(resolution > 0, UNKNOWN_RESOLUTION * pooled.gather(1, index).sqrt() + 1e-9)
        moments = listed(variance).sqrt(), spread.clamp_min(1e-9)
        return cls(index, values, sides, *moments, channels.log_prior[index], resolution, channels.absent[index])
