import csv
import io
import os
import shutil
import sys
from pathlib import Path

import pytest

import ctx_core


@pytest.fixture(autouse=True)
def library(ctx, photos):
    for name in ("rings", "dots"):
        shutil.copytree(photos / name, f"lib/{name}")
    ctx_core.learn("lib/rings", "lib/dots", backbone="pixels", out="rings.ctx")


@pytest.fixture
def stdin(monkeypatch):
    return lambda content: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))


@pytest.mark.parametrize("end", ["\n", "\r\n", "\0"])
def test_a_list_on_stdin(ctx, stdin, end):
    shutil.copy("lib/rings/00.png", " a b.png")
    stdin(end.join([" a b.png", "lib/dots", "lib/dots/00.png", "", ""]).encode())
    assert ctx.json("predict", "rings.ctx", "-", "lib/rings/01.png")["images"] == 26


def test_an_empty_list_is_an_error(ctx, stdin):
    stdin(b"\n")
    assert "empty" in ctx.error("predict", "rings.ctx", "-")


def test_paths_are_the_matches_best_first(ctx):
    matches = [each.path for each in ctx_core.predict("rings.ctx", "lib").matches()]
    code, out, err = ctx("predict", "rings.ctx", "lib", "--paths")
    assert (code, out.splitlines()) == (0, matches) and "24 of 48" in err
    assert ctx("predict", "rings.ctx", "lib", "-0", "--top", 2).out.split("\0") == [*matches[:2], ""]


def test_no_path_becomes_a_flag_or_two_paths(ctx):
    shutil.copy("lib/rings/00.png", "-rf.png")
    shutil.copy("lib/rings/01.png", "a\nb.png")
    command = "predict", "rings.ctx", "./-rf.png", "a\nb.png", "lib/dots"
    _, out, err = ctx(*command, "--paths")
    assert out == "./-rf.png\n" and "--null" in err
    assert sorted(ctx(*command, "--null").out.split("\0")) == ["", "./-rf.png", "a\nb.png"]


def test_csv_on_stdout(ctx):
    assert ctx("predict", "rings.ctx", "lib", "--csv", "x.csv").code == 0
    out = ctx("predict", "rings.ctx", "lib", "--csv", "-").out
    assert out.encode() == Path("x.csv").read_bytes() and not Path("-").exists()
    assert next(csv.reader(out.splitlines())) == ["path", "label", "probability", "match", "unfamiliar"]


@pytest.mark.parametrize("flags", ["--json --paths", "--csv - --json", "--csv - --null"])
def test_only_one_thing_claims_stdout(ctx, flags):
    assert "stdout" in ctx.error("predict", "rings.ctx", "lib", *flags.split())


@pytest.mark.parametrize("flags", ["--paths", "--csv -", "--json", ""])
def test_a_closed_pipe_is_no_error(ctx, monkeypatch, flags):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert ctx("predict", "rings.ctx", "lib", *flags.split()).code == 0


@pytest.mark.parametrize("folder", ["found", "lib/found"])
def test_links_replace_nothing_and_are_not_ranked_again(ctx, folder):
    Path(folder).mkdir()
    Path(folder, "00.png").symlink_to("nowhere")
    for new in (24, 0):
        code, _, err = ctx("predict", "rings.ctx", "lib", "--link-to", folder)
        assert code == 0 and f"Linked {new} new" in err and "no longer" not in err
    assert os.readlink(f"{folder}/00.png") == "nowhere"
    assert {link.resolve() for link in Path(folder).iterdir()} >= set(Path("lib/rings").resolve().iterdir())
    assert ctx.json("predict", "rings.ctx", "lib")["images"] == 48
    ctx_core.learn("lib/dots", "lib/rings", backbone="pixels", out="dots.ctx")
    assert "24 files in" in ctx("predict", "dots.ctx", "lib", "--link-to", folder).err


def test_a_link_does_not_pass_for_a_copy(ctx):
    assert ctx("predict", "rings.ctx", "lib", "--link-to", "found").code == 0
    assert "Copied 24 new" in ctx("predict", "rings.ctx", "lib", "--copy-to", "found").err


def test_links_inside_the_library_move_with_it(ctx):
    assert ctx("predict", "rings.ctx", "lib", "--link-to", "lib/found").code == 0
    assert (Path("lib").rename("moved") / "found/00.png").samefile("moved/rings/00.png")


def test_keywords_go_to_the_matches(ctx):
    assert "24 sidecars" in ctx("predict", "rings.ctx", "lib", "--xmp").err
    assert "2 sidecars" in ctx("predict", "rings.ctx", "lib", "--keyword", "best", "--top", 2).err
    sidecars = list(Path("lib").rglob("*.xmp"))
    assert len(sidecars) == 24 and all(">rings<" in each.read_text() for each in sidecars)
    assert "one line" in ctx.error("predict", "rings.ctx", "lib", "--keyword", "a\x1b")
