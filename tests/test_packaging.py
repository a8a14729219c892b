import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BUNDLE = tomllib.loads((ROOT / "pyproject.toml").read_text())
MEMBERS = [tomllib.loads(path.read_text())["project"] for path in ROOT.glob("packages/*/pyproject.toml")]


def test_the_bundle_needs_what_its_members_need():
    needed = {name for member in MEMBERS for name in member["dependencies"] if not name.startswith("ctxlearn")}
    assert set(BUNDLE["project"]["dependencies"]) == needed


def test_the_bundle_has_its_members_entry_points():
    points = {k: v for member in MEMBERS for k, v in member.get("entry-points", {}).get("ctxlearn", {}).items()}
    assert BUNDLE["project"]["entry-points"]["ctxlearn"] == points
    assert BUNDLE["project"]["scripts"] == {k: v for member in MEMBERS for k, v in member.get("scripts", {}).items()}


def test_the_bundle_holds_every_package():
    packages = {path.parent for path in ROOT.glob("packages/*/src/*/__init__.py")}
    assert {ROOT / path for path in BUNDLE["tool"]["scikit-build"]["wheel"]["packages"]} == packages


def test_no_index_can_satisfy_a_sibling():
    pins = {f"{member['name']}=={member['version']}" for member in MEMBERS}
    siblings = {name for member in MEMBERS for name in member["dependencies"] if name.startswith("ctx")}
    assert siblings and siblings <= pins and all(pin.endswith("+src") for pin in pins)


@pytest.mark.parametrize("args", [["--help"], ["plugins"], ["eval", "--help"], ["train", "--help"], ["cache"]])
def test_listing_imports_no_torch(args):
    script = f"import sys; from ctx_cli.main import run; assert run({args}) == 0; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_one_version(ctx):
    assert {member["version"].partition("+")[0] for member in MEMBERS} == {BUNDLE["project"]["version"]}
    assert ctx("--version").out == f"ctx {BUNDLE['project']['version']}\n"


def test_only_the_command_line_mentions_a_flag():
    library = [path for path in ROOT.glob("packages/*/src/**/*.py") if "ctx_cli" not in path.parts]
    assert [path.name for path in library if re.search(r"(?<![\w-])--[a-z]", path.read_text())] == []
