"""Drawing problems on one core, beside the same geometry inked by Pillow."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw

from ctx_bongard.generator import canvas
from ctx_bongard.generator.export import generate
from ctx_bongard.generator.generator import ProblemGenerator
from ctx_bongard.generator.strokes import Style, centre_line, walk

PROBLEMS = 30


def with_pillow(figures, size):
    page = Image.new("L", (canvas.RASTER, canvas.RASTER), 255)
    draw, pen = ImageDraw.Draw(page), round(canvas.PEN / canvas.PIXEL)

    def pixels(points):
        return (points.conj() / canvas.PIXEL + (1 + 1j) * canvas.RASTER / 2).view(np.float64).tolist()

    for figure in figures:
        for stroke, start, heading in walk(figure.program, figure.start, figure.heading):
            reach, length = heading * stroke.size, abs(heading) * stroke.length / figure.ornament
            if stroke.style == Style.PLAIN:
                draw.line(pixels(start + reach * centre_line(stroke.sweep)), 0, pen)
            elif stroke.style == Style.ZIGZAG:
                periods = canvas._intervals(length, stroke.sweep, canvas.ZIGZAG_PERIOD)
                draw.line(pixels(start + reach * canvas._zigzag(stroke.sweep, periods)), 0, pen, joint="curve")
            else:
                count = canvas._intervals(length, stroke.sweep, canvas.STAMP_PITCH)
                centres, corners = canvas._stamps(stroke.style, stroke.sweep, count)
                edge = canvas.STAMPS[stroke.style][1] * figure.ornament
                for distance, colour in ((edge + canvas.STAMP_PEN / 2, 0), (edge - canvas.STAMP_PEN / 2, 255)):
                    for stamp in pixels(start + reach * centres + distance * heading / abs(heading) * corners):
                        draw.polygon(stamp, colour)
    return np.asarray(page.resize((size, size), Image.Resampling.BOX))


@pytest.fixture
def one_core():
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    yield
    cv2.setNumThreads(threads)


@pytest.mark.parametrize("size", [128, 512])
def test_drawing(compare, one_core, size):
    generator = ProblemGenerator()

    def draw(render):
        problems = (generator.problem("train", index) for index in range(PROBLEMS))
        return [
            render(picture.marks, size) for problem in problems for picture in problem.positives + problem.negatives
        ]

    pages = compare(lambda: draw(canvas.render), {"Pillow": lambda: draw(with_pillow)}, items=14 * PROBLEMS)
    assert np.corrcoef(np.ravel(pages[:14]), np.ravel(draw(with_pillow)[:14]))[0, 1] > 0.8


def test_writing_png_files(compare, tmp_path):
    compare(lambda: generate(tmp_path, problems=20), items=14 * 20 * 6, slow=True)
