"""The trainers and `ctx ablate`, as users run them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

import ctx_core
from ctx_core.hooks import hookimpl
from ctx_core.registry import plugins
from ctx_logic import Rule, ablate
from ctx_logic.zeroshot.embedding import Embedding

GROUPS, SIZE, IMAGES = 8, 4, 15
NAMES = [f"{group}{member}" for group in "abcdefgh" for member in "wxyz"]
QUICK = ["--steps", 4, "--learning-rate", 0.001]
DATA = ["data.npz", "--unseen", "unseen.txt", "--vectors", "vectors.txt"]
RULED = [*DATA, "--hierarchy", "groups.csv"]


@pytest.fixture
def features(ctx):
    """Writes 32 classes whose looks follow their group, of which the word vectors know nothing."""
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((len(NAMES), 32))
    means = rng.standard_normal((GROUPS, 24)).repeat(SIZE, 0) + vectors @ rng.standard_normal((32, 24)) / 12
    means += rng.standard_normal(means.shape) * 0.6
    features = means.repeat(IMAGES, 0) + 0.6 * rng.standard_normal((len(NAMES) * IMAGES, 24))
    np.savez("data.npz", features=features, labels=np.repeat(NAMES, IMAGES))
    Path("unseen.txt").write_text("\n".join(NAMES[::SIZE]))
    Path("groups.csv").write_text("".join(f"{name},{name[0]}\n" for name in NAMES))
    Path("attributes.csv").write_text("class,early\n" + "".join(f"{name},{int(name < 'e')}\n" for name in NAMES))
    Path("vectors.txt").write_text(
        "".join(f"{n} {' '.join(map(str, v))}\n" for n, v in zip(NAMES, vectors, strict=True))
    )
    return torch.from_numpy(features).float()


def train(ctx, plugin, *args):
    """On the CPU, unless `args` say otherwise: a GPU's atomic sums do not give the same bits twice."""
    return ctx.json("train", "--plugin", plugin, "--device", "cpu", *args)


def weights(result):
    return ctx_core.load_run(result["run"]).labeller.prototypes


def test_rules_and_the_pool_each_help(ctx, features):
    eszsl, vse = train(ctx, "eszsl", *DATA), train(ctx, "vse", *RULED, *QUICK)
    csnl = train(ctx, "csnl", *RULED, *QUICK)
    assert csnl["zsl"] > 25 + max(eszsl["zsl"], vse["zsl"])
    assert torch.equal(weights(train(ctx, "csnl", *RULED, *QUICK, "--hypernym-weight", 0)), weights(vse))
    for pool in ("unseen", "mixed"):
        transductive = train(ctx, "csnl", *RULED, *QUICK, "--transductive", "--pool", pool)
        assert transductive["pool"] == pool and transductive["harmonic"] > max(90, csnl["harmonic"])
    assert transductive["unseen_share"] == pytest.approx(120 / 192, abs=0.05)


@pytest.mark.parametrize("plugin", [["qfsl", "--bias-weight", 1], ["csnl", "--transductive"]], ids=["qfsl", "csnl"])
def test_the_unseen_labels_reach_only_the_metrics(ctx, features, plugin):
    honest = train(ctx, *plugin, *RULED, *QUICK)
    labels = np.repeat(NAMES, IMAGES)
    unseen = np.isin(labels, NAMES[::SIZE])
    labels[unseen] = np.random.default_rng(0).permutation(labels[unseen])
    np.savez("data.npz", features=features, labels=labels)
    shuffled = train(ctx, *plugin, *RULED, *QUICK)
    assert torch.equal(weights(honest), weights(shuffled)) and honest["chosen"] == shuffled["chosen"]
    assert shuffled["classes"] != honest["classes"]


