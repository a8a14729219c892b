"""What commit aac99c8 stored opens whole, and answers as it did then."""

import json
import pkgutil
from pathlib import Path

import pytest

import ctx_core
from ctx_core.registry import plugins

HERE = Path(__file__).parent
ANSWERS = json.loads((HERE / "format-1" / "answers.json").read_text())


@pytest.fixture
def answers(monkeypatch):
    monkeypatch.syspath_prepend(HERE)
    monkeypatch.chdir(HERE / "format-1")
    plugins().add("tiny", pkgutil.resolve_name("tiny"))
    yield pkgutil.resolve_name("answers:answers")
    plugins.cache_clear()


@pytest.mark.parametrize("name", ANSWERS)
def test_answers(answers, name):
    assert answers(name) == pytest.approx(ANSWERS[name], abs=1e-4)


@pytest.mark.parametrize("name", [name for name in ANSWERS if name.endswith(".ctx")])
def test_a_concept_is_saved_again_whole(answers, name, tmp_path):
    ctx_core.load_concept(name).save(tmp_path / name)
    assert answers(str(tmp_path / name)) == pytest.approx(ANSWERS[name], abs=1e-4)


def test_files_made_from_public_data(shared_data):
    folder = shared_data / "released"

    measured = ctx_core.evaluate(folder / "features.safetensors", ["svm"]).accuracy("svm")
    assert measured.value == pytest.approx(64.14375)  # as that commit measures it
    assert all(ctx_core.load_run(folder / name).backbone for name in ("mimic", "drawings", "zero-shot"))
