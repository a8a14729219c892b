"""Image registration: lays one thumbnail over another, by a coarse search and then by Lucas-Kanade steps.

A pose is a 3 x 3 affine map from the points of the target, in [-1, 1]^2, to those of the source.
"""

import functools
import itertools
import math

import torch
from torch import Tensor
from torch.nn import functional as F

from ctx_core.features.copies.thumbnails import SIDE

COARSE, FINE = (1.5, 5.0, 4.0), (0.9, 2.0, 1.0)  # bands: the two blurs in pixels, and the grey levels that are noise
DAMPING = 100.0


def _pose(degrees: float, zoom: float = 1, x: float = 0, y: float = 0, mirror: int = 1) -> list[list[float]]:
    cos, sin = zoom * math.cos(math.radians(degrees)), zoom * math.sin(math.radians(degrees))
    return [[cos * mirror, -sin, x], [sin * mirror, cos, y], [0, 0, 1]]


TURNS = torch.tensor([_pose(degrees, mirror=mirror) for degrees in (0, 90, 180, 270) for mirror in (1, -1)])
CROPS = torch.tensor(
    [
        _pose(degrees, zoom, x / 6, y / 6)
        for degrees in (0, -15, 15, -30, 30, 45)
        for zoom, steps in ((1, 1), (0.8, 1), (0.62, 0 if degrees else 2))
        for x, y in itertools.product(range(-steps, steps + 1), repeat=2)
    ]
)


def search(source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """For [N, 32, 32] each: the best coarse correlation [N], and the poses [N, 2, 3, 3] of the two best turns."""
    crops, turns = _views(_detail(source, *COARSE), CROPS), _views(_detail(target, *COARSE, _middle()), TURNS)
    by_turn, crop = (turns @ crops.mT).max(2)
    best, turn = by_turn.topk(2)
    return best[:, 0], CROPS[crop.gather(1, turn)] @ TURNS[turn].mT


def refine(source: Tensor, target: Tensor, pose: Tensor, band: tuple[float, float, float], points: int) -> Tensor:
    """A better pose [N, 3, 3], by Gauss-Newton steps on a grid of `points` a side."""
    source, target, grid = _detail(source, *band), _detail(target, *band, _middle()), _disc(points, 0.95)
    slopes = torch.stack([target, *torch.gradient(target, dim=(2, 1))], 1)
    wanted, across, down = _sample(slopes, grid[None, None, :, :2].expand(len(pose), -1, -1, -1))[:, :, 0].unbind(1)
    jacobian = torch.cat([across[..., None] * grid, down[..., None] * grid], 2) * SIDE / 2  # [N, P, 6]
    for _ in range(4):
        places = grid @ pose[:, :2].mT
        shared = _within_frame(places)
        found, goal = _sample(source[:, None], places[:, None])[:, 0, 0] * shared, wanted * shared
        error = goal - F.normalize(found, dim=1) * goal.norm(dim=1, keepdim=True)
        used = jacobian * shared[..., None]
        step = torch.linalg.solve(used.mT @ used + DAMPING * torch.eye(6), used.mT @ error[..., None])
        pose = pose + pose[:, :, :2] @ step.view(-1, 2, 3)
    return pose


def agreement(source: Tensor, target: Tensor, pose: Tensor) -> Tensor:
    """The correlation [N] of their fine detail where they overlap; 0 if that is under half of the target."""
    places = (_disc(SIDE, math.inf) @ pose[:, :2].mT).view(-1, SIDE, SIDE, 2)
    shared = _within_frame(places) * torch.where(is_upright(pose)[:, None, None], 1, _middle())
    moved = _sample(source[:, None], places, "bicubic")[:, 0]
    found, wanted = (_detail(each, *FINE, shared).flatten(1) for each in (moved, target))
    return F.cosine_similarity(found, wanted) * (shared.mean((1, 2)) > 0.5)


def is_upright(pose: Tensor) -> Tensor:
    """[N]: whether it turns by right angles only."""
    return pose[:, :2, :2].abs().amin(2).amax(1) < 0.04


def _detail(grey: Tensor, fine: float, coarse: float, noise: float, mask: Tensor | None = None) -> Tensor:
    """A difference of Gaussians at even local contrast, so that neither lighting nor one strong edge decides."""

    def blurred(values: Tensor, sigma: float) -> Tensor:
        blur = _gaussian(sigma)
        if mask is None:
            return blur @ values @ blur.T
        return blur @ (values * mask) @ blur.T * mask / (blur @ mask @ blur.T).clamp_min(1e-3)

    detail = blurred(grey, fine) - blurred(grey, coarse)
    return detail * (blurred(detail.square(), coarse) + noise**2).rsqrt()


def _views(detail: Tensor, poses: Tensor) -> Tensor:
    """[N, poses, P] of zero mean and unit length. The images go in as channels, which share the interpolation."""
    views = _sample(detail[None], (_disc(10, 0.95) @ poses[:, :2].mT)[None])[0]
    return F.normalize(views - views.mean(2, keepdim=True), dim=2)


def _sample(images: Tensor, places: Tensor, mode: str = "bilinear") -> Tensor:
    return F.grid_sample(images, places, mode, "border", align_corners=False)


def _within_frame(places: Tensor) -> Tensor:
    return (places[..., 0].abs() < 1 - 1 / SIDE) & (places[..., 1].abs() < 1 - 1 / SIDE)


@functools.cache
def _middle() -> Tensor:
    """[32, 32]: all but the corners, which turning an image fills with black."""
    return (_disc(SIDE, math.inf)[:, :2].norm(dim=1) < 1.02).view(SIDE, SIDE).float()


@functools.cache
def _gaussian(sigma: float) -> Tensor:
    offsets = torch.arange(SIDE)[:, None] - torch.arange(SIDE)
    weights = (-offsets.square() / (2 * sigma**2)).exp() * (offsets.abs() < 5 * sigma)
    return weights / weights.sum(1, keepdim=True)


@functools.cache
def _disc(points: int, radius: float) -> Tensor:
    """[P, 3] homogeneous: those of a square grid's points that lie within `radius` of the centre."""
    axis = (2 * torch.arange(points) + 1) / points - 1
    grid = torch.cartesian_prod(axis, axis).flip(1)
    return F.pad(grid[grid.norm(dim=1) <= radius], (0, 1), value=1)
