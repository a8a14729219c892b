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
DOCS = sorted(ROOT.glob("docs/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS, *sorted(ROOT.glob("packages/*/README.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


def blocks(page):
    return re.findall(r"^```(\w+)[^\n]*\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(code):
    lines = re.findall(r"^(?:\$ )?ctx (.*)", code.replace("\\\n", " "), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@each_page
def test_examples(page, ctx, photos, tmp_path):
    if page.parent.name in ("ctx-bongard", "ctx-logic"):
        pytest.skip("its example is a whole training run")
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


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in DOCS if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def test_every_package_has_a_readme():
    assert [package.name for package in ROOT.glob("packages/ctx-*") if not (package / "README.md").exists()] == []


@each_page
def test_the_paper_says_which(page):
    assert not re.findall(r"\bthe\s+paper\b.*", page.read_text(), re.IGNORECASE)
