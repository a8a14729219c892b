"""ctx predict --rule"""

import shutil
from pathlib import Path

import pytest

import ctx_core
import ctx_ops

SHAPES = ("crosses", "dots", "rings", "stripes")


@pytest.fixture(scope="module")
def learned(photos, tmp_path_factory):
    """concepts/SHAPE.ctx, and classes.ctx for all four, from the first eight images of each."""
    root = tmp_path_factory.mktemp("learned")
    first = {name: sorted((photos / name).iterdir())[:8] for name in SHAPES}
    for name in SHAPES:
        others = [path for other in SHAPES if other != name for path in first[other]]
        ctx_core.learn(first[name], others, out=root / f"concepts/{name}.ctx", backbone="pixels")
    ctx_core.learn(classes=first, out=root / "classes.ctx", backbone="pixels")
    return root


@pytest.fixture
def rings(learned):
    return learned / "concepts/rings.ctx"


@pytest.fixture
def shapes(photos):
    return [photos / name for name in SHAPES]


def probabilities(found):
    return {each["path"]: each["probability"] for each in found["predictions"]}


def matching_folders(found):
    return sorted(Path(each["path"]).parent.name for each in found["predictions"] if each["match"])


def test_a_rule_over_concepts_follows_the_laws_of_probability(ctx, learned, shapes):
    a, b, c = (probabilities(ctx.json("predict", learned / f"concepts/{name}.ctx", *shapes)) for name in SHAPES[:3])
    command = ("predict", learned / "concepts", *shapes, "--rule", "Crosses and not (dots or rings)")
    found = ctx.json(*command)
    assert probabilities(found) == pytest.approx({p: a[p] * (1 - b[p]) * (1 - c[p]) for p in a}, abs=1e-5)
    assert matching_folders(found) == ["crosses"] * 24
    assert probabilities(ctx.json(*command, "--prior", 1 / 8)) == pytest.approx(probabilities(found), abs=1e-5)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("rings", ["rings"]),
        ("rings or dots", ["dots", "rings"]),
        ("not rings and not dots", ["crosses", "stripes"]),
        ("rings and dots", []),
        ("rings or not rings", SHAPES),
    ],
)
def test_a_rule_over_classes_runs_on_the_fused_kernel(ctx, learned, shapes, monkeypatch, rule, expected):
    calls, kernel = [], ctx_ops.clause_scores
    monkeypatch.setattr(ctx_ops, "clause_scores", lambda *args: calls.append(args) or kernel(*args))
    found = ctx.json("predict", learned / "classes.ctx", *shapes, "--rule", rule)
    assert matching_folders(found) == sorted([*expected] * 24) and bool(calls) == (expected != SHAPES)


def test_a_name_in_two_concepts_is_refused(ctx, learned, rings, photos):
    for path in (rings, learned / "classes.ctx"):
        shutil.copy(path, ".")
    assert "two of the concepts have the name rings" in ctx.error("predict", ".", photos, "--rule", "rings")
    assert (
        matching_folders(ctx.json("predict", ".", photos / "dots", photos / "rings", "--rule", "dots")) == ["dots"] * 24
    )
