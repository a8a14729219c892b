import errno
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import ctx_core


@pytest.fixture(autouse=True)
def library(ctx, photos):
    for name in ("rings", "dots"):
        shutil.copytree(photos / name, f"lib/{name}")
    ctx_core.learn("lib/rings", "lib/dots", backbone="pixels", out="rings.ctx")
    ctx_core.learn("lib/dots", "lib/rings", backbone="pixels", out="dots.ctx")
    ctx_core.learn(classes={"ring": "lib/rings", "dot": "lib/dots"}, backbone="pixels", out="classes.ctx")


def ranked(*paths):
    return {each.path for each in ctx_core.predict("rings.ctx", *paths)}


@pytest.mark.parametrize(("concept", "copies"), [("rings.ctx", 24), ("classes.ctx", 48)])
def test_copies_in_the_library_are_ranked_only_when_named(ctx, concept, copies):
    originals = ranked("lib")
    for new in (copies, 0):
        code, _, err = ctx("predict", concept, "lib", "--copy-to", Path("lib/found").absolute())
        assert code == 0 and f"Copied {new} new" in err and "no longer" not in err
    assert ranked("lib") == originals and len(ranked("lib/found")) == copies
    assert len(ranked("lib", "lib/found")) == 48 + copies
    ctx_core.embed(ctx_core.Dataset(*everything_in("lib")), "pixels", out="all.safetensors")
    assert len(ranked("all.safetensors")) == 48
    Path("lib").rename("moved")
    assert len(ranked("moved")) == 48


def everything_in(folder):
    images = [ctx_core.ImageRef(str(path)) for path in Path(folder).rglob("*.png")]
    return images, ctx_core.Classes(["all"], [0] * len(images))


def test_the_users_own_photos_there_are_never_hidden(ctx, photos):
    Path("lib/found").mkdir()
    shutil.copy("lib/rings/00.png", "lib/found")
    assert ctx("predict", "rings.ctx", "lib", "--copy-to", "lib/found").code == 0
    shutil.copy(photos / "crosses/00.png", "lib/found/01.png")
    shutil.copy("lib/rings/02.png", "lib/found/later.png")
    assert {Path(path).name for path in ranked("lib") if "found" in path} == {"00.png", "01.png", "later.png"}


@pytest.mark.parametrize("folder", ["found", "lib/found"])
def test_a_rerun_counts_what_no_longer_matches_and_deletes_nothing(ctx, photos, folder):
    assert ctx("predict", "rings.ctx", "lib", "--top", 5, "--copy-to", folder).code == 0
    assert "no longer" not in ctx("predict", "rings.ctx", "lib", "--top", 2, "--copy-to", folder).err
    shutil.copy(photos / "crosses/00.png", f"{folder}/mine.png")
    err = ctx("predict", "dots.ctx", "lib", "--top", 3, "--copy-to", folder).err
    assert f"5 files in {folder} no longer match" in err
    assert len(os.listdir(folder)) == 9 + (folder == "lib/found")


@pytest.mark.parametrize("hard_links", [True, False])
def test_two_copiers_that_meet_on_every_file(monkeypatch, hard_links):
    meeting, link = threading.Barrier(2, timeout=20), os.link

    def together(source, target):
        meeting.wait()
        if not hard_links:
            raise OSError(errno.EPERM, "no links here")
        link(source, target)

    def copy(source, target, copy=shutil.copy2):
        meeting.wait()
        copy(source, target)

    rankings = [ctx_core.predict("rings.ctx", "lib") for _ in range(2)]
    monkeypatch.setattr(os, "link", together)
    monkeypatch.setattr(shutil, "copy2", copy)
    with ThreadPoolExecutor(2) as pool:
        assert sum(new for new, _ in pool.map(lambda ranking: ranking.copy_to("found"), rankings)) == 24
    found, rings = ({path.name: path.read_bytes() for path in Path(each).iterdir()} for each in ("found", "lib/rings"))
    assert found == rings
