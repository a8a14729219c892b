"""Regions, tags, a verdict and revisions reach every output."""

import base64
import csv
import io
import json
import math
import re
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ctx_cli.ranking_flags import Outputs
from ctx_cli.render.spreadsheet import CSV, write_csv
from ctx_core.batching import in_batches
from ctx_core.concepts import Ranking
from ctx_core.concepts.decisions import NONE, Decisions
from ctx_core.concepts.entries import Entries
from ctx_core.images import ImageRef
from ctx_core.storage.xmp import Packet

TAGS = torch.tensor([[0.9, 0.8, 0.1], [0.2, 0.1, 0.7], [0.1, 0.2, 0.3]])


def decided(tags):
    best, index = tags.max(1)
    return Decisions(best.logit(), (index + 1) * (best > 0.5), best > 0.5, best.logit().abs())


def entered(images, regions=None):
    entries, count = Entries(), len(images)
    entries.add(images, [bytes([row] * 16) for row in range(count)], torch.zeros(count, dtype=torch.bool), regions)
    return entries


def ranked(images, tags=TAGS):
    entries = entered(images, torch.tensor([[0.5, 0.5, 1, 1], [math.nan] * 4, [math.nan] * 4]))
    ranking = Ranking([NONE, "dog", "=sofa", "time"], False, entries, decided(tags), tags)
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
    logit = torch.tensor([2.0, 1, -1, -2])
    decisions = Decisions(logit, (logit > cut).long(), logit > cut, logit.abs())
    ranking = Ranking(["negative", "positive"], True, entered([ImageRef(name) for name in "abcd"]), decisions)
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


def test_a_negative_count_means_all(ranking):
    assert list(ranking.top(-1)) == list(ranking) and list(ranking.matches(-1)) == list(ranking.matches())


def test_a_video_counts_by_its_best_frame():
    ranking = ranked(images := [ImageRef("a.mp4", time=0.0), ImageRef("a.mp4", time=2.0), ImageRef("b.png")])
    best = next(iter(ranking))
    assert (len(ranking), ranking.n_matches, best.time) == (2, 1, 0) and ranking.fitting(best) == list(ranking.tags)
    ranking = ranked(images, torch.tensor([[0.9, 0.8, 0.1], [0, 0, 0.95], [0.99, 0, 0]]))
    assert [(path, label) for path, label, _, _, _ in ranking] == [("b.png", "dog"), ("a.mp4", "time")]
    assert ranking.n_matches == 2 and list(ranking)[1].time == 2
    assert [each.probability for each in ranking.at(torch.arange(3))] == pytest.approx([0.9, 0.95, 0.99])


@given(st.lists(st.tuples(st.text(st.characters(), min_size=1), st.integers(-3, 3)), min_size=1), st.integers(1, 9))
def test_any_names_come_back_in_order_from_memory_or_a_file(named, batch):
    logit = torch.tensor([float(score) for _, score in named])
    with mock.patch("ctx_core.storage.columns.IN_MEMORY_BYTES", 64):
        entries = Entries()
        for some in in_batches(named, batch):
            entries.add([ImageRef(name) for name, _ in some], [bytes(16)] * len(some), torch.zeros(len(some)).bool())
        ranking = Ranking(["no", "yes"], True, entries, Decisions(logit, (logit > 0).long(), logit > 0, logit))
        assert [each.path for each in ranking] == [name for name, _ in sorted(named, key=lambda each: -each[1])]
        assert len(list(ranking.matches(10**30))) == ranking.n_matches == sum(score > 0 for _, score in named)
