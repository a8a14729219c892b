"""Regions, tags, a verdict and revisions reach every output."""

import base64
import csv
import io
import json
import math
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from PIL import Image

from ctx_cli.ranking_flags import Outputs
from ctx_cli.render.spreadsheet import CSV, write_csv
from ctx_core.concepts import Ranking
from ctx_core.concepts.decisions import NONE, Decisions
from ctx_core.images import ImageRef
from ctx_core.storage.xmp import Packet

TAGS = torch.tensor([[0.9, 0.8, 0.1], [0.2, 0.1, 0.7], [0.1, 0.2, 0.3]])


def decided(tags):
    best, index = tags.max(1)
    return Decisions(best.logit(), (index + 1) * (best > 0.5), best > 0.5, best.logit().abs())


def ranked(images):
    ranking = Ranking([NONE, "dog", "=sofa", "time"], yes_or_no=False)
    regions = torch.tensor([[0.5, 0.5, 1, 1], [math.nan] * 4, [math.nan] * 4])
    ranking.add(images, [b"a", b"b", b"c"], decided(TAGS), torch.zeros(3, dtype=torch.bool), regions, TAGS)
    ranking.verdict = SimpleNamespace(text="About <2> are right.", summary={"right": 2})
    return ranking


@pytest.fixture
def ranking(ctx):
    for name in "abc":
        Image.new("RGB", (100, 100), (0, 0, ord(name))).save(f"{name}.png")
    return ranked([ImageRef(f"{name}.png") for name in "abc"])


def test_tags_reach_every_output(ranking, capsys):
    outputs = Outputs(csv=Path("x.csv"), copy_to=Path("copies"), link_to=Path("links"), xmp=True, json=True)
    outputs.write(ranking, "predict", "tags")
    found = json.loads(capsys.readouterr().out)
    first, second, _ = found["predictions"]
    assert first["tags"] == pytest.approx({"dog": 0.9, "=sofa": 0.8, "time": 0.1}) and found["verdict"] == {"right": 2}
    assert first["region"] == [0.5, 0.5, 1, 1] and "region" not in second
    header, row, *_ = csv.reader(Path("x.csv").read_text().splitlines())
    assert header[5:] == ["dog", "'=sofa", "time (concept)"] and row[5:] == ["0.900000", "0.800000", "0.100000"]
    for folder in map(Path, ("copies", "links")):
        names = sorted(str(path.relative_to(folder)) for path in folder.rglob("*.png"))
        assert names == ["=sofa/a.png", "dog/a.png", "time/b.png"]
    assert Packet(Path("a.png.xmp").read_bytes()).keywords() == ["dog", "=sofa"]


def test_a_column_of_the_users_is_no_tag(ranking):
    write_csv(path := Path("x.csv"), ranking, None, False)
    assert CSV.recognises(path)
    header, *rows = path.read_text().splitlines()
    path.write_text("\n".join([f"{header},checked", *(f"{row},1" for row in rows)]))
    assert not CSV.recognises(path)


def test_a_corrected_tag_is_the_users(ranking):
    write_csv(path := Path("x.csv"), ranking, None, False)
    path.write_text(path.read_text().replace("b.png,time", "b.png,dog"))
    assert not CSV.recognises(path)


@pytest.mark.parametrize("cut", [-1.5, 0, 1.5, -9])
def test_a_csv_is_ours_at_any_threshold_until_it_is_corrected(tmp_path, cut):
    ranking, logit = Ranking(["negative", "positive"], yes_or_no=True), torch.tensor([2.0, 1, -1, -2])
    decisions = Decisions(logit, (logit > cut).long(), logit > cut, logit.abs())
    ranking.add([ImageRef(name) for name in "abcd"], [b""] * 4, decisions, logit > 9)
    write_csv(path := tmp_path / "x.csv", ranking, None, False)
    assert CSV.recognises(path)
    text = path.read_text()
    for corrected in ("a,negative,0.880797,1", "a,negative,0.880797,0"):
        path.write_text(text.replace("a,positive,0.880797,1", corrected))
        assert not CSV.recognises(path)


def test_pages_mark_the_region_and_give_the_verdict(ranking, capsys):
    Outputs(report=Path("x.html")).write(ranking, "predict", "tags")
    assert "About <2> are right." in capsys.readouterr().out
    for page in (Path("x.html").read_text(), ranking._repr_html_()):
        pictures = [Image.open(io.BytesIO(base64.b64decode(data))) for data in re.findall('base64,([^"]+)', page)]
        assert [picture.getpixel((75, 52))[0] > 150 for picture in pictures] == [True, False, False]
        assert "About &lt;2&gt; are right." in page


def test_revising_moves_a_video_to_another_frame():
    ranking = ranked([ImageRef("a.mp4", time=0.0), ImageRef("a.mp4", time=2.0), ImageRef("b.png")])
    best = next(iter(ranking))
    assert (len(ranking), ranking.n_matches, best.time) == (2, 1, 0) and ranking.fitting(best) == list(ranking.tags)
    ranking.revise(1, decided(tags := torch.tensor([[0, 0, 0.95], [0.99, 0, 0]])), tags)
    assert [(path, label) for path, label, _, _, _ in ranking] == [("b.png", "dog"), ("a.mp4", "time")]
    assert ranking.n_matches == 2 and list(ranking)[1].time == 2
    assert [ranking.at(row).probability for row in range(3)] == pytest.approx([0.9, 0.95, 0.99])
