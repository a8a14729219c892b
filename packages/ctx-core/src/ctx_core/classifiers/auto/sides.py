"""Which supports count, and for which side."""

import functools

import torch
from torch import Tensor


class Sides:
    """From support [B, S, D] and labels [B, S]. Padding, and repeats of a support on one side, have no weight."""

    def __init__(self, support: Tensor, labels: Tensor) -> None:
        self.kept = (labels >= 0) & ~_repeats(support, labels)  # [B, S]
        self.member = torch.stack([self.kept & (labels == 1), self.kept & (labels == 0)], 1).float()  # [B, 2, S]
        self.sign = self.member[:, 0] - self.member[:, 1]  # [B, S]
        self.count = self.member.sum(-1).clamp_min(1)  # [B, 2]
        self.share = self.member / self.count[..., None]  # [B, 2, S]; each side sums to 1
        self.balance = self.share.mean(1, keepdim=True)  # [B, 1, S]; both sides weigh the same
        self.freedom = self.count.sum(1, keepdim=True) - 2  # [B, 1]

    def means(self, values: Tensor) -> Tensor:
        """[B, 2] from values [B, S]: over the positives, then over the negatives."""
        return (self.share @ values[..., None])[..., 0]

    def variances(self, values: Tensor) -> Tensor:
        """[B, 2], likewise."""
        return (self.share * (values[:, None] - self.means(values)[..., None]).square()).sum(-1)


def _repeats(support: Tensor, labels: Tensor) -> Tensor:
    """[B, S]: whether an earlier support has the same label and features, judged by an integer hash of their bits."""
    bits = support.detach().contiguous().view(torch.int32)
    keys = (bits * _hash_factors(support.shape[-1], support.device)).sum(-1) + labels
    return (keys[:, :, None] == keys[:, None]).tril_(-1).any(-1)


@functools.cache
def _hash_factors(width: int, device: torch.device) -> Tensor:
    return (torch.randint(1 << 62, (width,), generator=torch.Generator().manual_seed(0)) | 1).to(device)
