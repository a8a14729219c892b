import os

import pytest

from ctx_core import CtxError
from ctx_core.images import find_images, images_in, subfolders


def touch(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def found(root, **options):
    return [os.path.relpath(image.path, root) for image in find_images(root, **options)]


def test_finding_leaves_out_litter_and_survives_loops(tmp_path):
    wanted = ["B.JPG", "a/x.png", "b/x.png", "b/é 猫.jpeg", os.fsdecode(b"c/\xff" + b"n" * 240 + b".png")]
    for name in [*wanted, "._B.JPG", ".git/y.png", "__MACOSX/z.png", "Thumbs.db", "notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    (tmp_path / "self").symlink_to("self")
    assert [os.path.relpath(image.path, tmp_path) for image in find_images(tmp_path)] == wanted
    assert [image.path for image in find_images(tmp_path / "a")] == [str(tmp_path / "a" / "x.png")]


def test_a_file_given_beside_its_folder_is_listed_once(photos):
    file = photos / "dots" / "00.png"
    assert len(list(find_images(file, photos / "dots", file))) == 24


def test_nesting_has_a_limit(tmp_path):
    tmp_path.joinpath(*"d" * 102).mkdir(parents=True)
    with pytest.raises(CtxError, match="100 folders deep"):
        list(find_images(tmp_path))


@pytest.mark.parametrize(
    "folder",
    [
        *(
            "#recycle",
            "#snapshot",
            "@eaDir",
            "@Recycle",
            "@Recently-Snapshot",
            "@__thumb",
            "$RECYCLE.BIN",
            "lost+found",
        ),
        *("RECYCLER/S-1-5-21-1-2-500", "System Volume Information", "Catalog Smart Previews.lrdata"),
        *("Photos Library.photoslibrary/resources", "iPhoto Library.photolibrary/Thumbnails"),
    ],
)
@pytest.mark.parametrize("case", [str, str.upper, str.lower])
def test_housekeeping_folders_are_read_only_when_named(tmp_path, folder, case):
    touch(tmp_path, ["a.jpg", case(folder) + "/day/b.jpg"])
    assert found(tmp_path) == ["a.jpg"] and found(tmp_path / case(folder)) == ["day/b.jpg"]


def test_a_users_own_folders_are_read(tmp_path):
    names = [
        "#1",
        "@home",
        "Previews",
        "Trash",
        "cache",
        "my.photoslibrary/originals",
        "recycled",
        "snapshot",
        "thumbs",
    ]
    touch(tmp_path, [f"{name}/a.jpg" for name in names])
    assert found(tmp_path) == [f"{name}/a.jpg" for name in names]
    touch(tmp_path, ["thumbs/.immich", "cache/CACHEDIR.TAG"])
    assert len(subfolders(tmp_path)) == len(names) - 2


def test_a_raw_file_beside_its_jpeg_is_one_photo(tmp_path):
    wanted = ["A.JPG", "b.HIF", "c.CR3", "c.png", "d.MPO", "e.jxl", "f.nef.jpg", "g.RAW-01.COVER.jpg", "sub/A.dng"]
    touch(tmp_path, [*wanted, "a.nef", "b.ARW", "f.NEF", "g.RAW-02.ORIGINAL.dng"])
    assert found(tmp_path, skipped=(skipped := [])) == wanted and not skipped
    assert len(images_in(tmp_path)) == len(wanted) - 1


def test_other_photos_and_videos_are_named_or_counted(tmp_path):
    touch(tmp_path, ["a.jpg", "a.xmp", "a.AAE", "notes.pdf", "mov", "b.PSD", "#recycle/c.mp4", "d.mov"])
    assert found(tmp_path, skipped=(skipped := [])) == ["a.jpg"]
    assert [os.path.basename(path) for path, _ in skipped] == ["b.PSD", "d.mov"]
    touch(tmp_path, [f"{n % 7}/{n}.MP4" for n in range(30)])
    found(tmp_path, skipped=(skipped := []))
    assert skipped[1:] == [(str(tmp_path), "31 videos are not read (30 .mp4, 1 .mov)")]
