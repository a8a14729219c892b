import cmath
import io
import math

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps
from scipy import ndimage
from scipy.cluster import hierarchy

from ctx_bongard.induction.perception import raster
from ctx_bongard.induction.perception.curves import evenly_spaced
from ctx_bongard.induction.perception.drawing import CLOSE, Drawing
from ctx_bongard.induction.perception.figures import gaps_between
from ctx_bongard.induction.perception.page import ink_of, is_drawing, on_picture
from ctx_bongard.induction.perception.segmentation import pieces_of
from ctx_bongard.induction.perception.skeleton import thin

EIGHT = np.ones((3, 3))


def topology(mask):
    return ndimage.label(mask, EIGHT)[1], ndimage.label(np.pad(mask, 1) == 0)[1]


def test_thinning_keeps_the_topology_and_leaves_lines(rng):
    for _ in range(10):
        ink = np.pad(ndimage.gaussian_filter(rng.normal(size=(100, 100)), 3) > 0.02, 2).astype(np.uint8)
        skeleton = thin(ink)
        assert topology(skeleton) == topology(ink) and (skeleton <= ink).all()
        assert not ndimage.binary_erosion(skeleton, EIGHT).any()


@pytest.mark.parametrize("solid", [False, True])
@pytest.mark.parametrize("sides", [3, 4, 5, 6])
def test_polygons_have_their_corners(sketch, rng, sides, solid):
    for _ in range(5):
        centre = 50 + 50j + complex(*rng.uniform(-5, 5, 2))
        drawn = sketch().polygon(sides, centre, rng.uniform(20, 40), rng.uniform(0, 7), solid)
        (figure,) = drawn.seen().figures
        assert (figure.corner_count, figure.solid, figure.closed) == (sides, solid, True)
        assert [corner.turn for corner in figure.corners] == pytest.approx([math.tau / sides] * sides, abs=0.25)
        assert on_picture(np.array([figure.centre]), (300, 300))[0] * 100 @ [1, 1j] == pytest.approx(centre, abs=1)


@pytest.mark.parametrize("radius", [6, 12, 35])
def test_kinds_at_any_size(sketch, rng, radius):
    for sides, kind in ((3, "triangle"), (4, "quadrilateral"), (60, "circle")):
        for solid in (False, True):
            (figure,) = sketch().polygon(sides, radius=radius, turn=rng.uniform(0, 7), solid=solid).seen().figures
            assert (figure.kind, figure.solid) == (kind, solid)


def test_a_path_is_cut_into_its_line_and_its_arc():
    arc = 20 * np.exp(1j * np.linspace(0, 2.5, 60))
    line, bend = pieces_of(evenly_spaced(np.concatenate([np.linspace(60, 21, 40), arc]), False))
    assert (line.curvature, line.stop) == (0, pytest.approx(40, abs=2))
    assert bend.curvature == pytest.approx(1 / 20, rel=0.05) and bend.entry == pytest.approx(1j, abs=0.1)


def test_lines_are_followed_through_crossings(sketch, rng):
    for _ in range(8):
        first = cmath.rect(35, rng.uniform(0, 7))
        second = first * cmath.rect(1, rng.uniform(1.1, 2))
        seen = sketch().line(50 + 50j - first, 50 + 50j + first).line(50 + 50j - second, 50 + 50j + second).seen()
        assert [len(junction.arms) for junction in seen.junctions] == [4]
        assert (len(seen.ends), len(seen.corners), [each.straight for each in seen.segments]) == (4, 0, [True, True])


def test_a_fork_is_no_crossing(sketch):
    seen = sketch().line(20 + 30j, 80 + 30j).line(50 + 30j, 50 + 80j).seen()
    assert (len(seen.lines), len(seen.ends), [len(each.arms) for each in seen.junctions]) == (2, 3, [3])


def test_nesting(sketch):
    seen = sketch().polygon(4, radius=48).circle(radius=24).polygon(3, radius=10).circle(10 + 10j, 5).seen()
    assert [(each.kind, each.nesting) for each in seen.figures] == [
        ("quadrilateral", 0),
        ("circle", 1),
        ("triangle", 2),
        ("circle", 0),
    ]


def test_touching_and_overlapping_shapes_are_parted(sketch):
    touching = sketch().circle(30 + 50j, 18).polygon(3, 66 + 50j, 18, math.pi).seen()
    within = sketch().circle(radius=35).polygon(3, 70 + 50j, 15).seen()
    overlapping = sketch().circle(38 + 50j, 22).circle(64 + 50j, 22).seen()
    assert all(len(each.patches) == 1 for each in (touching, within, overlapping))
    assert [each.kind for each in touching.figures] == [each.kind for each in within.figures] == ["circle", "triangle"]
    assert within.figures[1].host is within.figures[0]
    assert [each.kind for each in overlapping.figures] == ["circle", "circle"] and len(overlapping.junctions) == 2


