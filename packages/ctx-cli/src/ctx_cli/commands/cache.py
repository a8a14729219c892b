"""ctx cache"""

from typing import Annotated

from typer import Option

from ctx_cli.options import Json
from ctx_cli.render.text import show_json


def command(
    clear: Annotated[bool, Option("--clear", help="Delete the stored features. Images are encoded again.")] = False,
    json: Json = False,
) -> None:
    """Show or clear the feature store."""
    from ctx_core.storage.store import FeatureStore, clear_store

    if clear:
        clear_store()
    with FeatureStore() as store:
        contents, size = (
            [row for row in store.contents() if row[1]],
            store.path.stat().st_size if store.path.exists() else 0,
        )
    if json:
        spaces = [{"backbone": name, "features": count} for name, count in contents]
        return show_json({"path": str(store.path), "bytes": size, "backbones": spaces})
    print(f"{store.path}: {size / 1e6:,.1f} MB")
    for name, count in contents:
        print(f"{count:>12,}  {name}")
