import shutil
import time
from pathlib import Path

import pytest
import torch
from PIL import Image

import ctx_core
from ctx_core import CtxError
from ctx_core.labelling import Session
from ctx_core.labelling.outlook import SPAN, Outlook


def tint(photo):
    return Path(photo.path).parent.name


def play(session, rounds, truth=lambda photo: "yes" if tint(photo) == "red" else "no"):
    asked = []
    for _ in range(rounds):
        asked += (batch := session.questions()[:])
        session.answer({photo.id: truth(photo) for photo in batch})
    session.refit()
    return asked


def matched(session):
    return {photo.path for photo in session.ranked()[:] if photo.match}


@pytest.mark.parametrize("beginning", ["words", "photos", "nothing"])
def test_answers_find_the_concept(start, library, beginning):
    session = start(**{"words": {"text": "red"}, "photos": {"pos": library / "red/00.png"}, "nothing": {}}[beginning])
    assert (session.standing().verdict is None) == (beginning == "nothing")
    asked = play(session, 5)
    assert len({photo.id for photo in asked}) == 40
    assert len(matched(session) ^ set(map(str, library.glob("red/*")))) <= 2
    standing = session.standing()
    assert standing.verdict.matches == len(matched(session)) and not standing.stale
    assert all(photo.region for photo in session.ranked()[:3])


def test_the_first_questions_look_for_a_yes_wherever_the_cut_is(start):
    (session := start(text="red")).cut(120)
    session.answer({photo.id: "skip" for photo in session.questions()})
    assert {tint(photo) for photo in session.questions()} == {"red"}


def test_a_batch_stays_until_it_is_answered(start):
    session = start(text="red")
    first = [photo.id for photo in session.questions()]
    session.answer(dict.fromkeys(first[1:], "no"))
    assert [photo.id for photo in session.questions()] == first and session.standing().stale
    session.answer({first[0]: "yes"})
    assert not {photo.id for photo in session.questions()} & set(first) and not session.standing().stale
    assert session.undo() == first[:1]
    assert [(photo.id, photo.answer) for photo in session.questions()] == [
        (first[0], ""),
        *((each, "no") for each in first[1:]),
    ]


def test_near_copies_are_asked_once(start, library):
    for path in list(library.glob("*/*.png")):
        shutil.copy(path, path.with_suffix(".same.png"))
        Image.open(path).resize((72, 54), Image.Resampling.NEAREST).save(path.with_suffix(".near.jpg"), quality=90)
    asked = play(start(text="red"), 4) + play(start(), 2, lambda photo: "skip")
    assert len({(tint(photo), Path(photo.path).name[:2]) for photo in asked}) == len(asked) == 48


def test_it_runs_out_of_questions(library, tmp_path, tints):
    session = Session(tmp_path / "few.ctx", *sorted(library.glob("*/00.png")), backbone=tints).wait()
    assert len(play(session, 3)) == 5 and len(session.answered("yes")) == 1


def test_every_photo_may_be_answered(start):
    session = start(text="red")
    session.answer({photo.id: "yes" if tint(photo) == "red" else "no" for photo in session.ranked()[:]})
    assert not session.questions() and session.standing().verdict.matches == 30


def test_the_saved_concept_knows_which_answers_were_asked(start, library, tmp_path, tints):
    session = start(pos=[library / "red/00.png", library / "red/01.png"])
    play(session, 3)
    assert not session.is_saved
    session.close()
    saved = ctx_core.load_concept(tmp_path / "red.ctx")
    learned = ctx_core.learn(labels=session.labels_path, backbone=tints)
    assert saved.examples.asked.sum() == 24 and len(saved.digests) == 26
    assert saved.digests == learned.digests
    assert torch.equal(saved.labels, learned.labels) and torch.equal(saved.examples.asked, learned.examples.asked)
    predicted = {each.path for each in ctx_core.predict(saved, library, backbone=tints).matches()}
    assert len(predicted ^ matched(session)) <= 2


