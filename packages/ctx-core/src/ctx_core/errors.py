"""The one exception that means a user's mistake."""

import difflib
from collections.abc import Iterable


class CtxError(Exception):
    """Bad input. The message names the file or flag and the way out; the CLI prints it and exits 2."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> CtxError:
    """The error for a name that is none of `known`, with the closest matches."""
    choices = sorted(known)
    close = difflib.get_close_matches(name, choices)
    hint = f"Did you mean {' or '.join(close)}?" if close else f"Choose from: {', '.join(choices)}."
    return CtxError(f"Unknown {kind} '{name}'. {hint}")
