"""Finds the installed plugins, and the factory behind a name."""

import functools
import logging
from collections.abc import Iterable
from importlib import metadata
from typing import Any, NamedTuple

import pluggy

from ctx_core import hooks
from ctx_core.errors import CtxError, unknown_name

KINDS = ("backbone", "classifier", "rule", "dataset", "trainer")
log = logging.getLogger(__name__)


class Entry(NamedTuple):
    """A name, the plugin that provides it, and its factory."""

    name: str
    provider: str
    factory: hooks.Factory

    @property
    def summary(self) -> str:
        return (self.factory.__doc__ or "").strip().partition("\n")[0]


class Registry:
    """What the given entry points provide. One that fails to load is listed in `broken`, and the rest work."""

    def __init__(self, entry_points: Iterable[metadata.EntryPoint]) -> None:
        self.entries: dict[str, list[Entry]] = {kind: [] for kind in KINDS}
        self.broken: dict[str, str] = {}
        for entry_point in sorted(entry_points, key=lambda point: point.name):
            try:
                self.add(entry_point.name, entry_point.load())
            except Exception as error:
                self.broken[entry_point.name] = f"{type(error).__name__}: {error}"
                log.warning("The plugin %s is broken and was left out: %s", entry_point.name, error)

    def add(self, provider: str, plugin: object) -> None:
        """Adds all that a module or object with hook implementations provides, or nothing if any of it fails."""
        manager = pluggy.PluginManager(hooks.PROJECT)
        manager.add_hookspecs(hooks)
        manager.register(plugin, provider)
        manager.check_pending()
        provided = [
            (kind, Entry(name, provider, factory))
            for kind in KINDS
            for factories in getattr(manager.hook, f"ctx_{kind}s")()
            for name, factory in factories.items()
        ]
        for kind, entry in provided:
            self.entries[kind].append(entry)

    def names(self, kind: str) -> list[str]:
        return sorted({entry.name for entry in self.entries[kind]})

    def has(self, kind: str, name: str) -> bool:
        family, colon, _ = name.partition(":")
        return family + colon in self.names(kind)

    def create(self, kind: str, name: str, *args: Any) -> Any:
        """Calls the factory of `name`, or of its `family:`, with `args`."""
        family, colon, member = name.partition(":")
        found = [entry for entry in self.entries[kind] if entry.name == family + colon]
        if not found:
            raise unknown_name(kind, name, self.names(kind))
        if len(found) > 1:
            providers = " and ".join(entry.provider for entry in found)
            raise CtxError(f"The {kind} '{name}' is provided by both {providers}. Uninstall one of them.")
        try:
            return found[0].factory(member, *args) if colon else found[0].factory(*args)
        except ImportError as error:
            raise CtxError(f"The {kind} '{name}' of the plugin {found[0].provider} is broken: {error}.") from error


@functools.cache
def plugins() -> Registry:
    """The registry of this environment."""
    return Registry(metadata.entry_points(group=hooks.PROJECT))
