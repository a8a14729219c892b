"""ctx predict --rule"""

import shutil
from pathlib import Path

import pytest

import ctx_core
import ctx_logic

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
    alone, with_prior = (probabilities(ctx.json(*command, "--alone", *flags)) for flags in ((), ("--prior", 1 / 8)))
    assert with_prior == pytest.approx(alone, abs=1e-5)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("rings", ["rings"]),
        ("rings or dots", ["dots", "rings"]),
        ("not rings and not dots", ["crosses", "stripes"]),
        ("rings and dots", []),
        ("rings and not dots", ["rings"]),
        ("rings iff dots", ["crosses", "stripes"]),
        ("rings or not rings", SHAPES),
    ],
)
def test_a_rule_over_classes_sums_the_classes_where_it_holds(ctx, learned, shapes, rule, expected):
    command = ("predict", learned / "classes.ctx", *shapes, "--alone")
    each = {name: probabilities(ctx.json(*command, "--rule", name)) for name in SHAPES}
    for best in ctx.json(*command)["predictions"]:
        assert each[best["label"]][best["path"]] == pytest.approx(best["probability"], abs=1e-5)
    found = ctx.json(*command, "--rule", rule)
    sums = {path: sum(each[name][path] for name in expected) for path in each["rings"]}
    assert probabilities(found) == pytest.approx(sums, abs=1e-5)
    assert matching_folders(found) == sorted([*expected] * 24)


def test_in_a_library_an_image_may_be_of_none_of_the_classes(ctx, learned, photos):
    command = ("predict", learned / "classes.ctx", photos)
    each = [probabilities(ctx.json(*command, "--rule", name)) for name in SHAPES]
    for best in ctx.json(*command)["predictions"]:
        assert max(own[best["path"]] for own in each) == pytest.approx(best["probability"], abs=1e-5)
    found = ctx.json(*command, "--rule", f"not ({' or '.join(SHAPES)})")
    assert probabilities(found) == pytest.approx({p: 1 - sum(own[p] for own in each) for p in each[0]}, abs=1e-5)
    assert matching_folders(found) == ["circles"] * 24 + ["squares"] * 24


def test_classes_exclude_each_other_beside_other_concepts(ctx, learned, rings, shapes):
    Path("mixed").mkdir()
    shutil.copy(rings, "mixed/round.ctx")
    shutil.copy(learned / "classes.ctx", "mixed")

    def chances(rule, *flags):
        return probabilities(ctx.json("predict", "mixed", *shapes, "--rule", rule, "--alone", *flags))

    a, b, c = map(chances, ("dots", "rings", "round"))
    expected = {path: a[path] + b[path] * c[path] for path in a}
    assert chances("dots or rings and round") == pytest.approx(expected, abs=1e-5)
    assert chances("dots or rings and round", "--prior", 3 / 8) == pytest.approx(expected, abs=1e-5)
    assert chances("dots and not rings", "--prior", 0.1) == pytest.approx(chances("dots", "--prior", 0.1))
    assert set(chances("dots and rings and round").values()) == {0}


@pytest.mark.parametrize("source", ["concepts", "classes.ctx"])
def test_equivalent_rules_agree_under_a_prior(ctx, learned, shapes, source):
    def predict(rule):
        outputs = ("--csv", "all.csv", "--report", "all.html")
        return ctx.json("predict", learned / source, *shapes, "--rule", rule, "--prior", 0.1, *outputs)

    assert predict("rings or rings and dots")["predictions"] == predict("rings")["predictions"]
    assert set(probabilities(predict("rings or not rings")).values()) == {1}
    assert set(probabilities(predict("dots and not dots")).values()) == {0}


def test_a_name_in_two_concepts_is_refused(ctx, learned, rings, photos):
    for path in (rings, learned / "classes.ctx"):
        shutil.copy(path, ".")
    assert "two of the concepts have the name rings" in ctx.error("predict", ".", photos, "--rule", "rings")
    assert (
        matching_folders(ctx.json("predict", ".", photos / "dots", photos / "rings", "--rule", "dots")) == ["dots"] * 24
    )


@pytest.mark.parametrize(("rule", "matches"), [("false", 0), ("true", 24)])
def test_a_rule_of_constants(photos, rule, matches):
    concept = ctx_core.learn(photos / "rings", photos / "dots", backbone="pixels")
    assert ctx_core.predict(ctx_logic.combine(concept, rule), photos / "rings").n_matches == matches
