"""No output destroys a file of the user's."""

import os
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

import ctx_core
from ctx_backbones.pixels import Pixels
from ctx_core import CtxError

LEARN = "learn --pos p/rings --neg p/dots --backbone pixels"
TRAIN = "train --plugin svm_mimic p --backbone pixels --steps 1 --episodes 8 --validations 0"
WRITERS = {
    "x.ctx": f"{LEARN} --out",
    "x.safetensors": "embed p --backbone pixels --out",
    "x.csv": "predict c.ctx p --csv",
    "predict.html": "predict c.ctx p --top 1 --report",
    "learn.html": f"{LEARN} --out c.ctx --report",
    "eval.html": "eval p --backbone pixels --classifier svm --episodes 5 --report",
    "train.html": f"{TRAIN} --report",
}


@pytest.fixture(autouse=True)
def concept(ctx, photos):
    Path("p").symlink_to(photos)
    return ctx_core.learn("p/rings", "p/dots", backbone="pixels", out="c.ctx")


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.mark.parametrize("name", WRITERS)
def test_only_our_own_writable_file_is_replaced_without_force(ctx, name):
    command, path = [*WRITERS[name].split(), name], Path(name)
    path.write_text("mine")
    path.chmod(0o640)
    assert "--force" in ctx.error(*command) and path.read_text() == "mine" and not Path("runs").exists()
    assert ctx(*command, "--force").code == 0 and path.read_bytes() != b"mine"
    assert ctx(*command).code == 0 and mode(path) == 0o640
    path.chmod(0o400)
    assert "read-only" in ctx.error(*command)
    assert ctx(*command, "--force").code == 0 and mode(path) == 0o400


def test_ablate_checks_its_report_first(ctx):
    Path("x.html").write_text("<!doctype html>\n<title>mine</title>")
    assert "--force" in ctx.error("ablate", "--report", "x.html")


def test_one_kind_of_ours_does_not_replace_another(ctx, concept):
    ctx_core.embed("p", "pixels", out="f.safetensors")
    with pytest.raises(CtxError, match="not a concept"):
        concept.save("f.safetensors")
    concept.save("f.safetensors", force=True)
    with pytest.raises(CtxError, match="not a feature file"):
        ctx_core.embed("p", "pixels", out="f.safetensors")
    assert ctx_core.load_concept("f.safetensors").classes == concept.classes


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("\n", ",checked\n"),
        lambda text: text.rstrip() + ",a note\n",
        lambda text: text + "my note\n",
        lambda text: text.replace(",positive,", ",negative,", 1),
    ],
)
def test_an_edited_csv_is_the_users(ctx, edit):
    assert ctx(*WRITERS["x.csv"].split(), "x.csv").code == 0
    Path("x.csv").write_text(edited := edit(Path("x.csv").read_text()))
    assert "--force" in ctx.error(*WRITERS["x.csv"].split(), "x.csv") and Path("x.csv").read_text() == edited


def test_a_file_that_appears_during_the_work_is_kept(ctx, empty_cache, monkeypatch):
    preprocess = Pixels.preprocess
    monkeypatch.setattr(Pixels, "preprocess", lambda *args: Path("x.csv").write_text("mine") and preprocess(*args))
    assert "--force" in ctx.error("predict", "c.ctx", "p/crosses", "--csv", "x.csv")
    assert Path("x.csv").read_text() == "mine"


def test_a_link_is_written_through(concept):
    Path("link.ctx").symlink_to("real.ctx")
    concept.save("link.ctx")
    assert Path("link.ctx").is_symlink() and ctx_core.load_concept("real.ctx").binary
    Path("real.ctx").write_text("mine")
    with pytest.raises(CtxError, match="not a concept"):
        concept.save("link.ctx")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{LEARN} --out x.html --report x.html", "same path"),
        (f"{LEARN} --out here/x.html --report own/../x.html", "same path"),
        (f"{LEARN} --out x --report x/page.html", "same path"),
        (f"{TRAIN} --out x.html --report x.html", "same path"),
        ("predict c.ctx p --csv x --copy-to x", "same path"),
        ("predict c.ctx p --csv hard.ctx", "also an input"),
        ("predict . p --csv c.ctx", "also an input"),
        ("predict c.ctx own --csv own/00.png", "also an input"),
        ("learn --pos own --neg p/dots --out here/own/00.png", "also an input"),
        ("embed f.safetensors --out f.safetensors", "also an input"),
        ("predict c.ctx p --csv own", "nor any file"),
        ("predict c.ctx p --csv c.ctx/x.csv", "is a file"),
        ("predict c.ctx p --csv loop", "circle"),
    ],
)
def test_what_force_does_not_allow(ctx, command, message):
    shutil.copytree("p/rings", "own")
    Path("here").symlink_to(".")
    Path("loop").symlink_to("loop")
    os.link("c.ctx", "hard.ctx")
    ctx_core.embed("own", "pixels", out="f.safetensors")
    before = sorted(os.listdir())
    assert message in ctx.error(*command.split(), "--force") and sorted(os.listdir()) == before


def test_the_weights_of_a_run_in_use_are_an_input(ctx):
    assert ctx(*TRAIN.split(), "--out", "run").code == 0
    for command in (f"{LEARN} --classifier run --out", "embed p --backbone run --out"):
        assert "also an input" in ctx.error(*command.split(), "run/model.safetensors", "--force")


@pytest.mark.parametrize("table", ["features (name)", "recipes (name)"])
def test_a_strangers_database_is_neither_changed_nor_cleared(ctx, empty_cache, table):
    empty_cache.mkdir()
    with closing(sqlite3.connect(path := empty_cache / "features.sqlite")) as db:
        db.executescript(f"CREATE TABLE {table}; INSERT INTO {table} VALUES ('mine');")
    before = path.read_bytes()
    assert ctx.json("embed", "p", "--backbone", "pixels")["images"] == 144
    assert "not a feature store" in ctx.error("cache", "--clear") and path.read_bytes() == before


def test_clearing_deletes_only_what_is_a_store_by_content(ctx, empty_cache):
    empty_cache.mkdir()
    (path := empty_cache / "features.sqlite").write_text("mine")
    assert "not a feature store" in ctx.error("cache", "--clear") and path.read_text() == "mine"
    path.unlink()
    ctx_core.embed("p/dots", "pixels")
    path.write_bytes(bytes(100) + path.read_bytes()[100:])
    assert ctx.json("cache", "--clear")["backbones"] == [] and not list(empty_cache.glob("*damaged*"))
    path.write_text("over a store")
    assert ctx.json("cache", "--clear")["backbones"] == []
    assert (empty_cache / "features.sqlite.damaged-1").read_text() == "over a store"


def test_a_csv_with_a_corrected_class_is_the_users(ctx, photos):
    classes = {name: sorted((photos / name).iterdir())[:3] for name in ("rings", "dots", "crosses")}
    ctx_core.learn(classes=classes, backbone="pixels", out="classes.ctx")
    command = ["predict", "classes.ctx", photos / "rings", photos / "dots", "--csv", "sorted.csv"]
    assert [ctx(*command).code for _ in range(2)] == [0, 0]
    Path("sorted.csv").write_bytes(Path("sorted.csv").read_bytes().replace(b",rings,", b",dots,", 1))
    assert "--force" in ctx.error(*command)
