"""Searching with the library as context, in a world where the truth is known."""

import json
import random
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors import safe_open
from scipy.stats import binom
from sklearn.linear_model import Ridge
from sklearn.metrics import average_precision_score

import ctx_core
import ctx_logic
from ctx_core import CtxError, load_concept, predict, storage
from ctx_core.concepts import batches, library, searching
from ctx_core.concepts.decisions import _best_for_f1
from ctx_core.concepts.scoring import average_precision
from ctx_core.concepts.verdict import Count
from ctx_core.search.query import ridge
from ctx_core.testing import check_backbone

FORMS = {"words": (0, 0, "fox"), "one": (1, 0, None), "positives": (8, 0, None), "both": (8, 8, None)}
FORMS |= {"everything": (4, 4, "fox"), "words and negatives": (0, 3, "fox")}


@pytest.fixture(scope="module")
def concepts(world):
    others = world.files("owl", "kite", "boat", "lamp", stop=2)
    return {
        name: world.learn(world.examples("fox", yes) or None, others[:no] or None, text=text)
        for name, (yes, no, text) in FORMS.items()
    }


def things(predictions):
    return [Path(each.path).parent.name for each in predictions]


def chances(ranking):
    return {each.path: each.probability for each in ranking}


def format_of(path):
    return json.loads(safe_open(path, "pt").metadata()["ctx"])["format"]


def test_the_backbone_keeps_the_contract(world):
    class Resized(type(world.backbone)):
        def preprocess(self, image):
            return super().preprocess(image.resize((192, 4)))

    class Unfaithful(Resized):
        def region_module(self):
            return torch.nn.ZeroPad2d((0, 0, 1, 0))

    check_backbone(Resized())
    with pytest.raises(AssertionError, match="must give the features first"):
        check_backbone(Unfaithful())


@pytest.mark.parametrize("form", FORMS)
def test_any_mix_finds_the_thing_and_its_region(world, concepts, form, tmp_path):
    concepts[form].save(tmp_path / "fox.ctx")
    ranking = predict(tmp_path / "fox.ctx", world.library())
    assert things(ranking.top(24)) == ["fox"] * 24 and 22 <= ranking.n_matches <= 26
    assert form == "one" or all(each.region.top == int(Path(each.path).stem) % 4 / 4 for each in ranking.top(24))
    right = ranking.verdict.right
    assert right.low <= things(ranking.matches()).count("fox") <= right.high
    assert list(ranking) == list(predict(concepts[form], world.library()))
    assert format_of(tmp_path / "fox.ctx") == (1 if form == "both" else 2)
    assert b".png" not in (tmp_path / "fox.ctx").read_bytes()


@pytest.mark.parametrize("form", ["words", "positives", "both"])
def test_one_image_a_folder_of_nothing_else_and_a_library_without_it(world, concepts, form):
    def found(files):
        return predict(concepts[form], files).n_matches

    foxes = world.files("fox", start=8)
    assert (found(foxes[:1]), found(world.library("fox")[:1]), found(foxes)) == (1, 0, 24)
    assert found(world.library("fox")) <= 2


@pytest.mark.parametrize("form", ["words", "positives", "both"])
def test_alone_no_image_affects_another(world, concepts, form):
    files = world.library()
    among = predict(concepts[form], files, alone=True)
    assert among.verdict is None and set(things(among.top(24))) == {"fox"}
    for file in files[::60]:
        assert chances(predict(concepts[form], file, alone=True))[file] == pytest.approx(chances(among)[file], abs=1e-4)


def test_examples_in_the_library_keep_their_labels_and_change_nothing_else(world, concepts):
    examples = world.examples("fox")
    found = chances(predict(concepts["positives"], examples, world.library()))
    assert min(found.pop(file) for file in examples) > 0.9999
    assert found == pytest.approx(chances(predict(concepts["positives"], world.library())), abs=1e-3)


def test_a_sample_stands_for_a_large_library_in_any_order(world, concepts, monkeypatch):
    monkeypatch.setattr(batches, "SAMPLE", 100)
    monkeypatch.setattr(batches, "BATCH", 33)
    files = world.library()
    ranking = predict(concepts["positives"], files)
    shuffled = predict(concepts["positives"], random.Random(0).sample(files, len(files)))
    assert things(ranking.matches()) == ["fox"] * 24 and chances(shuffled) == pytest.approx(chances(ranking), abs=1e-3)


