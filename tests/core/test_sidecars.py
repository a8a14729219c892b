import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image

from ctx_core.storage.sidecars import add_keywords
from ctx_core.storage.xmp import Packet

EDITED = """<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?><x:xmpmeta xmlns:x="adobe:ns:meta/">
<!-- mine -->
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
 <rdf:Description xmlns:crs="http://ns.adobe.com/camera-raw-settings/1.0/" rdf:about="" crs:Note="a&#10;é"/>
 <rdf:Description xmlns:d="http://purl.org/dc/elements/1.1/" xmlns:lr="http://ns.adobe.com/lightroom/1.0/">
  <d:subject><rdf:Bag><rdf:li>Oslo</rdf:li></rdf:Bag></d:subject>
  <lr:hierarchicalSubject><rdf:Bag><rdf:li>Places|Oslo</rdf:li></rdf:Bag></lr:hierarchicalSubject>
 </rdf:Description>
</rdf:RDF>
</x:xmpmeta><?xpacket end="w"?>
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def keywords(path):
    return Packet(Path(path).read_bytes()).keywords()


def test_all_that_a_sidecar_holds_is_kept():
    Path("a.jpg").write_text("original")
    (sidecar := Path("a.xmp")).write_text(EDITED)
    sidecar.chmod(0o640)
    assert [add_keywords([("a.jpg", ["dog", "Oslo"])]) for _ in range(2)] == [(1, []), (0, [])]
    assert sidecar.read_text() == EDITED.replace("</rdf:Bag>", "<rdf:li>dog</rdf:li></rdf:Bag>")
    assert sidecar.stat().st_mode & 0o777 == 0o640 and Path("a.jpg").read_text() == "original"


@pytest.mark.parametrize(
    ("files", "written"),
    [
        ("a.jpg", "a.jpg.xmp"),
        ("a.NEF", "a.xmp"),
        ("a.b.jpg a.xmp", "a.b.jpg.xmp"),
        ("a.jpg a.XMP a.jpg.xmp", "a.XMP a.jpg.xmp"),
        ("a.jpg a.nef", "a.jpg.xmp a.xmp"),
        ("a.jpg a.nef a.xmp", "a.xmp"),
        ("a.jpg a.png a.xmp", "a.jpg.xmp"),
        ("a.heic a.mov a.xmp", "a.xmp"),
        ("a.mov a.heic a.xmp", "a.mov.xmp"),
    ],
)
def test_which_sidecars_belong_to_a_file(files, written):
    for name in files.split():
        Path(name).write_text(EDITED)
    add_keywords([(files.split()[0], ["dog"])])
    assert sorted(name for name in os.listdir() if "dog" in keywords(name)) == written.split()


def test_a_keyword_stays_text_and_hides_none_in_the_photo():
    Image.new("RGB", (8, 8)).save("a.jpg", xmp=EDITED.encode())
    add_keywords([("a.jpg", [text := "</rdf:li>&amp; 犬 ]]>"])])
    assert keywords("a.jpg.xmp") == ["Oslo", text]


@pytest.mark.parametrize(
    "content",
    [
        "",
        EDITED[:300],
        "<html/>",
        '<!DOCTYPE x [<!ENTITY e SYSTEM "a.jpg">]>' + EDITED.replace("Oslo", "&e;"),
        EDITED.replace("<rdf:Bag><rdf:li>Oslo</rdf:li></rdf:Bag>", "Oslo"),
    ],
    ids=["empty", "cut", "other", "entity", "no list"],
)
def test_a_damaged_sidecar_is_left_alone(content):
    Path("a.jpg").touch()
    Path("a.xmp").write_text(content)
    changed, [(path, _)] = add_keywords([("a.jpg", ["dog"])])
    assert (changed, path, Path("a.xmp").read_text()) == (0, "a.xmp", content) and len(os.listdir()) == 2


def test_links_pipes_and_read_only_sidecars_are_left_alone():
    for name in ("a.jpg", "b.jpg", "c.jpg", "c.xmp", "other"):
        Path(name).write_text(EDITED)
    Path("a.xmp").symlink_to("other")
    os.mkfifo("b.xmp")
    Path("c.xmp").chmod(0o444)
    changed, skipped = add_keywords((f"{name}.jpg", ["dog"]) for name in "abcd")
    assert (changed, len(skipped)) == (0, 4) and Path("other").read_text() == EDITED


def test_writers_at_once_lose_nothing():
    Path("a.jpg").touch()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda word: add_keywords([("a.jpg", [word])]), "abcdefgh"))
    assert sorted(keywords("a.jpg.xmp")) == list("abcdefgh")