def test_the_stored_model_is_the_one_that_was_measured(ctx, features):
    wide = torch.cat([features, torch.zeros(len(features), 2100)], 1)  # wide enough to be reduced first
    np.savez("data.npz", features=wide, labels=np.repeat(NAMES, IMAGES))
    result = train(ctx, "csnl", *RULED, *QUICK, "--ridge", 1, "--shrinkage", 1)
    labeller = ctx_core.load_run(result["run"], device="cpu").labeller
    right = labeller(wide).argmax(1) == torch.arange(len(NAMES)).repeat_interleave(IMAGES)
    assert 100 * float(right.view(len(NAMES), IMAGES)[::SIZE].float().mean()) == pytest.approx(result["unseen"])


def test_the_papers_preset_is_uncalibrated_and_reports_both_ways(ctx, features):
    args = [*RULED, "--preset", "paper", *QUICK, "--hypernym-weight", 1]
    plain, shifted = train(ctx, "csnl", *args), train(ctx, "csnl", *args, "--calibrate")
    assert ctx_core.load_run(plain["run"]).labeller.shift == 0 != ctx_core.load_run(shifted["run"]).labeller.shift
    for result, way in [(plain, "uncalibrated"), (shifted, "calibrated")]:
        assert plain[way] == shifted[way] == {name: result[name] for name in result[way]}
    assert plain["seen"] != shifted["seen"] and plain["zsl"] == shifted["zsl"]
    rows = ctx.json("ablate", *args, "--study", "rules", "--study", "loss", "--device", "cpu")["rows"]
    by_name = {row["variant"]: row for row in rows}
    assert by_name["all rules"]["calibrated"] == by_name["unchanged"]["calibrated"] == plain["calibrated"]
    assert by_name["all rules"]["gain"] == pytest.approx(plain["zsl"] - by_name["no rule"]["zsl"])


@pytest.mark.parametrize("start", ["closed-form", "random"])
def test_an_interrupted_run_resumes_to_the_same_weights(ctx, features, monkeypatch, start):
    args = [
        *RULED,
        "--start",
        start,
        "--hypernym-weight",
        1,
        "--steps",
        6,
        "--learning-rate",
        0.01,
        "--checkpoint-seconds",
        0,
    ]
    whole, batch = train(ctx, "csnl", *args), Embedding.batch

    def interrupted(self, step):
        if step == 3 and Path("cut/checkpoint.safetensors").exists():
            raise KeyboardInterrupt
        return batch(self, step)

    with monkeypatch.context() as patch:
        patch.setattr(Embedding, "batch", interrupted)
        assert ctx("train", "--plugin", "csnl", *args, "--out", "cut", "--device", "cpu").code != 0
    assert torch.equal(weights(ctx.json("train", "--out", "cut", "--resume", "--device", "cpu")), weights(whole))


class Early(Rule):
    def formulas(self, knowledge, both_ways):
        return ["forall x: isA(x, a) implies isA(x, early)"]


class Plugin:
    @hookimpl
    def ctx_rules(self):
        return {"early": Early}


def test_own_rules_and_rule_plugins_are_trained_and_reported(ctx, features, monkeypatch):
    monkeypatch.setitem(plugins().entries, "rule", list(plugins().entries["rule"]))
    plugins().add("test", Plugin())
    Path("rules.txt").write_text("# false at the start\n\n2: forall x: isA(x, early) iff not inside(x, early)\n")
    args = [*RULED, "--attributes", "attributes.csv", "--rules", "rules.txt", "--rule", "early", "--steps", 20]
    args += ["--learning-rate", 0.03, "--hypernym-weight", 1, "--attribute-weight", 0]
    weak, strong = (train(ctx, "csnl", *args, "--rule-weight", weight)["rules"] for weight in (1e-6, 30))
    assert [rule["rule"] for rule in strong] == ["hypernym", "early", "file"]
    assert strong[2]["formula"].startswith("2: forall x")
    assert strong[2]["satisfaction"] > weak[2]["satisfaction"] + 10


