import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from ctx_core import Backbone, CtxError
from ctx_core.classifiers import linear_algebra, normalized
from ctx_core.classifiers.auto import Auto, process, vocabulary, words
from ctx_core.classifiers.auto.sides import Sides
from ctx_core.classifiers.svm import SVM
from ctx_core.episodes import side_labels

WIDTH = 48
NAMES, SENTENCES, SECTIONS = vocabulary.vocabulary()


def meaning(sentence):
    seed = int.from_bytes(vocabulary.digest_of(sentence.encode())[:7])
    return F.normalize(torch.randn(WIDTH, generator=torch.Generator().manual_seed(seed)), dim=0)


class Reader(Backbone):
    """Gives every sentence a random direction."""

    name, has_text, calls = "reader", True, 0
    preprocess = module = None

    def fingerprint(self):
        return "reader"

    def encode_text(self, texts, runtime):
        self.calls += 1
        return torch.stack([meaning(text) for text in texts])


@pytest.fixture(scope="module", params=["features alone", "with words"])
def auto(request):
    return Auto(Reader() if request.param == "with words" else None)


def episodes(count, positives, negatives, gap=4.0, sentence="a photo of a fox", seed=0):
    """Unit noise, with the positives moved along a sentence's direction; 20 + 20 queries."""
    labels, truth = side_labels(count, positives, negatives), side_labels(count, 20, 20)
    generator = torch.Generator().manual_seed(seed)
    support, query = (
        torch.randn(*y.shape, WIDTH, generator=generator) + gap * y[..., None] * meaning(sentence) + 0.5
        for y in (labels, truth)
    )
    return support, labels, query, truth == 1


def accuracy(classifier, support, labels, query, truth):
    return ((classifier(support, labels, query) > 0) == truth).float().mean()


@pytest.mark.parametrize(("positives", "negatives"), [(1, 1), (1, 12), (2, 12), (12, 2), (6, 6), (3, 200)])
def test_finds_both_sides_whatever_their_sizes(auto, positives, negatives):
    support, labels, query, truth = episodes(20, positives, negatives, gap=7)
    said = auto(support, labels, query) > 0
    assert min(said[truth].float().mean(), 1 - said[~truth].float().mean()) > (0.85 if positives > 1 else 0.65)


def test_a_thousand_a_side_come_near_the_best_possible():
    assert accuracy(Auto(), *episodes(1, 1000, 1000, gap=5)) >= 0.95


def test_words_beat_features_alone_which_match_the_svm():
    batch = episodes(100, 6, 6, gap=3)
    plain = accuracy(Auto(), *batch)
    assert accuracy(Auto(Reader()), *batch) > plain + 0.02
    assert plain > accuracy(normalized(SVM(), "support"), *batch) - 0.01


def test_learns_a_concept_that_no_line_separates():
    points = torch.randn(1, 600, 2, generator=torch.Generator().manual_seed(0))
    labels = (points.prod(-1) > 0).long()
    assert accuracy(Auto(), points[:, :300], labels[:, :300], points[:, 300:], labels[:, 300:] == 1) > 0.9


@given(st.integers(1, 8), st.integers(1, 8), st.integers(0, 1000))
def test_padding_repeats_order_and_other_queries_change_nothing(auto, positives, negatives, seed):
    support, labels, query, _ = episodes(2, positives, negatives, seed=seed)
    expected = auto(support, labels, query)
    support = torch.cat([support, support[:, :1].expand(-1, 5, -1), torch.full((2, 3, WIDTH), torch.nan)], 1)
    labels = torch.cat([labels, side_labels(2, 5, 3) * 2 - 1], 1)
    order = torch.randperm(labels.shape[1], generator=torch.Generator().manual_seed(seed))
    got = auto(support[:1, order], labels[:1, order], query[:1, :7])
    torch.testing.assert_close(got, expected[:1, :7], atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_units_do_not_matter(auto, scale):
    support, labels, query, _ = episodes(4, 6, 6)
    expected = auto(support, labels, query)
    torch.testing.assert_close(auto(scale * support, labels, scale * query), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("among_supports", "among_queries"), [(0, 1), (1e-6, 1), (30, 30)])
def test_one_constant_or_huge_channel_does_little_harm(among_supports, among_queries):
    support, labels, query, truth = episodes(50, 6, 6, gap=6)
    support[..., 0] *= among_supports
    query[..., 0] *= among_queries
    assert accuracy(Auto(), support, labels, query, truth) > 0.96


def test_equal_supports_give_finite_logits_and_nan_gets_no_label(auto):
    support, labels, query, _ = episodes(1, 3, 3)
    for value in (0.0, 0.3):
        assert auto(torch.full_like(support, value), labels, query).isfinite().all()
    query[0, 0, 0] = torch.nan
    assert auto(support, labels, query)[0].isnan().tolist() == [True] + [False] * 39


def test_confidence_follows_the_evidence(auto):
    chance, clear = (auto(*episodes(100, 10, 10, gap)[:3]).abs().sigmoid().mean() for gap in (0, 8))
    assert chance < 0.65 and clear > 0.9


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("int16", 1e-3)])
def test_process_equals_a_float64_regression_with_the_words_in_its_kernel(monkeypatch, precision, tolerance):
    monkeypatch.setattr("ctx_ops.cpu_precision", lambda: precision)
    auto = Auto(Reader())
    support, labels, query, _ = episodes(1, 4, 7)
    support, query, hypotheses = auto.prepare(support), auto.prepare(query), auto.words(support.device)
    sides = Sides(support, labels)
    fit, evidence = process.fit_process(support, sides, hypotheses), hypotheses.evidence(support, sides)

    centred = torch.cat([support[0], query[0]]).double() - (support[0, :4].mean(0) + support[0, 4:].mean(0)) / 2
    z, readings = centred * fit.plain.gain, centred @ hypotheses.directions.double().T / evidence.unit
    along = readings @ evidence.log_weight[0].double().softmax(0)
    along /= ((along[:4].square().mean() + along[4:11].square().mean()) / 2).sqrt()
    kernel = 1 + process.LINEAR * z @ z.T + process.RADIAL * (-torch.cdist(z, z).square() / 2).exp()
    kernel += process.TEXT * readings @ readings.T / len(NAMES) + process.WORD_VARIANCE * along.outer(along)
    noise = process.NOISE * (torch.tensor([4] * 4 + [7] * 7) / 28**0.5) ** process.BALANCE
    scores = kernel[:, :11] @ torch.linalg.solve(kernel[:11, :11] + noise.diag(), 2.0 * labels[0].double() - 1)
    expected = scores[11:] - (scores[:4].mean() + scores[4:11].mean()) / 2
    got = fit.plain(support, query) + fit.correction(support, query)
    torch.testing.assert_close(got[0].double(), expected, atol=tolerance, rtol=1e-4)


