import http.client
import json
import os
import signal
import subprocess
import sys
import time
import tomllib
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import ctx_core
from ctx_cli.page.routes import STATIC


def request(url, path="", fields=None, **headers):
    """The status, body and headers. With `fields` it is a POST."""
    address = urlsplit(url)
    body = fields if fields is None or isinstance(fields, str) else json.dumps(fields)
    with closing(http.client.HTTPConnection(address.netloc)) as connection:
        connection.request("GET" if body is None else "POST", address.path + path, body, headers)
        reply = connection.getresponse()
        is_json = reply.getheader("content-type") == "application/json"
        return reply.status, json.load(reply) if is_json else reply.read(), reply.headers


def test_only_the_page_with_the_token_gets_in(start, serve):
    server = serve(session := start(text="red"))
    url, photo = server.url, session.questions()[0].id
    assert url.startswith("http://127.0.0.1:") and len(url.split("/")[3]) >= 32
    for path, fields in [
        ("", None),
        ("api/state", None),
        (f"photo/{photo}/small", None),
        ("api/answer", {"labels": {photo: "yes"}}),
    ]:
        assert request(f"http://127.0.0.1:{server.port}/", path, fields)[0] == 403
        assert request(url[:-2] + "/", path, fields)[0] == 403
        assert request(url, path, fields, Host=f"example.test:{server.port}")[0] == 403
        for origin in ("http://example.test", "null", "http://127.0.0.1:1"):
            assert request(url, path, fields, Origin=origin)[0] == 403
        assert not session.answered()
        status, _, headers = request(url, path, fields, Origin=f"http://127.0.0.1:{server.port}")
        assert status == 200 and "default-src 'none'" in headers["content-security-policy"]


def test_it_serves_only_the_librarys_pictures(start, serve, library, tmp_path):
    os.replace(library / "red/00.png", outside := tmp_path / "example.png")
    server = serve(session := start(pos=outside))
    photo, [example] = session.questions()[0], session.save().digests
    assert request(server.url, f"photo/{photo.id}/large")[1].startswith(b"\xff\xd8")
    os.replace(outside, photo.path)
    for path in (
        f"photo/{photo.id}/small",
        f"photo/{example.hex()}/small",
        "photo/00.png/small",
        f"photo/{photo.id}/9",
        "../routes.py",
        "routes.py",
    ):
        assert request(server.url, path)[0] == 404


def test_a_bad_request_gets_one_message(start, serve):
    server = serve(session := start(text="red"))
    photo = session.questions()[0].id
    for path, fields in [
        ("answer", "{"),
        ("answer", {"labels": [photo]}),
        ("answer", {"labels": {photo: "perhaps"}}),
        ("answer", {"labels": {photo: "yes", "00": "no"}}),
        ("cut", {"matches": "many"}),
        ("export", {"kind": "force", "target": "x"}),
        ("photos?start=-1", None),
        ("photos?list=search", None),
    ]:
        status, body, _ = request(server.url, f"api/{path}", fields)
        assert status == 400 and body["error"], (path, fields)
    assert not session.answered()
    session.answer({photo: "yes"})
    assert (
        "also an input"
        in request(server.url, "api/export", {"kind": "csv", "target": str(session.labels_path)})[1]["error"]
    )


def test_every_export_holds_the_matches_that_are_shown(start, serve, library, tmp_path):
    url = serve(start(text="red")).url
    assert request(url, "api/cut", {"matches": 5})[1]["verdict"]["matches"] == 5
    targets = {"copy_to": "copies", "link_to": "links", "csv": "all.csv", "report": "all.html"}
    for kind, target in [*((kind, str(tmp_path / name)) for kind, name in targets.items()), ("keyword", "red")]:
        assert request(url, "api/export", {"kind": kind, "target": target})[1]["done"]
    assert (
        len(os.listdir(tmp_path / "copies"))
        == len(os.listdir(tmp_path / "links"))
        == len(list(library.glob("*/*.xmp")))
        == 5
    )
    assert (tmp_path / "all.csv").read_text().count(",positive,") == 5


@contextmanager
def command(folder, *args):
    line = [sys.executable, "-m", "ctx_cli", "label", "red.ctx", "photos", "--backbone", "pixels", "--no-open", *args]
    with subprocess.Popen(line, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            while not request(url, "api/pulse")[1]["progress"]["finished"]:
                time.sleep(0.02)
            yield process, url
        finally:
            process.kill()


def test_a_killed_command_loses_nothing_and_an_interrupted_one_saves(library, tmp_path):
    with command(tmp_path, "--pos", "photos/red/00.png") as (process, first):
        questions = request(first, "api/state")[1]["questions"]
        request(first, "api/answer", {"labels": {each["id"]: "no" for each in questions[:3]}})
    assert not (tmp_path / "red.ctx").exists()
    with command(tmp_path) as (process, second):
        assert request(second, "api/state")[1]["counts"] == {"yes": 1, "no": 3, "skip": 0}
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0 and urlsplit(first).path != urlsplit(second).path
    assert ctx_core.load_concept(tmp_path / "red.ctx").labels.tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("a.ctx nowhere", "nowhere does not exist"),
        ("a.ctx empty", "No image was found"),
        ("a.ctx photos --pos nowhere", "nowhere does not exist"),
        ("photos/red/00.png photos", "not a concept"),
        ("a.ctx photos --text red", "--text needs a backbone that reads text"),
        ("a.ctx photos --class red", "--class needs between 2"),
        ("a.ctx photos --class red --class skip", "misread"),
        ("a.ctx photos --labels a.ctx", "same path"),
    ],
)
def test_a_mistake_is_refused_before_the_page_opens(ctx, library, args, message):
    os.mkdir("empty")
    assert message in ctx.error("label", *args.split(), "--backbone", "pixels", "--no-open")


def test_a_port_that_is_taken(ctx, start, serve):
    assert "another --port" in ctx.error("label", "a.ctx", "photos", "--port", serve(start()).port)


def test_every_file_of_the_page_ships():
    package = Path(__file__).parents[2] / "packages/ctx-cli"
    patterns = tomllib.loads((package / "pyproject.toml").read_text())["tool"]["setuptools"]["package-data"][
        "ctx_cli.page"
    ]
    assert {file for pattern in patterns for file in STATIC.parent.glob(pattern)} == set(STATIC.rglob("*"))
