from types import SimpleNamespace

import pytest

import ctx_core.plugin
from ctx_core import CtxError, hookimpl, lazy
from ctx_core.registry import Registry


def entry_point(name, **hooks):
    plugin = SimpleNamespace(**{hook: hookimpl(lambda given=given: given) for hook, given in hooks.items()})
    return SimpleNamespace(name=name, load=lambda: plugin)


def test_a_broken_plugin_is_named_and_the_rest_work(caplog):
    broken = SimpleNamespace(name="broken", load=lambda: __import__("no_such_module"))
    registry = Registry([broken, entry_point("fine", ctx_rules={"one": lambda: 1})])
    assert registry.create("rule", "one") == 1
    assert "no_such_module" in registry.broken["broken"] and "broken" in caplog.text


def test_a_misspelt_hook_is_an_error():
    registry = Registry([entry_point("typo", ctx_rule={"one": int}, ctx_trainers={"two": int})])
    assert "ctx_rule" in registry.broken["typo"] and registry.names("trainer") == []


def test_two_providers_of_one_name_are_both_named():
    registry = Registry([entry_point(name, ctx_rules={"same": int}) for name in ("first", "second")])
    with pytest.raises(CtxError, match="first and second"):
        registry.create("rule", "same")


def test_an_unknown_name_gets_the_closest_match():
    with pytest.raises(CtxError, match="Did you mean prototype"):
        Registry([entry_point("p", ctx_classifiers={"prototype": int})]).create("classifier", "protoype")


def test_a_family_gets_the_rest_of_the_name():
    registry = Registry([entry_point("p", ctx_backbones={"hub:": lazy("operator:add", "Joins", "got ")})])
    assert registry.create("backbone", "hub:a:b") == "got a:b"


def test_a_dataset_that_cannot_be_imported_hides_no_other(photos, monkeypatch, caplog):
    registry = Registry([entry_point("faulty", ctx_datasets={"mine": lazy("no_such_module:Reader", "")})])
    registry.add("ctx_core", ctx_core.plugin)
    monkeypatch.setattr("ctx_core.datasets.recognition.plugins", lambda: registry)
    assert len(ctx_core.read_dataset(photos).images) == 144 and "of the plugin faulty is broken" in caplog.text
