"""Checks a command's outputs before it starts to work."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any


def check_outputs(
    report: Path | None,
    force: bool,
    inputs: Iterable[str | Path | None],
    files: Mapping[str, Path | None] | None = None,
    folders: dict[str, Path | None] | None = None,
) -> None:
    """Checks the report, and that it, the other `files` and the `folders` are apart from each other and the inputs."""
    from ctx_core import distributed
    from ctx_core.storage.outputs import check_apart

    if distributed.rank() > 0:
        return
    check_apart({**(files or {}), "--report": report}, inputs, folders)
    if report:
        from ctx_cli.render.html import PAGE

        PAGE.check(report, force)


def paths_among(settings: dict[str, Any]) -> list[Path]:
    values = (each for value in settings.values() for each in (value if isinstance(value, list) else [value]))
    return [value for value in values if isinstance(value, Path)]
