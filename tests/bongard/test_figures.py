import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ctx_bongard.generator.canvas import Figure, Outline, render
from ctx_bongard.generator.strokes import Stroke, Style, rotation
from ctx_bongard.models.figure_cutter import MAX_FIGURES, MEASURES, cut_figures
from ctx_bongard.models.figures import Figures

FLAG = (Stroke(0, 1), Stroke(120, 0.4), Stroke(120, 0.4))
PRESENT, X, Y, HOLES, DEPTH = 0, 1, 2, 13, 14


def circle(centre, radius, filled=False):
    return Outline(centre + radius * np.exp(1j * np.linspace(0, 2 * np.pi, 40)), filled=filled)


def cut(*marks):
    rows = cut_figures(render(marks, 256), 48)
    return rows[rows[:, PRESENT] > 0].astype(float)


@given(st.floats(0, 360), st.floats(200, 260), st.complex_numbers(max_magnitude=90))
def test_a_figures_patch_does_not_depend_on_its_pose(angle, scale, start):
    (upright,), (posed,) = cut(Figure(FLAG, 0, 230)), cut(Figure(FLAG, start, scale * rotation(angle)))
    coarse = [row[MEASURES:].reshape(12, 4, 12, 4).mean((1, 3)).ravel() for row in (upright, posed)]
    assert np.corrcoef(coarse)[0, 1] > 0.85


@pytest.mark.parametrize("style", Style)
def test_a_row_of_stamps_is_one_figure(style):
    assert len(cut(Figure((Stroke(0, 1, 0, style), Stroke(90, 0.5, 90, style)), -100, 300 * rotation(10), 1.7))) == 1


@pytest.mark.parametrize("style", Style)
def test_the_gate_opens_only_for_stamps(style):
    backbone = Figures(width=8, hidden=16)
    page = Image.fromarray(render([Figure((Stroke(0, 1, 0, style),), -100, 300 * rotation(10)), circle(200j, 90)]))
    features, graded, _, _ = backbone.module().eval().codes(backbone.preprocess(page)[None])
    assert torch.allclose(features, graded, atol=1e-3) == (style in (Style.PLAIN, Style.ZIGZAG))


def test_nested_figures_are_cut_apart_and_measured():
    ring, dot = cut(circle(0, 300), circle(98 + 98j, 40, filled=True))
    assert (ring[HOLES], ring[DEPTH], dot[HOLES], dot[DEPTH]) == (51, 0, 0, 85)
    assert (dot[X], dot[Y]) == pytest.approx((128 + 32, 128 - 32), abs=2)
    assert ring[MEASURES:].reshape(48, 48)[12:36, 12:36].max() == 0


def test_only_the_largest_figures_are_kept():
    rows = cut(*(circle(60 * index - 330, 4 + index, filled=True) for index in range(12)))
    assert len(rows) == MAX_FIGURES
    assert rows[:, X].min() == pytest.approx(128 - 90 * 256 / 781, abs=2)


def test_grey_paper_and_faint_ink_change_little():
    page = render([Figure(FLAG, 0, 230)], 256)
    clean, faint = (Figures().preprocess(Image.fromarray(each)).float() for each in (page, page // 3 + 130))
    assert (clean - faint).abs().max() <= 6


def test_features_ignore_the_order_of_figures_and_the_rest_of_the_batch():
    backbone = Figures(width=8, hidden=16)
    network = backbone.module().eval()
    noise = np.random.default_rng(0).integers(256, size=(256, 256), dtype=np.uint8)
    pages = [render([circle(-150, 90), Figure(FLAG, 0, 230)]), np.full((9, 9), 255, np.uint8), noise]
    inputs = torch.stack([backbone.preprocess(Image.fromarray(page).convert("RGB")) for page in pages])
    features = network(inputs)
    assert features.shape == (3, 128)
    assert features.isfinite().all()
    torch.testing.assert_close(network(inputs[:1].flip(1)), features[:1], atol=1e-4, rtol=0)
