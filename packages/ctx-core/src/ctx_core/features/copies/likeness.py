"""Tells a copy from a look-alike: laid over its original, a copy agrees in fine detail, and in one pose only."""

import torch
from torch import Tensor

from ctx_core.features.copies.registration import COARSE, FINE, agreement, is_upright, refine, search
from ctx_core.features.copies.thumbnails import Thumbnails

PAIRS_AT_ONCE = 128
WORTH_REFINING, WORTH_A_CLOSE_LOOK = 0.55, 0.45
PLAIN, DRAWN = 0.7, 0.9  # the flatness from which a picture is a thing on a plain ground, and a drawing
SAME_DRAWING, SAME_PATTERN = 0.93, 0.985
SLACK = 0.04  # of half the frame


def likeness(thumbnails: Tensor, pairs: Tensor) -> Tensor:
    """For pairs [M, 2] of rows of `thumbnails`: how well [M] they agree, up to 1; or 0 where that proves nothing."""
    scores = torch.zeros(len(pairs))
    for rows in torch.arange(len(pairs)).split(PAIRS_AT_ONCE) if len(pairs) else ():
        first, second = (Thumbnails.of(thumbnails[side]).grey for side in pairs[rows].T)
        (forth, poses), (back, reverse) = search(first, second), search(second, first)
        swapped, kept = back > forth, torch.maximum(forth, back) > WORTH_REFINING  # the source is the wider view
        if kept.any():
            ordered = torch.where(swapped[:, None], pairs[rows].flip(1), pairs[rows])[kept]
            poses = torch.where(swapped[:, None, None, None], reverse, poses)[kept]
            source, target = (Thumbnails.of(thumbnails[side]) for side in ordered.T)
            scores[rows[kept]] = _judged(source, target, poses)
    return scores


def _judged(source: Thumbnails, target: Thumbnails, poses: Tensor) -> Tensor:
    """From two rough poses [M, 2, 3, 3] for each pair."""
    sources, targets = (each.grey.repeat_interleave(2, 0) for each in (source, target))
    scores, poses = _registered(sources, targets, poses.flatten(0, 1))
    (scores, order), poses = scores.view(-1, 2).sort(descending=True), poses.view(-1, 2, 3, 3)
    (best, rival), pose = scores.T, poses[torch.arange(len(poses)), order[:, 0]]
    linear, shift = pose[:, :2, :2], pose[:, :2, 2].abs()
    centred = (shift.amax(1) < SLACK) & ((linear.det().abs() - 1).abs() < 2 * SLACK)
    upright = is_upright(pose)
    inside = (linear.abs().sum(2) + shift).amax(1) < 1 + SLACK

    # The same figure elsewhere on the page, or at another size, is another drawing.
    flatness = torch.minimum(source.flatness, target.flatness)
    cropped = upright & inside & (flatness < DRAWN)
    plausible = (flatness < PLAIN) | ((best > SAME_DRAWING) & (centred | cropped))
    # Any two chequerboards or circles agree, and in several poses. Those must be the same in frame and colour.
    unique = ((poses[:, 0] - poses[:, 1]).flatten(1).norm(dim=1) < 0.3) | (1 - rival > 2 * (1 - best) + 0.05)
    same_frame = upright & ((linear.abs().sum(2) - 1).abs().amax(1) + shift.amax(1) < SLACK / 2)
    identical = (best > SAME_PATTERN) & same_frame & ((source.colours - target.colours).abs().amax(1) < 2)
    return best * (identical | (unique & plausible))


def _registered(source: Tensor, target: Tensor, poses: Tensor) -> tuple[Tensor, Tensor]:
    poses = refine(source, target, poses, COARSE, 12)
    scores = agreement(source, target, poses)
    if (close := scores > WORTH_A_CLOSE_LOOK).any():
        poses[close] = refine(source[close], target[close], poses[close], FINE, 20)
        scores[close] = agreement(source[close], target[close], poses[close])
    return scores, poses