def test_every_rule_is_tuned_and_ablated(ctx, features, monkeypatch):
    monkeypatch.setitem(plugins().entries, "rule", list(plugins().entries["rule"]))
    plugins().add("test", Plugin())
    Path("rules.txt").write_text("forall x: isA(x, early) iff not inside(x, early)\n")
    args = [*RULED, "--attributes", "attributes.csv", "--rules", "rules.txt", "--rule", "early", "--steps", 10]
    args += ["--learning-rate", 0.03, "--hypernym-weight", 1, "--attribute-weight", 1, "--ridge", 1, "--shrinkage", 1]
    chosen = train(ctx, "csnl", *args)["chosen"]
    assert "early_rule_weight" in chosen and chosen["file_rule_weight"] != 1
    assert "file_rule_weight" not in train(ctx, "csnl", *args, "--rule-weight", 1)["chosen"]
    rows = ctx.json("ablate", *args, "--rule-weight", 1, "--steps", 0, "--study", "rules")["rows"]
    assert {"hypernym rule", "early rule", "file rule"} < {row["variant"] for row in rows}


def test_data_from_memory_and_a_backbone_object(ctx, features, photos):
    files = {"unseen": "unseen.txt", "vectors": "vectors.txt", "hierarchy": "groups.csv", "steps": 0, "device": "cpu"}
    data = features, np.repeat(NAMES, IMAGES)
    zsl = ctx_core.train("csnl", data, **files).summary["zsl"]
    rows = ablate(data, studies=["rules"], **files).summary["rows"]
    assert zsl > 60 and zsl == next(row["zsl"] for row in rows if row["variant"] == "all rules")

    backbone = ctx_core.load_backbone("pixels")
    backbone.name = "my own"
    report = ctx_core.train("qfsl", backbone=backbone, unlabelled=photos, steps=0, device="cpu")
    model = ctx_core.load_run(report.summary["run"])
    assert model.backbone is backbone and isinstance(model.labeller, ctx_core.Predictor)


class Reader(ctx_core.Backbone):
    """Reads a class's name as the direction of its images."""

    name, has_text = "reader", True
    preprocess = module = None

    def __init__(self, means):
        self.means = dict(zip(NAMES, means, strict=True))

    def fingerprint(self):
        return self.name

    def encode_text(self, texts, runtime):
        return torch.stack([self.means[text.strip(".").split()[-1]] for text in texts])


def test_a_backbone_that_reads_text_is_shown_and_not_undercut(ctx, features, monkeypatch):
    means = normalize(features.view(len(NAMES), IMAGES, -1).mean(1)) + 0.3 * torch.randn(
        32, 24, generator=torch.Generator().manual_seed(0)
    )
    monkeypatch.setattr("ctx_logic.zeroshot.class_vectors.load_backbone", lambda name: Reader(means))
    result = train(ctx, "csnl", "data.npz", "--unseen", "unseen.txt", "--steps", 4)
    assert "backbone_alone" not in result  # nothing says that the user's features share the encoder's space
    dataset = ctx_core.embed("data.npz")
    dataset.backbone = "reader"
    monkeypatch.setattr("ctx_logic.zeroshot.trainers.as_dataset", lambda *args: dataset)
    shared = train(ctx, "csnl", "data.npz", "--unseen", "unseen.txt", "--steps", 4)
    assert shared["zsl"] >= shared["backbone_alone"]["zsl"]
    assert shared["ausuc"] > shared["backbone_alone"]["ausuc"]


