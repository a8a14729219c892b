"""Runs the examples in the docs. `console` blocks need outside data or minutes, so those are only parsed."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import typer.main

from ctx_cli.main import _app
from ctx_core.registry import plugins

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)[^\n]*\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(code):
    lines = re.findall(r"^(?:\$ )?ctx (.*)", code.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, ctx, photos, tmp_path):
    shutil.copytree(photos, tmp_path / "photos")
    namespace = {"__name__": "__main__"}
    try:
        for language, code in blocks(page):
            if language == "python":
                exec(compile(code, page.name, "exec"), namespace)
            for args in commands(code) if language == "sh" else []:
                outcome = ctx(*args)
                assert outcome.code == 0, (args, outcome.err)
            for args in commands(code) if language == "console" else []:
                app, (name, *rest) = _app(args)
                typer.main.get_command(app).commands[name].make_context(name, rest)
    finally:
        plugins.cache_clear()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []
