"""The five hooks through which everything chosen by name is found. Importing this module imports no torch.

A plugin is a module in the entry-point group `ctxlearn`. Each hook returns names mapped to factories, and a
factory's docstring is its line in `ctx plugins`. Keep heavy imports inside the factories, as `lazy` does.
"""

import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

import pluggy

PROJECT = "ctxlearn"
Factory = Callable[..., Any]

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


def lazy(target: str, summary: str, *bound: Any) -> Factory:
    """A factory that imports `"module:name"` when first used, and calls it with `bound`, then its own arguments."""

    def factory(*args: Any, **kwargs: Any) -> Any:
        return pkgutil.resolve_name(target)(*bound, *args, **kwargs)

    factory.__doc__ = summary
    return factory


@hookspec
def ctx_backbones() -> Mapping[str, Factory]:  # type: ignore[empty-body]
    """`factory()` gives a `ctx_core.Backbone`, without loading its weights.

    A name that ends in a colon is a family: `timm:resnet18` calls the factory of `timm:` with `"resnet18"`.
    """


@hookspec
def ctx_classifiers() -> Mapping[str, Factory]:  # type: ignore[empty-body]
    """`factory(backbone)` gives a `ctx_core.Classifier`. The backbone is None for features of unknown origin."""


@hookspec
def ctx_rules() -> Mapping[str, Factory]:  # type: ignore[empty-body]
    """`factory()` gives a rule of `ctx_logic`, which the `csnl` trainer adds to its loss."""


@hookspec
def ctx_datasets() -> Mapping[str, Factory]:  # type: ignore[empty-body]
    """`factory()` gives a `ctx_core.Reader`, which recognises one layout on disk and lists its images."""


@hookspec
def ctx_trainers() -> Mapping[str, Factory]:  # type: ignore[empty-body]
    """`factory()` gives a `ctx_core.Trainer`, which trains runs and loads them again."""
