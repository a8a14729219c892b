import shutil
from pathlib import Path

import pytest

PIXELS = ("--backbone", "pixels")


def test_says_what_it_learned(ctx, photos):
    shutil.copytree(photos / "rings", "mine")
    shutil.copy(photos / "dots/00.png", "mine/both.png")
    shutil.copy(photos / "stripes/00.png", "mine/<wrong>.png")
    Path("mine/empty.jpg").touch()
    others = [photos / "dots", *sorted((photos / "stripes").iterdir())[1:]]
    command = ("learn", "--pos", "mine", "--neg", *others, "--out", "rings.ctx", *PIXELS)
    found = ctx.json(*command)
    assert found["reliable"] is True and found["interval"][0] < found["held_out_accuracy"] <= found["interval"][1]
    assert (found["names"], found["suspects"]) == ([], ["mine/<wrong>.png"])
    assert found["skipped"] == [{"path": "mine/empty.jpg", "reason": "empty file"}]
    assert found["both_sides"] == [[str(photos / "dots/00.png"), "mine/both.png"]]
    assert found["examples"] == {"negative": 46, "positive": 25}

    code, out, _ = ctx(*command, "--report", "rings.html")
    assert code == 0 and "Reliable" in out and "looks negative" in out and "on both sides" in out
    assert "&lt;wrong&gt;.png" in Path("rings.html").read_text()


def test_says_when_the_examples_do_not_separate(ctx, photos):
    dots = sorted((photos / "dots").iterdir())
    code, out, _ = ctx("learn", "--pos", *dots[:12], "--neg", *dots[12:], "--out", "half.ctx", *PIXELS)
    assert code == 0 and "Not reliable" in out
    assert "not reliable" in ctx("predict", "half.ctx", photos).err


def test_a_class_may_come_from_several_paths(ctx, photos):
    classes = [
        f"--class={name}={photos / folder}" for name, folder in (("a", "rings"), ("b", "dots"), ("a", "circles"))
    ]
    assert ctx.json("learn", *classes, "--out", "ab.ctx", *PIXELS)["examples"] == {"a": 48, "b": 24}


def test_a_trained_classifier_brings_its_backbone(ctx, photos):
    assert (
        ctx("train", "--plugin", "svm_mimic", photos, "--steps", 2, "--episodes", 8, "--out", "run", *PIXELS).code == 0
    )
    sides = ("--pos", photos / "rings", "--neg", photos / "dots")
    assert ctx.json("learn", *sides, "--classifier", "run", "--out", "rings.ctx")["backbone"] == "pixels"
    assert len(ctx.json("predict", "rings.ctx", photos)["predictions"]) == 144
    assert "with it as --classifier" in ctx.error("predict", "run", photos)
    with open("run/model.safetensors", "r+b") as weights:
        weights.seek(-4, 2)
        weights.write(b"\1\0\0\0")
    assert "has changed since" in ctx.error("predict", "rings.ctx", photos)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--neg p/rings", "Say what to look for"),
        ("--text ring", "--text needs a backbone that reads text"),
        ("--pos p/rings --classifier svm", "needs both --pos and --neg"),
        ("--pos p/rings --add", "c.ctx does not exist"),
        ("--labels p --text ring", "--text describes a yes-or-no concept"),
        ("--labels notes.txt", "notes.txt names no image"),
        ("--pos p/rings --neg nowhere", "nowhere does not exist"),
        ("--pos p/rings --neg empty", "--neg has no images"),
        ("--pos notes.txt --neg p/dots", "No image of --pos could be read, such as notes.txt"),
        ("--pos p/rings --neg p", "Every image of --pos"),
        ("--pos p/rings --neg p/dots --class a=p/dots", "not both"),
        ("--class a=p/dots", "between 2 and"),
        ("--class p/dots --class b=p/rings", "NAME=PATH"),
        ("--class a_b=p/dots --class A-B=p/rings", "differs from the others"),
        ("--pos p/rings --neg p/dots --hint ring", "--hint needs a backbone that reads text"),
        ("--pos p/rings --neg p/dots --classifier svn", "Did you mean svm"),
        ("--pos p/rings --neg p/dots --out notes.txt", "notes.txt exists and is not a concept"),
        ("--pos p/rings --neg p/dots --out empty", "empty exists and is not a concept"),
    ],
)
def test_mistakes_get_one_message_and_lose_nothing(ctx, photos, flags, message):
    Path("p").symlink_to(photos)
    Path("empty").mkdir()
    Path("notes.txt").write_text("keep")
    assert message in ctx.error("learn", "--out", "c.ctx", *PIXELS, *flags.split())
    assert not Path("c.ctx").exists() and Path("notes.txt").read_text() == "keep"