def test_frames_a_novel_class_and_the_users_own_pool(ctx, photos):
    for name in ("circles", "squares", "crosses", "stripes"):
        for number, frame in enumerate(sorted((photos / name).iterdir())[:10]):
            (video := Path("videos", name, f"clip{number // 2}")).mkdir(parents=True, exist_ok=True)
            shutil.copy(frame, video)
    Path("novel.txt").write_text("Rings\n")
    Path("vectors.txt").write_text("circles 1 0 0\nsquares 0 1 0\ncrosses 0 0 1\nstripes 0 1 1\nrings 1 1 0\n")
    args = ["videos", "--frames", "--novel", "novel.txt", "--vectors", "vectors.txt", "--backbone", "pixels"]
    result = train(ctx, "csnl", *args, *QUICK, "--unlabelled", photos / "rings")
    assert [row["images"] for row in result["classes"]] == [1, 1, 1, 1, 0]
    assert (result["pool"], result["zsl"], result["harmonic"]) == ("own", None, None)
    predictions = ctx.json("predict", result["run"], photos / "rings/03.png", photos / "circles/20.png")["predictions"]
    assert {Path(each["path"]).parent.name: each["label"] for each in predictions} == {
        "rings": "Rings",
        "circles": "circles",
    }


def test_the_built_in_example(ctx):
    code, out, _ = ctx(
        "train", "--plugin", "csnl", *QUICK, "--preset", "paper", "--hypernym-weight", 1, "--report", "page.html"
    )
    assert code == 0 and "red_disc" in out and "inside(x, a) iff isA(x, a)" in out
    assert "Seen against unseen" in Path("page.html").read_text()


@pytest.mark.parametrize(
    ("file", "content", "flags", "message"),
    [
        ("unseen.txt", "aw\nbww\nzebra", [], "no class matches 'bww' (did you mean 'bw'?), 'zebra'"),
        ("unseen.txt", "\n".join(NAMES[2:]), [], "Only 2 classes are seen"),
        ("novel.txt", "AX", ["--novel", "novel.txt"], "DATA has images of 'AX'"),
        ("vectors.txt", "aw 1 2", [], "no vector for 'ax', 'ay'"),
        ("rules.txt", "\nforall x: isA(x, dog)", ["--rules", "rules.txt"], "rules.txt, line 2, column 18"),
        ("other", "", ["--rule", "hypernim"], "Did you mean hypernym?"),
        ("other", "", ["--rule", "attribute"], "--attributes"),
        ("other", "", ["--pool", "mixed"], "Add --transductive"),
        ("other", "", ["--attribute-vectors"], "Choose one"),
    ],
    ids=range(9),
)
def test_mistakes_are_named_and_leave_nothing(ctx, features, file, content, flags, message):
    Path(file).write_text(content)
    assert message in ctx.error("train", "--plugin", "csnl", *DATA, *flags)
    assert not Path("runs").exists()


def test_ablate(ctx, features):
    args = [*RULED, "--attributes", "attributes.csv", "--steps", 2, "--learning-rate", 0.03, "--ridge", 1]
    rows = ctx.json("ablate", *args, "--hypernym-weight", 1, "--attribute-weight", 1, "--shrinkage", 1)["rows"]
    by_name = {row["variant"]: row for row in rows}
    assert {row["study"] for row in rows} == {"rules", "loss", "margin", "weights"}
    assert by_name["hypernym rule"]["zsl"] > by_name["no rule"]["zsl"] + 20
    assert by_name["unchanged"]["ausuc"] == by_name["rules as losses only"]["ausuc"]
    for variant in ("concept-level membership", "implies, not iff", "no margin", "hypernym weight 0.01"):
        assert by_name[variant]["ausuc"] != by_name["unchanged"]["ausuc"]
    assert "no rule to ablate" in ctx.error("ablate", *DATA)
    assert "Did you mean margin?" in ctx.error("ablate", *RULED, "--study", "margins")


@pytest.mark.gpu
def test_training_on_a_gpu_agrees_with_the_cpu(ctx, features):
    args = [*RULED, "--attributes", "attributes.csv", *QUICK, "--transductive", "--pool", "mixed"]
    cpu, cuda = (train(ctx, "csnl", *args, "--device", device) for device in ("cpu", "cuda"))
    assert cuda["ausuc"] == pytest.approx(cpu["ausuc"], abs=2)
    assert ctx_core.load_run(cuda["run"], device="cuda").labeller(features).shape == (len(features), len(NAMES))
