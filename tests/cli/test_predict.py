import csv
import math
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import ctx_core
import ctx_logic
from ctx_backbones.pixels import Pixels
from ctx_core.concepts import batches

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


def test_every_output_has_the_same_ranking(ctx, rings, shapes):
    found = ctx.json("predict", rings, *shapes, "--csv", "all.csv", "--report", "all.html")
    ranked = probabilities(found)
    assert list(ranked.values()) == sorted(ranked.values(), reverse=True)
    assert matching_folders(found) == ["rings"] * 24 and (found["images"], found["matches"]) == (96, 24)
    rows = list(csv.DictReader(Path("all.csv").read_text().splitlines()))
    assert [row["path"] for row in rows] == list(ranked)
    assert [float(row["probability"]) for row in rows] == pytest.approx(list(ranked.values()), rel=1e-5)
    assert Path("all.html").read_text().count("data:image/jpeg") >= 96
    assert ctx.json("predict", rings, *shapes, "--top", 3)["predictions"] == found["predictions"][:3]
    lines = ctx("predict", rings, *shapes, "--top", 3).out.splitlines()
    assert [line.split()[-1] for line in lines[2:5]] == list(ranked)[:3] and "24 of 96" in lines[5]


def test_batches_and_feature_files_change_nothing_and_no_encoder_is_loaded(ctx, rings, photos, monkeypatch):
    expected = ctx.json("predict", rings, photos)
    assert ctx("embed", photos, "--backbone", "pixels", "--out", "all.safetensors").code == 0
    monkeypatch.setattr(batches, "BATCH", 7)
    monkeypatch.setattr(Pixels, "module", None)
    for source in (photos, "all.safetensors"):
        found = ctx.json("predict", rings, source)
        assert probabilities(found) == pytest.approx(probabilities(expected), abs=1e-4)
        assert found["label_next"] == expected["label_next"]


@pytest.mark.parametrize("flags", [((), ("--alone",)), (("--prior", 0.5), ())])
def test_prior_follows_bayes_rule(ctx, rings, photos, flags):
    priors = flags[0], ("--prior", 0.02)
    even, rare = (probabilities(ctx.json("predict", rings, photos, *prior, *flags[1])) for prior in priors)
    assert rare == pytest.approx({path: 0.02 * p / (0.02 * p + 0.98 * (1 - p)) for path, p in even.items()}, rel=1e-4)


def test_flags_the_unfamiliar_and_suggests_doubtful_new_images(ctx, rings, shapes):
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (16, 16, 3), dtype=np.uint8)).save("noise.png")
    Image.blend(*(Image.open(folder / "20.png") for folder in shapes[1:3]), 0.5).save("between.png")
    found = ctx.json("predict", rings, *shapes, "noise.png", "between.png")
    flagged = [each["path"] for each in found["predictions"] if each["unfamiliar"]]
    assert "noise.png" in flagged and len(flagged) < 10
    assert "between.png" in found["label_next"]
    assert not [path for path in found["label_next"] if Path(path).stem < "08"]


def test_broken_images_are_skipped_and_names_stay_text(ctx, rings, photos):
    names = ["=cmd|calc.png", '"><script>x.png', "a,b\nc.png", "\x1b[2Jé.png", os.fsdecode(b"\xff.png")]
    for number, name in enumerate(names):
        shutil.copy(photos / f"rings/1{number}.png", name)
    Path("cut.png").write_bytes((photos / "rings/00.png").read_bytes()[:200])
    code, out, err = ctx("predict", rings, "cut.png", *names, "--csv", "out.csv", "--report", "out.html")
    assert code == 0 and "Skipped cut.png" in err and "\x1b" not in out
    assert "<script>" not in Path("out.html").read_text()
    with open("out.csv", newline="", encoding="utf-8", errors="surrogateescape") as file:
        assert {row["path"] for row in csv.DictReader(file)} == {f"./{names[0]}", *names[1:]}
    assert set(probabilities(ctx.json("predict", rings, *names))) == set(names)


