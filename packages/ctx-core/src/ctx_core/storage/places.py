"""Names files in things that get shared, without saying where on this machine they are."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

FOLDERS = re.compile(r"(?<![\w./~])(?:\.\.)?/(?=[^/\s])(?:[^/\s]+/+)*")  # the start of a path, up to any space


def common_folder(files: Iterable[str]) -> str:
    """The deepest folder that holds them all, as an absolute path."""
    folders = {os.path.dirname(file) for file in files}
    return os.path.commonpath([os.path.abspath(folder) for folder in folders or {""}])


def is_revealing(folder: str) -> bool:
    """Whether paths from this folder may spell out an absolute path, or the home directory."""
    return folder == os.sep or any(Path(folder) in home.parents for home in _homes())


def way_to(target: str, folder: str) -> str:
    """`./a` or `../a`, from the real path `folder`. Where the way there is revealing, as if `target` were inside."""
    ends = os.path.abspath(target), os.path.realpath(target)
    ways = [os.path.relpath(end, folder) for end in ends if not _passes_home_or_root(end, folder)]
    name = "" if Path(ends[0]) in _homes() else os.path.basename(ends[0])
    return os.path.join(os.curdir, min(ways, key=len, default=name))


class Shortener:
    """Shows a path from the first of `folders` that holds it and is not revealing, or else only its last part."""

    def __init__(self, *folders: str) -> None:
        self.folders = [os.path.join(folder, "") for folder in folders if not is_revealing(folder)]

    def path(self, path: str) -> str:
        if Path(path := os.path.abspath(path)) in _homes():
            return "~"
        return self._folder(os.path.dirname(path)) + os.path.basename(path)

    def text(self, text: str) -> str:
        """With every path in it shortened. Only the disk can tell whether a space is part of a folder's name."""
        for home in _homes():
            text = re.sub(rf"(?<!\w){re.escape(str(home))}(?!\.?[\w/-])", "~", text) if home.name else text
        parts, done = list[str](), 0
        while found := FOLDERS.search(text, done):
            start = end = found.start()
            while (after := text.find("/", end) + 1) and os.path.isdir(text[start:after]):
                end = after
            end = max(end, found.end())
            parts += text[done:start], self._folder(text[start:end])
            done = end
        return "".join(parts) + text[done:]

    def _folder(self, folder: str) -> str:
        folder = os.path.join(os.path.abspath(folder), "")
        return next((folder.removeprefix(base) for base in self.folders if folder.startswith(base)), "")


def _homes() -> set[Path]:
    home = os.path.expanduser("~")
    return {Path(home), Path(os.path.realpath(home))}


def _passes_home_or_root(target: str, folder: str) -> bool:
    turn = Path(os.path.commonpath([target, folder]))
    return not turn.name or any(turn in home.parents and Path(target).is_relative_to(home) for home in _homes())