def test_a_stored_context_answers_alone_as_it_did_in_the_library(world, tmp_path):
    concept = world.learn(world.examples("fox"), library=world.library(), out=tmp_path / "fox.ctx")
    expected = chances(predict(world.learn(world.examples("fox")), world.library()))
    assert chances(predict(tmp_path / "fox.ctx", world.library(), alone=True)) == pytest.approx(expected, abs=1e-4)
    assert concept.report().summary["library"]["matches"] == 24
    features = ctx_core.embed(world.library(), world.backbone)  # without regions
    assert things(predict(tmp_path / "fox.ctx", features, alone=True).top(10)) == ["fox"] * 10

    tensors, info = storage.read_tensors(tmp_path / "fox.ctx", "concept", 2)
    for name in [name for name in tensors if "/" in name and tensors[name].ndim]:
        storage.write_tensors(tmp_path / "bad.ctx", "concept", tensors | {name: tensors[name][1:]}, info)
        with pytest.raises(CtxError, match="damaged"):
            load_concept(tmp_path / "bad.ctx")


@pytest.mark.parametrize("rest", [None, "lamp"])
def test_classes_leave_room_for_none_of_them(world, rest):
    classes = {name: world.examples(name) for name in ("fox", "owl", "kite")}
    ranking = predict(world.learn(neg=rest and world.examples(rest), classes=classes), world.library())
    assert [each.label for each in ranking] == [name if name in classes else "none" for name in things(ranking)]
    assert ranking.n_matches == ranking.verdict.matches == 72


def test_tags_and_rules_use_each_concepts_own_probabilities(world, concepts):
    folder = {"fox": concepts["positives"], "owl": world.learn(text="owl")}
    fox, owl = (chances(predict(concept, world.library())) for concept in folder.values())
    for each in predict(folder, world.library()):
        assert each.tags == pytest.approx({"fox": fox[each.path], "owl": owl[each.path]}, abs=1e-6)
    either = predict(ctx_logic.combine(folder, "fox or owl"), world.library())
    assert chances(either) == pytest.approx({path: 1 - (1 - fox[path]) * (1 - owl[path]) for path in fox})
    assert sorted(things(either.matches())) == ["fox"] * 24 + ["owl"] * 24


@pytest.mark.parametrize("threshold", [0, 0.01, 0.99, 1])
def test_a_threshold_changes_only_what_matches(world, concepts, threshold):
    ranking = predict(concepts["words"], world.library(), threshold=threshold)
    assert all(each.match == (each.probability > threshold) for each in ranking)
    assert chances(ranking) == chances(predict(concepts["words"], world.library()))


def test_adding_keeps_the_words_and_corrects_a_label(world, tmp_path):
    out, owl = tmp_path / "fox.ctx", world.examples("owl", 1)
    world.learn(world.examples("fox", 3) + owl, text="fox", out=out)
    concept = world.learn(world.examples("fox", 5), owl, out=out, add=True)
    assert (concept.text, concept.labels.tolist()) == ("fox", [0, 1, 1, 1, 1, 1])
    assert load_concept(out).examples.asked.sum() == 3 and concept.held_out_accuracy is None
    with pytest.raises(CtxError, match="yes or no"):
        world.learn(classes={"a": owl, "b": world.examples("kite")}, out=out, add=True)


def test_questions_do_not_count_against_a_concept(world, tmp_path):
    before = world.learn(world.examples("fox"), world.examples("owl"), out=tmp_path / "fox.ctx")
    hard = world.files("kite", stop=4), world.files("kite", start=4, stop=8)
    assert before.reliable and world.learn(*hard, out=tmp_path / "fox.ctx", add=True).reliable


def test_near_copies_are_held_out_together(photos, tmp_path):
    for number in range(4):
        Image.open(photos / "rings/00.png").point(lambda value, by=number: value - by).save(tmp_path / f"{number}.png")
    concept = ctx_core.learn([tmp_path, photos / "rings/01.png"], backbone="pixels")
    query = searching.query_for(concept, 1)
    assert query.n_positives == 2 and sorted(query.folds()[0].bincount()[1:].tolist()) == [1, 4]


