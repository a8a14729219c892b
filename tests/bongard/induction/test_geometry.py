import math
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import ImageOps

import ctx_core
from ctx_bongard.induction import workers
from ctx_bongard.induction.perception.raster import SIDE
from ctx_bongard.induction.vocabulary.measurements import ABSENT, measurements
from ctx_bongard.induction.vocabulary.terms import compressed, counted
from ctx_core.testing import check_backbone

CHANNELS = {channel.name: channel for channel in ctx_core.load_backbone("geometry").channels()}


def scribble(rng):
    page = np.zeros((SIDE, SIDE), np.uint8)
    for _ in range(rng.integers(1, 6)):
        points = (rng.integers(0, SIDE, 2) + rng.normal(0, rng.choice([1, 4, 30]), (rng.integers(1, 6), 2))).astype(
            "i4"
        )
        if rng.random() < 0.3:
            cv2.fillPoly(page, [points], 1)
        cv2.polylines(page, [points], bool(rng.integers(2)), 1, int(rng.integers(1, 5)))
    return page


def test_it_keeps_the_contract():
    check_backbone(ctx_core.load_backbone("geometry"))


def test_names_are_distinct_and_priors_are_probabilities():
    assert len(CHANNELS) == len(measurements())
    assert all(each.prior > 0 and each.resolution > 0 for each in CHANNELS.values())
    assert 0.5 < sum(each.prior for each in CHANNELS.values()) <= 1


@pytest.mark.filterwarnings("error")
def test_any_ink_can_be_measured(rng):
    noise = [(rng.random((SIDE, SIDE)) < share).astype(np.uint8) for share in (0, 0.001, 0.05, 0.5, 0.95, 1)]
    features = workers.measure_pages(np.stack(noise + [scribble(rng) for _ in range(34)]))
    assert features.shape == (40, len(CHANNELS)) and np.isfinite(features).all() and features.min() == ABSENT


def test_measurements_say_what_was_drawn(sketch):
    drawn = sketch().polygon(3, 30 + 25j, 20, solid=True).circle(70 + 75j, 10).circle(20 + 75j, 10).circle(45 + 75j, 10)
    measured = drawn.measured()
    counts = {noun: counted(measured[f"{noun}: count"]) for noun in ("figure", "circle", "solid figure", "hole")}
    assert counts == pytest.approx({"figure": 4, "circle": 3, "solid figure": 1, "hole": 3})
    assert measured["triangle against circle: upward offset"] > 0.9
    assert measured["circle: direction"] > 0.95 and measured["circle: collinearity"] > 2
    assert counted(measured["figure: number of identical ones"]) == pytest.approx(3)
    assert measured["triangle: mean size"] == pytest.approx(math.log(1.04 * 21.5 / 2), abs=0.05)  # its rms radius
    assert measured["quadrilateral: mean size"] == measured["only figure: size"] == ABSENT


def test_mirroring_negates_what_is_sideways_and_keeps_the_rest(sketch):
    drawn = sketch().line(15 + 70j, 60 + 20j, 70 + 45j, 15 + 70j).circle(80 + 80j, 8, True)
    before = drawn.measured()
    drawn.image = ImageOps.mirror(drawn.image)
    after = drawn.measured()
    for names, sign in ((["horizontal position", "slant", "sideways taper"], -1), (["size", "elongation"], 1)):
        for name in (f"largest figure: {each}" for each in names):
            assert abs(before[name]) > 0.03 and after[name] == pytest.approx(sign * before[name], abs=0.01)


@pytest.mark.parametrize(
    ("name", "low", "high", "values", "words"),
    [
        ("figure: count", -math.inf, 1.5, [1], "one figure"),
        ("figure: count", 1.5, math.inf, [compressed(2), compressed(5)], "two or more figures"),
        ("ellipse: presence", 0.5, math.inf, [1], "there is an ellipse"),
        ("figure: least size", -math.inf, 2, [1], "some figure is small"),
        ("figure: least size", 2, math.inf, [3], "every figure is large"),
        ("figure: most number of holes", -math.inf, 0.5, [0], "every figure has no holes"),
        ("figure: range size", -math.inf, 1, [0], "the figures are alike in size"),
        ("only figure: size", 1, 2, [1.5], "the figure is neither small nor large"),
        ("triangle against circle: upward offset", 0, math.inf, [1], "the triangles are above the circles"),
        ("triangle against circle: size ratio", -0.4, math.inf, [0], "the triangles are not smaller than the circles"),
    ],
)
def test_wording(name, low, high, values, words):
    assert CHANNELS[name].describe(low, high, values) == words


def test_every_channel_has_words_for_both_ends():
    for channel in CHANNELS.values():
        low, high = channel.describe(-math.inf, 0.5, [-1.5]), channel.describe(0.5, math.inf, [1.5])
        assert low != high and "  " not in low + high and low == low.strip(), channel.name


def test_worker_processes_give_the_same_features(rng, monkeypatch):
    monkeypatch.setattr(workers, "WORTH_STARTING", 0)
    pages, measure = np.stack([scribble(rng) for _ in range(3)]), workers.Workers()
    with ThreadPoolExecutor(1) as other:
        here = other.submit(measure, pages).result()
    assert np.array_equal(measure(pages), here)
    process = measure.own.worker.process
    process.kill()
    assert np.array_equal(measure(pages), here)  # the work is done all the same
    del measure
    assert process.returncode is not None
