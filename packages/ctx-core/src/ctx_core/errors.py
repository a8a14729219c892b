"""The one exception that means a user's mistake."""

import difflib
from collections.abc import Iterable


class CtxError(Exception):
    """Bad input. The message names the file or the `argument`, and the way out."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> CtxError:
    """The error for a name that is none of `known`, with the closest matches."""
    choices = sorted(known)
    close = difflib.get_close_matches(name, choices)
    hint = f"Did you mean {' or '.join(close)}?" if close else f"Choose from: {', '.join(choices) or 'none'}."
    return CtxError(f"Unknown {kind} '{name}'. {hint}")