@pytest.mark.parametrize("shortlist", [60, 4096])
def test_a_library_in_memory_agrees_with_predict_and_learns_from_answers(world, concepts, monkeypatch, shortlist):
    monkeypatch.setattr(library, "SHORTLIST", shortlist)
    held = ctx_core.Library(concept := concepts["words"], files := world.library())
    first, expected = held.search(concept), predict(concept, files)
    assert [files[row] for row in first.decisions.match.nonzero()] == sorted(each.path for each in expected.matches())
    asked = held.doubtful(first, 12)
    second = held.search(held.teach(concept, {row: "fox" in files[row] for row in asked}))
    assert second.decisions.match.tolist() == ["/fox/" in file for file in files]
    assert len(asked) == 12 and not set(asked) & set(held.doubtful(second))
    assert first.verdict.caveat and not second.verdict.caveat


def test_known_words_and_images_load_no_network(world, concepts, monkeypatch):
    expected = list(predict(concepts["words"], world.library()))
    for name in ("encode_text", "module", "region_module"):
        monkeypatch.setattr(type(world.backbone), name, None)
    assert list(ctx_core.find(world.library(), text="fox", backbone=world.backbone)) == expected


@pytest.mark.parametrize("sides", [(1, 0), (4, 0), (4, 4)])
@pytest.mark.parametrize("size", [1, 60])
def test_degenerate_features_give_probabilities(sides, size):
    examples = torch.eye(8)
    concept = ctx_core.learn(examples[: sides[0]], examples[-sides[1] :] if sides[1] else None)
    for images in (torch.zeros(size, 8), torch.arange(1.0, size + 1)[:, None].expand(-1, 8)):
        assert all(0 <= each.probability <= 1 for each in predict(concept, images))


@given(st.integers(0, 99), st.integers(2, 12))
def test_ridge_is_scikit_learns(seed, count):
    x = torch.randn(count, 6, generator=torch.Generator().manual_seed(seed))
    positive, seen = torch.arange(count) % 2 == 0, torch.arange(count) > 0
    oracle = Ridge(0.7, fit_intercept=False).fit(x[1:], positive[1:].float())
    assert ridge(x, positive, seen[None], 0.7)[0].tolist() == pytest.approx(oracle.coef_, abs=1e-4)


@given(st.integers(0, 99))
def test_average_precision_is_scikit_learns(seed):
    scores, truth = torch.rand(40, generator=torch.Generator().manual_seed(seed)), torch.arange(40) < 7
    assert average_precision(scores, truth) == pytest.approx(100 * average_precision_score(truth, scores))


@given(st.lists(st.floats(0.01, 0.99), min_size=1, max_size=30))
def test_the_default_threshold_has_the_best_expected_f1(values):
    def expected_f1(cut):
        kept = [p for p in values if p > cut]
        return 2 * sum(kept) / (len(kept) + sum(values))

    best = max(map(expected_f1, [0, *values]))
    assert expected_f1(_best_for_f1(torch.tensor(values, dtype=torch.float64), 0)) == pytest.approx(best)


@pytest.mark.parametrize(("count", "p"), [(30, 0.5), (400, 0.9), (5000, 0.01)])
def test_without_doubt_a_range_is_binomial(count, p):
    found = Count.of(torch.full((count,), p).logit(), doubt=0)
    assert found == pytest.approx((count * p, *binom.interval(0.9, count, p)), abs=1.01)


def test_refusing_the_best_of_a_folder_shows_that_the_words_do_not_cover_it(world, concepts, tmp_path):
    folder = world.files("fox") + world.files("owl", stop=10)
    before = predict(concepts["words"], folder)
    (tmp_path / "no.csv").write_text("path,label,asked\n" + "".join(f"{each.path},no,1\n" for each in before.top(8)))
    after = predict(world.learn(None, None, text="fox", labels=tmp_path / "no.csv"), folder)
    assert before.n_matches >= 28 and after.n_matches < before.n_matches / 2