def test_a_divided_shape_stays_whole(sketch):
    (figure,) = sketch().polygon(4, turn=math.pi / 4).line(50 + 29j, 50 + 71j).seen().figures
    assert figure.hole_count == 2


@pytest.mark.parametrize(("gap", "closed"), [(3, True), (14, False)])
def test_breaks_are_mended_and_openings_kept(sketch, gap, closed):
    arc = 50 + 50j + 30 * np.exp(1j * np.linspace(gap / 30, math.tau, 80))
    (figure,) = sketch(104, 1).line(*arc).seen().figures
    assert figure.closed == closed


def test_dots_trace_a_silhouette(sketch):
    drawn = sketch()
    for step in range(16):
        drawn.circle(50 + 50j + cmath.rect(35, math.tau * step / 16), 2, solid=True)
    seen = drawn.seen()
    assert (len(seen.figures), seen.silhouettes[0].hole_count) == (16, 1)


def test_dents_and_necks(sketch):
    drawn = sketch().circle(25 + 50j, 16, True).circle(75 + 50j, 16, True)
    drawn.width = 15
    (figure,) = drawn.line(25 + 50j, 75 + 50j).seen().figures
    assert (len(figure.dents), len(figure.lobes)) == (2, 2) and abs(figure.neck.real) > 5 * abs(figure.neck.imag)


def test_huddles_are_single_linkage(sketch, rng):
    for _ in range(5):
        drawn = sketch()
        for cell in rng.choice(49, 12, replace=False):
            drawn.circle(complex(14 + 12 * (cell % 7), 14 + 12 * (cell // 7)), 3)
        seen = drawn.seen()
        tree = hierarchy.linkage(gaps_between(seen.figures)[np.triu_indices(12, 1)], "single")
        sizes = np.bincount(hierarchy.fcluster(tree, CLOSE, "distance"))[1:]
        assert sorted(len(huddle.members) for huddle in seen.huddles) == sorted(sizes)


def scanned(image):
    rng, ramp = np.random.default_rng(1), np.linspace(0.7, 0.95, image.width)[:, None]
    pixels = (40 + 0.8 * np.asarray(image.filter(ImageFilter.GaussianBlur(1)))) * ramp * [1, 0.97, 0.85]
    noisy = Image.fromarray(rng.normal(pixels, 6).clip(0, 255).astype(np.uint8))
    noisy.save(jpeg := io.BytesIO(), "JPEG", quality=60)
    return Image.open(jpeg)


CHANGES = {
    "light on dark": ImageOps.invert,
    "small": lambda image: image.resize((80, 80), Image.Resampling.LANCZOS),
    "large": lambda image: image.resize((1500, 1500)),
    "wide": lambda image: ImageOps.pad(image, (400, 300), color="white"),
    "yellow": lambda image: ImageOps.colorize(image.convert("L"), "yellow", "white"),
    "faint": lambda image: ImageOps.colorize(image.convert("L"), (210, 210, 210), "white"),
    "framed": lambda image: ImageOps.expand(image, 3, "black"),
    "scanned": scanned,
    "scanned light on dark": lambda image: scanned(ImageOps.invert(image)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_same_is_seen_however_it_was_pictured(sketch, change):
    image = CHANGES[change](sketch().polygon(4, 35 + 35j, 26).circle(75 + 72j, 15, True).polygon(3, 25 + 80j, 11).image)
    seen = [(figure.kind, figure.solid) for figure in Drawing(ink_of(image)).figures]
    assert seen == [("quadrilateral", False), ("circle", True), ("triangle", False)] and is_drawing(image)


def test_a_hairline_survives_shrinking(sketch):
    (figure,) = sketch(1200, 0.1).polygon(5).seen().figures
    assert (figure.closed, figure.corner_count) == (True, 5)


def test_blank_paper_has_no_ink():
    pages = [Image.new("RGB", size, colour) for size, colour in (((1, 1), "red"), ((900, 2), "black"))]
    assert not any(ink_of(page).any() for page in [*pages, scanned(Image.new("RGB", (300, 300), "white"))])


def test_a_page_of_the_working_size_is_kept_exactly(rng):
    ink = np.pad(rng.random((98, 98)) < 0.4, 3)
    assert np.array_equal(ink_of(Image.fromarray(~ink).convert("RGB")), ink) and ink.shape[0] == raster.SIDE


def test_a_photo_is_no_drawing(rng):
    assert not is_drawing(Image.fromarray(rng.integers(0, 256, (8, 8, 3), np.uint8)).resize((200, 200)))