def test_copying_never_moves_or_overwrites(ctx, rings, photos):
    for folder, source in (("a", "rings/10"), ("b", "rings/11"), ("c", "dots/10"), ("found", "dots/11")):
        Path(folder).mkdir()
        shutil.copy(photos / f"{source}.png", f"{folder}/same.png")
    before = {path: path.read_bytes() for path in Path().glob("*/same.png")}
    for count in (2, 0):
        assert f"Copied {count} new" in ctx("predict", rings, "a", "b", "c", "--copy-to", "found").err
    assert {path: path.read_bytes() for path in before} == before
    expected = [before[Path(folder, "same.png")] for folder in ("a", "b", "found")]
    assert sorted(path.read_bytes() for path in Path("found").iterdir()) == sorted(expected)


def test_class_names_lead_nowhere_and_run_nothing(ctx, photos):
    ctx_core.learn(classes={"../up": photos / "rings", "=1+1": photos / "dots"}, out="c.ctx", backbone="pixels")
    images = photos / "rings/00.png", photos / "dots/00.png"
    assert ctx("predict", "c.ctx", *images, "--copy-to", "sorted", "--csv", "c.csv").code == 0
    assert sorted(map(str, Path().rglob("*.png"))) == ["sorted/=1+1/00.png", "sorted/_._up/00.png"]
    assert ",'=1+1," in Path("c.csv").read_text()


@pytest.mark.parametrize("source", ["concepts", "classes.ctx"])
def test_several_names_label_each_image(ctx, learned, shapes, source):
    found = ctx.json("predict", learned / source, *shapes)["predictions"]
    wrong = [each["label"] for each in found if each["label"] != Path(each["path"]).parent.name]
    assert len(found) == 96 and wrong in ([], ["none"] * (source == "concepts"))


def test_a_zero_shot_run_labels_images(ctx, photos):
    assert ctx("train", "--plugin", "eszsl", "--out", "run").code == 0
    model, embedded = ctx_core.load_run("run"), ctx_core.embed(photos, "pixels")
    best = model.labeller(embedded.features).max(1)
    found = {each["path"]: each for each in ctx.json("predict", "run", photos)["predictions"]}
    for image, probability, index in zip(embedded.images, *best, strict=True):
        assert found[image.path]["label"] == model.labeller.classes[index]
        assert math.isclose(found[image.path]["probability"], probability, abs_tol=1e-4)
    assert "is a run" in ctx.error("predict", "run", photos, "--rule", "a")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.ctx p", "missing.ctx does not exist"),
        ("notes.txt p", "notes.txt is damaged or is not a concept"),
        ("p l/classes.ctx", "Give a concept first"),
        ("l/classes.ctx nowhere", "nowhere does not exist"),
        ("l/classes.ctx l/concepts", "No image was found"),
        ("l/classes.ctx notes.txt", "No image could be read"),
        ("l/classes.ctx narrow.npz", "reads 768 channels"),
        ("l/classes.ctx p --prior 0.1", "needs one yes-or-no concept"),
        ("l/concepts/rings.ctx p --prior 2", "between 0 and 1"),
        ("l/concepts p --rule ringz", "did you mean 'rings'"),
        ("l/concepts p --rule (rings", "--rule"),
        ("l/classes.ctx p --csv notes.txt", "--csv notes.txt exists"),
        ("l/classes.ctx p --report notes.txt", "must end in .html"),
        ("l/classes.ctx p --copy-to notes.txt", "is a file"),
    ],
)
def test_mistakes_get_one_message_and_lose_nothing(ctx, learned, photos, arguments, message):
    Path("p").symlink_to(photos)
    Path("l").symlink_to(learned)
    Path("notes.txt").write_text("keep")
    np.savez("narrow.npz", features=np.eye(3), labels=[0, 1, 1])
    assert message in ctx.error("predict", *arguments.split())
    assert Path("notes.txt").read_text() == "keep"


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