def named(auto, batch):
    return [auto.names(support, labels[None])[0] for support, labels in zip(*batch[:2], strict=True)]


def test_an_image_of_a_rival_word_is_less_likely_positive():
    support, labels, query, _ = episodes(8, 6, 6)
    auto = Auto(Reader())
    support, query = auto.prepare(support), auto.prepare(query)
    boundary = auto.boundary(support, labels)
    rival = auto.prepare(query + auto.words(query.device).directions[16])
    assert (boundary.distractor_weight > 0).all() and (
        boundary.distractors(rival) > boundary.distractors(query)
    ).float().mean() > 0.9


def test_names_the_concept_from_the_vocabulary_or_a_hint():
    assert named(Auto(Reader()), episodes(1, 8, 8, gap=6))[0][0] == "fox"
    batch = episodes(60, 4, 4, gap=3, sentence="a photo of my rare thing")
    hinted = Auto(Reader(), ["something else", "my rare thing"])
    assert sum(names[0] == "my rare thing" for names in named(hinted, batch)) > 50
    assert accuracy(hinted, *batch) > accuracy(Auto(Reader()), *batch) + 0.05
    assert named(Auto(), batch)[0] == []
    with pytest.raises(CtxError, match="`hints` needs a backbone that reads text"):
        Auto(None, ["fox"])(*batch[:3])


def test_text_is_encoded_once_and_again_if_its_file_is_damaged(empty_cache):
    def in_a_new_process():
        words._spaces.clear()
        return Auto(reader).words(torch.device("cpu")).directions

    reader = Reader()
    first = in_a_new_process()
    assert torch.equal(in_a_new_process(), first) and reader.calls == 1
    (empty_cache / vocabulary.file_name(reader)).write_bytes(b"cut")
    assert torch.equal(in_a_new_process(), first) and reader.calls == 2
    exact = words.WordSpace.of(reader.encode_text(SENTENCES, None), SECTIONS).directions
    assert (first * exact).sum(1).min() > 0.999


@pytest.mark.parametrize("which", ["the default backbone's", "its glance's"])
def test_packaged_text_features_belong_to_this_vocabulary(which):
    default, glance = sorted(vocabulary.PACKAGE.glob("words-*.safetensors"), key=lambda path: -path.stat().st_size)
    path = glance if "glance" in which else default
    tensors, info = vocabulary.storage.read_tensors(path, vocabulary.KIND)
    assert len(tensors["levels"]) == len(SENTENCES) == len(set(SENTENCES))
    backbone = Reader()
    backbone.fingerprint = lambda: info["fingerprint"]
    assert vocabulary.file_name(backbone) == path.name, "run `python bench/fit_auto.py words`"


def test_vocabulary_does_not_guess_who_people_are():
    guesses = {"man", "woman", "boy", "girl", "old", "elderly", "fat", "ugly", "poor", "rich", "homeless", "drunk"}
    assert not guesses & {word for name in NAMES for word in name.split()}


@pytest.mark.gpu
def test_cuda_agrees_with_the_cpu(auto):
    support, labels, query, _ = episodes(64, 3, 9)
    support[:, 1], labels[::2, -1] = support[:, 0], -1
    got = auto(support.cuda(), labels.cuda(), query.cuda())
    assert got.is_cuda
    torch.testing.assert_close(got.cpu(), auto(support, labels, query), atol=5e-3, rtol=5e-3)


@pytest.mark.parametrize("copies", [False, True])
def test_thousands_of_supports_get_the_answer_of_the_plain_inverse(auto, monkeypatch, copies):
    support, labels, query, _ = episodes(1, 150, 1200, gap=2)
    if copies:
        support[0, 500:] = support[0, 500] + 1e-3 * support[0, 500:]
    labels[0, -20:] = -1
    blocked = auto(support, labels, query)
    for module in process, linear_algebra:
        monkeypatch.setattr(module, "MANY", 10**6)
    plain = auto(support, labels, query)
    assert not torch.equal(blocked, plain) and torch.corrcoef(torch.cat([blocked, plain]))[0, 1] > 0.9999
    assert 0.7 < blocked.std() / plain.std() < 1.1 and ((blocked > 0) == (plain > 0)).float().mean() > 0.9
