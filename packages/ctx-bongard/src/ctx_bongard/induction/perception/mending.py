"""Closes the breaks that scanning leaves in fine lines."""

import cv2
import numpy as np

from ctx_bongard.induction.perception.raster import Mask, components, opened, pixels_of, rounded_contour, sample
from ctx_bongard.induction.perception.skeleton import arms_at, thin

PENS = (1.6, 2.2, 3.2)  # fine, medium and broad, in pixels
MOST_ENDS = 80
WIDEST_BREAK = 6.5


def mended(ink: Mask) -> Mask:
    """With pinholes filled, and with line ends joined that are close and face each other."""
    labels, areas = components(1 - ink, connectivity=4)
    ink = ink | (areas <= 2)[labels]
    fine = ink & (1 - opened(ink, 2))
    skeleton = thin(fine)
    pen = cv2.countNonZero(fine) / (cv2.countNonZero(skeleton) + 1)
    widest = np.interp(pen, PENS, (WIDEST_BREAK, 3, 0))  # A broad pen leaves only the gaps that it means to.
    ends, line = pixels_of((arms_at(skeleton) == 1).view(np.uint8)), pixels_of(skeleton)
    if not 1 < len(ends) <= MOST_ENDS:
        return ink
    piece, areas = components(skeleton)
    piece_of_end = sample(piece, ends)
    own = piece_of_end[:, None] == piece[skeleton > 0]
    behind = ends[:, None] - line
    heading = (behind * (own & (abs(behind) < 4))).sum(1)
    heading /= abs(heading) + 1e-9

    across = ends - ends[:, None]
    gap = abs(across)
    aim = (across * heading[:, None].conj()).real / (gap + 1e-9)  # [from, to]
    needed = np.interp(gap, [2.3, 3.2, 4.5, WIDEST_BREAK], [-1.0, 0.2, 1.1, 1.8])
    is_break = (gap <= widest) & (aim + aim.T > needed) & ((heading[:, None] * heading.conj()).real < 0.6)
    is_speck = (piece_of_end[:, None] == piece_of_end) & (areas[piece_of_end] < 9)  # its two ends are no break
    joins = np.argwhere(np.triu(is_break & ~is_speck, 1))
    used: set[int] = set()
    for pair in sorted(joins.tolist(), key=lambda pair: gap[pair[0], pair[1]]):
        if used.isdisjoint(pair):
            used.update(pair)
            cv2.polylines(ink, [rounded_contour(ends[pair])], False, 1)
    return ink
