"""ctx plugins"""

from ctx_cli.options import Json
from ctx_cli.render.text import show_json


def command(json: Json = False) -> None:
    """List everything that can be chosen by name."""
    from ctx_core.registry import plugins

    registry = plugins()
    listed = {
        f"{kind}s": [{"name": entry.name, "provider": entry.provider, "summary": entry.summary} for entry in entries]
        for kind, entries in registry.entries.items()
    }
    if json:
        return show_json({**listed, "broken": registry.broken})
    width = max(len(entry["name"]) for entries in listed.values() for entry in entries)
    for kind, entries in listed.items():
        print(kind)
        for entry in entries:
            print(f"  {entry['name']:{width}}  {entry['summary']} ({entry['provider']})")
