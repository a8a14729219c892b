import html.parser
import shutil

import numpy as np
import pytest

from ctx_cli.main import _repeat_flags

PIXELS = ("--backbone", "pixels")
QUICK = ("--steps", 2, "--episodes", 20, "--validations", 0)


def test_eval_json_has_a_mean_row_for_each_classifier_and_norm(ctx, photos):
    flags = ["--classifier", "svm", "--classifier", "knn", "--norm", "none", "--norm", "l2", "--episodes", 30]
    result = ctx.json("eval", photos, *PIXELS, *flags)
    means = {(row["classifier"], row["norm"]): row for row in result["rows"] if row["split"] == "mean"}
    assert set(means) == {(c, n) for c in ("svm", "knn") for n in ("none", "l2")} and result["skipped"] == []
    assert all(row["episodes"] == 30 and 70 < row["accuracy"] <= 100 and row["ci95"] < 10 for row in means.values())


def test_embed_counts(ctx, photos, empty_cache, tmp_path):
    (shutil.copytree(photos, tmp_path / "photos") / "dots" / "bad.png").touch()
    first, second = (ctx.json("embed", "photos", *PIXELS) for _ in range(2))
    assert [(r["images"], r["encoded"], r["cached"]) for r in (first, second)] == [(144, 144, 0), (144, 0, 144)]
    assert second["skipped"] == [{"path": "photos/dots/bad.png", "reason": "empty file"}]


def test_a_plain_folder_can_be_embedded_but_not_evaluated(ctx, photos):
    assert ctx.json("embed", photos / "dots", *PIXELS, "--out", "dots.safetensors")["images"] == 24
    assert "subfolder" in ctx.error("eval", photos / "dots", *PIXELS)
    assert "two classes" in ctx.error("eval", "dots.safetensors", "--classifier", "svm")


def test_doctor(ctx):
    facts = ctx.json("doctor")
    assert facts["native"] is True and {"isa", "cuda_built", "cuda_available"} <= set(facts)


def test_flags_override_the_preset_and_runs_get_new_names(ctx, photos):
    from ctx_core import Run

    flags = ["--preset", "paper", "--no-dropout", "--no-noise", "--depth", 1, "--augment", "none", *QUICK]
    runs = [ctx.json("train", "--plugin", "svm_mimic", photos, *PIXELS, *flags)["run"] for _ in range(2)]
    assert runs == ["runs/svm_mimic", "runs/svm_mimic-2"]
    expected = {"learning_rate": 5e-5, "batch_size": 16, "heads": 8, "anchored": False, "dropout": False, "depth": 1}
    assert Run.open(runs[0]).recipe["settings"].items() >= expected.items()


def test_the_report_is_self_contained_and_keeps_text_as_text(ctx, photos, tmp_path):
    root = tmp_path / "<i>photos"
    for name in ("dots", "rings"):
        shutil.copytree(photos / name, root / f'{name}"><script>x')
    flags = ["--classifier", "svm", "--shots", "1-3", "--flip", "0-1", "--episodes", 20, "--report", "page.html"]
    rows = ctx.json("eval", root, *PIXELS, *flags)["rows"]
    assert {(*row["shots"], row["flip"]) for row in rows} == {(n, n, flip) for n in (1, 2, 3) for flip in (0, 1)}

    tags, parser = [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes).get("src", "")))
    parser.feed((tmp_path / "page.html").read_text())
    sources = [source.partition(";")[0] for tag, source in tags if tag == "img"]
    assert sources.count("data:image/svg+xml") == 2 and set(sources) == {"data:image/svg+xml", "data:image/jpeg"}
    assert not {"script", "i", "link"} & {tag for tag, _ in tags}


@pytest.fixture
def bad_inputs(photos, tmp_path):
    (tmp_path / "nothing").mkdir()
    for folder in ("one-sided", "few"):
        shutil.copytree(photos / "dots", tmp_path / folder / "dots")
        (tmp_path / folder / "rings").mkdir()
    shutil.copy(photos / "rings" / "00.png", tmp_path / "few" / "rings")
    (tmp_path / "photos").symlink_to(photos)
    np.savez(tmp_path / "nan.npz", features=[[np.nan], [1]], labels=[0, 1])
    (tmp_path / "cut.safetensors").write_bytes(b"\x10" * 20)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("eval missing", "missing does not exist"),
        ("eval nothing", "no layout that ctx knows"),
        ("eval one-sided", "rings holds no images"),
        ("eval few", "too few"),
        ("eval nan.npz", "NaN"),
        ("eval cut.safetensors", "damaged"),
        ("eval photos --classifier smv", "svm"),
        ("eval photos --norm suport", "Did you mean support"),
        ("eval photos --shots 0", "--shots"),
        ("eval photos --shots six", "--shots"),
        ("eval photos --flip 7", "--flip"),
        ("eval photos --episodes 0", "--episodes"),
        ("eval photos --device abacus", "--device"),
        ("eval photos --precision fp4", "--precision"),
        ("eval photos --crop", "--crop"),
        ("eval photos --report nan.npz", ".html"),
        ("eval photos --dataset hoi", "no images in the hoi layout"),
        ("train photos", "--plugin"),
        ("train --plugin svm_mimic few", "rings has 1 distinct"),
        ("train --plugin svm_mimic photos --steps 0", "--steps"),
        ("train --plugin svm_mimic photos --preset papr", "paper"),
        ("train --plugin svm_mimic photos --augment some", "--augment"),
        ("train --plugin svm_mimic photos --out few", "never overwritten"),
        ("train --plugin svm_mimic photos --resume", "--out"),
    ],
)
def test_a_mistake_gets_one_message_and_exit_2(ctx, bad_inputs, command, message):
    assert message in ctx.error(*command.split(), *PIXELS)


def test_a_run_refuses_another_backbones_features(ctx, photos):
    ctx.json("train", "--plugin", "svm_mimic", photos, *PIXELS, *QUICK, "--out", "run")
    assert "the backbone pixels, not resnet12" in ctx.error(
        "eval", photos, "--classifier", "run", "--backbone", "resnet12"
    )
    np.savez("other.npz", features=np.random.default_rng(0).normal(size=(40, 5)), labels=np.arange(40) % 2)
    assert "768 channels, not 5" in ctx.error("eval", "other.npz", "--classifier", "run")


def test_flags_that_take_several_values():
    args = ["learn", "--pos", "a", "b", "--neg=c", "d", "--out", "e", "f"]
    expected = ["learn", "--pos", "a", "--pos", "b", "--neg=c", "--neg", "d", "--out", "e", "f"]
    assert _repeat_flags(args, ("--pos", "--neg")) == expected


def test_help_shows_the_presets_values(ctx):
    assert "[default: 5e-07]" in " ".join(ctx("train", "--plugin", "pmf", "--preset", "paper", "--help").out.split())
