"""ctx find, labels tables, and ctx eval --concept"""

import shutil
from pathlib import Path

import pytest
from sklearn.metrics import average_precision_score, precision_score, recall_score

import ctx_core
from ctx_core.datasets.labels import read_labels

PIXELS = ("--backbone", "pixels")


def first(photos, name, count=6):
    return sorted((photos / name).iterdir())[:count]


def test_find_is_learn_and_then_predict(ctx, photos):
    examples = ("--pos", *first(photos, "rings"))
    found = ctx.json("find", photos, *examples, "--out", "rings.ctx", "--copy-to", "found", *PIXELS)
    assert found == ctx.json("predict", "rings.ctx", photos)
    assert sorted(Path(each["path"]).parent.name for each in found["predictions"] if each["match"]) == ["rings"] * 24
    assert len(list(Path("found").glob("*.png"))) == found["verdict"]["matches"] == 24
    assert "Right among them: about 24" in ctx("find", photos, *examples, *PIXELS).out
    assert "--text or --pos" in ctx.error("find", photos, *PIXELS)
    assert "between 0 and 1" in ctx.error("find", photos, *examples, "--threshold", 90, *PIXELS)


@pytest.fixture
def kaggle(photos, tmp_path):
    for name, source in (
        ("train/a", "rings/00"),
        ("train/b", "dots/00"),
        ("train/c", "rings/01"),
        ("test/a", "dots/01"),
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(photos / f"{source}.png", tmp_path / f"{name}.png")
    return tmp_path / "labels.csv"


@pytest.mark.parametrize(
    "table",
    [
        "path,label\ntrain/a.png,yes\ntrain/b.png,no\ntrain/c.png,",
        "train/a.png\t1\ntrain/b.png\t0",
        "My labels\n\nLabel;Notes;File name\nTRUE;x;C:\\Users\\me\\train\\A.PNG\nFALSE;y;C:\\Users\\me\\train\\b.png",
        ",id,target\n0,/kaggle/input/train/a,1.0\n1,b,0.0",
        "path,label\ntrain/a.png,no\ntrain/b.png,negative\ngone.png,yes\n./train/a.png,Y",
    ],
)
def test_a_table_is_read_as_people_save_it(kaggle, table):
    kaggle.write_text(table)
    dataset = read_labels(kaggle).dataset
    labels = [dataset.layout.names[label] for label in dataset.layout.labels]
    found = {Path(image.path).relative_to(kaggle.parent).as_posix() for image in dataset.images}
    assert found == {"train/a.png", "train/b.png"} and labels == ["yes", "no"]
    assert [entry.path for entry in dataset.skipped] == ["gone.png"] * ("gone" in table)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("a.png,yes\nb.png,no", "line 1: a.png could be test/a.png or train/a.png"),
        ("b.png,yes\nc.png,yse", "line 2: 'yse' is neither yes nor no"),
        ("b.png,1,2\nc.png,3,4", "no one column of labels"),
        ("path,label\nb.png,", "labels no image"),
    ],
)
def test_an_unclear_table_is_refused(ctx, kaggle, table, message):
    kaggle.write_text(table)
    assert message in ctx.error("learn", "--labels", "labels.csv", "--out", "c.ctx", *PIXELS)


def test_a_table_mixes_with_folders_and_says_what_was_asked(ctx, kaggle, photos):
    kaggle.write_text("path,label,asked\na.png,yes,no\nb.png,no,yes\nc.png,yes,")
    flags = ("--labels", kaggle, "--library", "train", "--neg", *first(photos, "crosses", 2), "--out", "c.ctx")
    assert ctx.json("learn", *flags, *PIXELS)["examples"] == {"negative": 3, "positive": 2}
    examples = ctx_core.load_concept("c.ctx").examples
    assert examples.labels[examples.asked].tolist() == [0]
    kaggle.write_text("file,class\nb.png,Big dots\nc.png,rings\ntest/a.png,big_dots")
    assert ctx.json("learn", "--labels", kaggle, "--out", "c.ctx", *PIXELS)["examples"] == {"Big dots": 2, "rings": 1}


def test_a_concept_is_scored_as_scikit_learn_would(ctx, photos):
    examples = [*first(photos, "circles", 2), *first(photos, "squares", 1)]
    ctx_core.learn(examples, out="circles.ctx", backbone="pixels")
    rest = sorted(set(photos.glob("*/*")) - set(examples))
    found = list(ctx_core.predict("circles.ctx", rest))
    truth, matched = ["circles" in each.path for each in found], [each.match for each in found]
    expected = {"precision": precision_score(truth, matched), "recall": recall_score(truth, matched)}
    expected["average_precision"] = average_precision_score(truth, [each.probability for each in found])
    Path("all.csv").write_text("".join(f"{path},{int('circles' in str(path))}\n" for path in photos.glob("*/*")))
    for labels in (photos, "all.csv"):
        scores = ctx.json("eval", labels, "--concept", "circles.ctx")
        assert (scores["images"], scores["examples"]) == (141, 3)
        assert {key: scores["rows"][0][key] / 100 for key in expected} == pytest.approx(expected)
    shutil.move("circles.ctx", "mine.ctx")
    assert "--positive" in ctx.error("eval", photos, "--concept", "mine.ctx")
    assert "rings" in ctx("eval", photos, "--concept", "mine.ctx", "--positive", "rings").out
    assert "draws no episodes" in ctx.error("eval", photos, "--concept", "mine.ctx", "--shots", 2)


def test_classes_are_scored_by_name(ctx, photos):
    ctx_core.learn(classes={name: first(photos, name) for name in ("rings", "dots")}, out="c.ctx", backbone="pixels")
    rows = ctx.json("eval", photos, "--concept", "c.ctx")["rows"]
    assert [(row["class"], row["positives"], row["f1"]) for row in rows] == [("rings", 18, 100), ("dots", 18, 100)]


@pytest.mark.parametrize("header", ["path,label\n", ""])
def test_a_label_is_not_taken_for_a_file_of_that_name(photos, tmp_path, header):
    for folder in "abcde":
        (tmp_path / folder).mkdir()
        shutil.copy(photos / "dots" / "00.png", tmp_path / folder / "1.png")
    rows = [
        f"{photos / name / file},{int(name == 'rings')}\n"
        for name in ("rings", "dots")
        for file in ("01.png", "02.png")
    ]
    (tmp_path / "labels.csv").write_text(header + "".join(rows))
    assert ctx_core.learn(labels=tmp_path / "labels.csv", backbone="pixels").labels.tolist() == [0, 0, 1, 1]
