"""The library's messages name arguments, as `shots` or `device='cpu'`. The command line calls them by their flags."""

import re
from collections.abc import Iterable

ARGUMENT = re.compile(r"`([a-z_]+(?:\(\))?)(?:='([^'`]*)')?`")
SPELLINGS = {
    "data": "DATA",
    "images": "PATH",
    "backbone": "--backbone",
    "classifier": "--classifier",
    "classes": "--class",
    "hints": "--hint",
    "norms": "--norm",
    "flips": "--flip",
    "prompts": "--prompt",
    "options": "the dataset's options",
    "clear_store()": "`ctx cache --clear`",
}
_flags: set[str] = set()  # of the command that is running


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def use_flags(flags: Iterable[str]) -> None:
    _flags.clear()
    _flags.update(flags)


def with_flags(message: str) -> str:
    def spelt(match: re.Match[str]) -> str:
        name, value = match.groups()
        spelling = SPELLINGS.get(name) or (flag(name) if flag(name) in _flags else None)
        return match[0] if spelling is None else spelling if value is None else f"{spelling} {value}"

    return ARGUMENT.sub(spelt, message)