def test_learn_adds_to_it_and_the_next_session_goes_on(start, library, tmp_path, tints):
    with start(text="red") as session:
        asked = play(session, 1)
    new = next(path for path in library.glob("blue/*") if str(path) not in {photo.path for photo in asked})
    ctx_core.learn(neg=new, add=True, out=tmp_path / "red.ctx", backbone=tints)
    session = start()
    assert session.text == "red" and session.is_saved and len(session.answered()) == 9
    session.answer({asked[0].id: ""})
    assert len(start().save().digests) == 8


def test_looking_changes_no_file(start, library, tmp_path, tints):
    ctx_core.learn(library / "red", library / "blue", out=tmp_path / "red.ctx", backbone=tints)
    before = (tmp_path / "red.ctx").read_bytes()
    start().close()
    assert (tmp_path / "red.ctx").read_bytes() == before and not (tmp_path / "red.labels.csv").exists()


@pytest.mark.parametrize("backbone", [{}, {"backbone": "pixels"}], ids=["names", "no-text"])
def test_several_classes(start, tmp_path, tints, backbone):
    session = start(classes={"red": None, "green": None}, **backbone)
    assert session.labels == ["red", "green", "none"] and bool(session.standing().verdict) != bool(backbone)
    with pytest.raises(CtxError, match="Find a photo of red"):
        session.save()
    play(session, 6, lambda photo: tint(photo) if tint(photo) in session.labels else "none")
    assert {tint(photo) for photo in session.ranked("green")[:15]} == {"green"}
    assert start(**backbone).labels[:2] in (["red", "green"], ["green", "red"])
    learned = ctx_core.learn(labels=session.labels_path, **{"backbone": tints, **backbone})
    assert set(learned.classes) == set(session.save().classes)


def test_searching_leaves_the_concept_alone(start):
    session = start(text="red")
    blue, version = session.search("blue")[:10], session.version
    assert {tint(photo) for photo in blue} == {"blue"} and not any(photo.match for photo in blue)
    assert session.search(like=blue[3].id)[0] == blue[3] and session.version == version


def test_new_words_are_saved_at_once(start):
    (session := start()).describe("green")
    assert tint(session.ranked()[0]) == "green" and start().text == "green"


def test_the_cut_moves_and_the_ranking_follows(start):
    session = start(text="red")
    estimate = len(matched(session))
    for matches in (0, 7, 150):
        session.cut(matches)
        assert {each.path for each in session.ranking().matches()} == {each.path for each in session.ranked()[:matches]}
    session.cut(None)
    assert len(matched(session)) == estimate and not session.standing().moved


def test_a_slip_is_suspect_until_it_is_confirmed(start):
    session = start(text="red")
    (slip, *best), worst = session.ranked()[:9], session.ranked()[-8:]
    session.answer({slip.id: "no"} | {photo.id: "yes" for photo in best} | {photo.id: "no" for photo in worst})
    session.refit()
    assert [photo.id for photo in session.standing().suspects] == [slip.id]
    session.answer({slip.id: "no"}, confirmed=True)
    assert not session.standing().suspects and not start(text="red").standing().suspects


def test_the_outlook_compares_with_a_span_ago():
    outlook, first, second = Outlook(), torch.tensor([1.0, 0, 0]), torch.tensor([1.0, 1, 0, 1])
    for examples, probabilities, advice in [
        (3, first, "early"),
        (3 + SPAN, second, "helping"),
        (2 + 2 * SPAN, second, "helping"),
        (3 + 2 * SPAN, second, "settled"),
        (3, second, "early"),
    ]:
        outlook.add(examples, probabilities)
        assert outlook.advice == advice


def test_it_is_usable_while_the_library_is_encoded(slow_encoder, start):
    session = start(wait=False, text="red")
    while not session.questions():
        assert not session.progress.finished
        time.sleep(0.01)
    asked = play(session, 1)
    assert session.progress.done <= 100 and session.progress.total == 150 and len(session.ranked()) <= 100
    slow_encoder.set()
    assert len(session.wait().ranked()) == 150 and session.answered()[:][0].id == asked[-1].id


def test_a_library_without_images_says_so(tmp_path, tints):
    (tmp_path / "broken.png").write_text("no picture")
    with pytest.raises(CtxError, match=r"No image could be read, such as .*broken\.png"):
        Session(tmp_path / "a.ctx", tmp_path, backbone=tints).wait()
