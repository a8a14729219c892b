import cv2
import numpy as np
import pytest

from ctx_bongard.generator.canvas import PEN, WIDTH, Figure, Outline, render
from ctx_bongard.generator.generator import ProblemGenerator
from ctx_bongard.generator.shapes import read_shapes
from ctx_bongard.generator.strokes import Stroke, Style, rotation


def ink(page):
    """In square canvas units."""
    return (1 - page.mean() / 255) * WIDTH**2


@pytest.mark.parametrize("size", [64, 128, 300, 512, 700])
def test_a_plain_line_has_the_area_of_its_pen_at_any_size(size):
    page = render([Figure((Stroke(0, 1),), -100, 300 * rotation(20))], size)
    assert page.shape == (size, size)
    assert ink(page) == pytest.approx(300 * PEN + np.pi * PEN**2 / 4, rel=0.06)


def test_y_is_up_and_filled_outlines_are_solid():
    page = render([Outline(200 + 100j + 80 * np.exp(1j * np.linspace(0, 2 * np.pi, 50)), 1, filled=True)])
    rows, columns = np.nonzero(page < 128)
    assert complex(columns.mean() - 255.5, 255.5 - rows.mean()) * WIDTH / 512 == pytest.approx(200 + 100j, abs=1.5)
    assert ink(page) == pytest.approx(np.pi * 80**2, rel=0.03)


@pytest.mark.parametrize("style", [Style.CIRCLE, Style.SQUARE, Style.TRIANGLE])
@pytest.mark.parametrize(("ornament", "stamps"), [(1, 11), (2, 6)])
def test_stamps_are_hollow_and_include_both_ends(style, ornament, stamps):
    page = render([Figure((Stroke(0, 1, 0, style),), -100, 200, ornament)])
    white_regions = cv2.connectedComponents((page > 128).astype(np.uint8), connectivity=4)[0] - 1
    assert white_regions - 1 == stamps


@pytest.mark.parametrize("family", ["ff", "bd", "hd"])
def test_pictures_have_as_much_ink_as_the_official_ones(shared_data, family):
    generator = ProblemGenerator(read_shapes(shared_data / "logo-tables"))
    generator.abstract.concepts["val"] = [("balanced_two", "exist_regular"), ("has_curve", "has_eight_straight_lines")]
    official = [
        ink(cv2.imread(str(path), 0)) for path in (shared_data / "logo").glob(f"*/{family}/images/*/*/[0-3].png")
    ]
    problems = (generator.problem("val", index, family) for index in range(150))
    ours = [
        ink(render(problem.positives[0].marks, 128))
        for problem in problems
        if len(problem.positives[0].marks) > (family != "hd")
    ]
    assert np.mean(ours) == pytest.approx(np.mean(official), rel=0.15)
