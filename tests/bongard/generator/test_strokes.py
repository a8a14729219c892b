import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctx_bongard.generator.geometry import corner_angles, crossings, measure
from ctx_bongard.generator.strokes import Stroke, through, trace, walk

SQUARE = (Stroke(0, 1), *[Stroke(90, 1)] * 3)


def test_an_arc_turns_about_a_centre_on_the_left():
    assert trace((Stroke(0, 0.5, 90),))[-1] == pytest.approx(0.5 + 0.5j)


def test_a_negative_sweep_runs_backwards_round_the_same_circle():
    path = trace((Stroke(0, 0.5, -90),))
    assert path[-1] == pytest.approx(-0.5 + 0.5j)
    assert np.abs(path - 0.5j) == pytest.approx(0.5)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.complex_numbers(min_magnitude=0.1, max_magnitude=2), st.integers(-27, 27)), min_size=1))
def test_a_program_through_corners_visits_them_up_to_a_rotation(edges):
    corners = np.cumsum([0, *(step for step, _ in edges)])
    program = through(list(corners), [10.0 * sweep for _, sweep in edges])
    visited = np.array([*(start for _, start, _ in walk(program)), trace(program)[-1]])
    assert visited * corners[1] / visited[1] == pytest.approx(corners, abs=1e-6)


@pytest.mark.parametrize(
    ("corners", "holds", "fails"),
    [
        (
            [0, 1, 1 + 1j, 1j, 0],
            "convex symmetric self_transposed has_four_straight_lines",
            "has_acute_angle thin_shape",
        ),
        ([0, 2, 3 + 1j, 1 + 1j, 0], "self_transposed has_acute_angle has_obtuse_angle", "symmetric has_curve"),
        ([0, 1 + 2j, 2, 1 + 1j, 0], "symmetric closed_shape", "convex self_transposed"),
        ([0, 5, 5 + 0.5j], "thin_shape has_angle", "closed_shape has_three_straight_lines"),
    ],
)
def test_measured_attributes_of_known_shapes(corners, holds, fails):
    attributes = measure(through(corners, [0] * (len(corners) - 1)))
    expected = dict.fromkeys(holds.split(), True) | dict.fromkeys(fails.split(), False)
    assert {name: attributes[name] for name in expected} == expected


def test_angles_and_crossings():
    assert corner_angles(SQUARE, closed=True) == pytest.approx([90] * 4)
    assert corner_angles((Stroke(0, 1, 90), Stroke(180, 1, -90)), closed=False) == pytest.approx([180])
    assert crossings(trace(SQUARE)) == 0
    assert crossings(trace((Stroke(0, 1), *[Stroke(144, 1)] * 4))) == 5
