"""Nothing that was taken is lost."""

import csv
import os
import shutil

import pytest

import ctx_core
from ctx_core import CtxError
from ctx_core.images import UnreadableImage


def test_a_full_disk_takes_no_answer_and_keeps_the_others(start, on_file, full_disk, tmp_path):
    session = start(text="red")
    first, second = session.questions()[:2]
    session.answer({first.id: "yes"})
    make_room = full_disk()
    for attempt in (
        lambda: session.answer({second.id: "no"}),
        session.undo,
        session.save,
        lambda: session.describe("blue"),
    ):
        with pytest.raises(CtxError, match="No space left"):
            attempt()
    assert on_file() == {first.path: "yes"} == {photo.path: photo.answer for photo in session.answered()}
    assert sorted(os.listdir(tmp_path)) == ["photos", "red.labels.csv"] and session.text == "red"
    make_room()
    session.answer({second.id: "no"})
    assert on_file() == {first.path: "yes", second.path: "no"}


def test_answers_follow_photos_that_moved_and_outlive_those_that_went(start, library, on_file, tints):
    session = start(text="red")
    moved, deleted = session.questions()[:2]
    session.answer({moved.id: "yes", deleted.id: "no"})
    shutil.move(moved.path, library / "elsewhere.png")
    os.remove(deleted.path)
    session = start()
    assert on_file() == {str(library / "elsewhere.png"): "yes", deleted.path: "no"}
    assert sorted(session.save().labels.tolist()) == [0, 1]
    learned = ctx_core.learn(labels=session.labels_path, backbone=tints)  # other photos have the lost one's name
    assert learned.digests == [bytes.fromhex(moved.id)] and len(learned.review.skipped) == 1


def test_photos_that_go_meanwhile_can_be_answered_and_are_not_asked(start, library):
    session = start(text="red")
    batch = session.questions()[:]
    shutil.rmtree(library / "red")
    with pytest.raises(UnreadableImage):
        session.picture(next(photo.id for photo in batch if not os.path.exists(photo.path)), 100)
    session.answer({photo.id: "yes" for photo in batch})
    assert [os.path.exists(photo.path) for photo in session.questions()] == [True] * 8


def test_two_sessions_share_a_table(start, on_file):
    one, other = start(), start()
    first, second, third = one.questions()[:3]
    one.answer({first.id: "yes"})
    other.answer({second.id: "no"})
    one.answer({third.id: "skip"})
    assert on_file() == {first.path: "yes", second.path: "no", third.path: "skip"}


def test_a_table_from_a_spreadsheet_keeps_its_notes(start, tmp_path):
    table = tmp_path / "mine.csv"
    table.write_text("Path;Label;Note\nphotos/red/00.png;TRUE;the first\nphotos/blue/00.png;0\ngone.png;yes;lost\n")
    session = start(labels=table)
    assert session.standing().counts == {"yes": 1, "no": 1, "skip": 0}
    session.answer({session.answered("yes")[0].id: "no"})
    rows = [(row["label"], row["Note"]) for row in csv.DictReader(table.read_text().splitlines())]
    assert rows == [("no", "the first"), ("0", ""), ("yes", "lost")]


@pytest.mark.parametrize("name", ['=1+1, "x";\n.png', os.fsdecode(b"caf\xe9.png"), "猫.png"])
def test_any_name_survives(start, library, name):
    (library / "red/00.png").rename(library / name)
    session = start(text="red")
    [photo] = [photo for photo in session.ranked()[:] if photo.path.endswith(name)]
    session.answer({photo.id: "yes"})
    assert [each.id for each in start().answered("yes")] == [photo.id]


@pytest.mark.parametrize("content", ["name,price\na,1\n", "path,label\nphotos/red/00.png,cat\nphotos/red/01.png,dog\n"])
def test_another_table_is_left_alone(start, tmp_path, content):
    (table := tmp_path / "red.labels.csv").write_text(content)
    with pytest.raises(CtxError):
        start(text="red")
    assert table.read_text() == content
