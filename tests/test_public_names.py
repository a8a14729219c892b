"""A name is public if a package's top level exports it, or a module that docs/api.md lists."""

import ast
import importlib
import inspect
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
REFERENCE = (ROOT / "docs/api.md").read_text()
CODE = re.findall(r"```.*?```|`.*?`", REFERENCE, re.DOTALL)
IN_REFERENCE = set(re.findall(r"\w+", " ".join(CODE)))
PACKAGES = ["ctx_backbones", "ctx_bongard", "ctx_cli", "ctx_core", "ctx_logic", "ctx_ops"]
MODULES = PACKAGES + re.findall(r"^- \*\*`(ctx_\w+\.\w+)`\*\*", REFERENCE, re.MULTILINE)
PLUGINS = [*(f"packages/ctx-{name}/src" for name in ("backbones", "bongard", "logic")), "examples"]


def is_definition(value):
    return inspect.isclass(value) or inspect.isfunction(value)


def exported(name):
    """Its `__all__`; or else the classes and functions that it defines, and the constants that the reference gives."""
    module = importlib.import_module(name)
    if hasattr(module, "__all__"):
        return {each: getattr(module, each) for each in module.__all__}
    return {
        each: value
        for each, value in vars(module).items()
        if not (each.startswith("_") or inspect.ismodule(value))
        and (value.__module__ == name if is_definition(value) else each in IN_REFERENCE)
    }


def has_docstring(value):
    """Dataclasses and named tuples make one up from their fields."""
    return bool(value.__doc__) and not value.__doc__.startswith(f"{value.__name__}(")


def is_public(module, name=None):
    if name is None:
        return module in MODULES
    return f"{module}.{name}" in MODULES or (module in MODULES and name in exported(module))


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from ((alias.name,) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ((node.module, alias.name) for alias in node.names)


@pytest.mark.parametrize("module", MODULES)
def test_public_names_have_docstrings(module):
    assert [name for name, value in exported(module).items() if is_definition(value) and not has_docstring(value)] == []


@pytest.mark.parametrize("module", MODULES)
def test_public_names_are_in_the_reference(module):
    assert sorted(exported(module).keys() - IN_REFERENCE) == []


@pytest.mark.parametrize("folder", PLUGINS)
def test_plugins_import_only_public_names_of_the_core(folder):
    files = [file for file in (ROOT / folder).rglob("*.py") if "build" not in file.relative_to(ROOT).parts]
    private = [
        f"{file.relative_to(ROOT)}: {'.'.join(target)}"
        for file in files
        for target in imports(file)
        if target[0].partition(".")[0] == "ctx_core" and not is_public(*target)
    ]
    assert files and private == []


def test_deeper_modules_and_borrowed_names_are_private():
    assert is_public("ctx_core", "learn") and is_public("ctx_core", "progress")
    assert not is_public("ctx_core.concepts.learning", "learn")
    assert not is_public("ctx_core.backbones", "Runtime")
