"""A trainer's settings are a dataclass. Each field is a keyword in Python and a flag on the command line."""

import dataclasses
import math
import os
import typing
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeVar

from ctx_core.errors import CtxError, unknown_name

Settings = TypeVar("Settings")
KEYWORDS_OF_TRAIN = {"plugin", "data", "backbone", "preset", "out", "resume", "options", "device", "precision"}


def setting(default: Any, help: str, *, minimum: float = -math.inf, maximum: float = math.inf) -> Any:
    """A field of type int, float, bool, str, Path or Literal; or one of those or None; or a tuple of any number."""
    return dataclasses.field(default=default, metadata={"help": help, "minimum": minimum, "maximum": maximum})


@dataclass
class LoopSettings:
    """What `fit` reads."""

    steps: int = setting(1000, "Optimiser steps.", minimum=1)
    seed: int = setting(0, "Seeds the weights and every batch.", minimum=0, maximum=2**31)
    learning_rate: float = setting(1e-3, "Peak of the one-cycle schedule.", minimum=0)
    weight_decay: float = setting(0.01, "AdamW's decay.", minimum=0)
    validations: int = setting(10, "How many times to validate.", minimum=0)
    checkpoint_seconds: float = setting(30.0, "Time between checkpoints.", minimum=0)


def check_names(kind: type, names: Iterable[str]) -> None:
    """Refuses a setting that no keyword could reach."""
    if taken := KEYWORDS_OF_TRAIN.intersection(names):
        raise name_taken(kind, min(taken))


def name_taken(kind: type, name: str) -> CtxError:
    return CtxError(f"The trainer's setting '{name}' has a name that is already in use. Rename it in {kind.__name__}.")


def make_settings(kind: type[Settings], values: Mapping[str, Any]) -> Settings:
    """Checked settings from keywords, flags or stored JSON."""
    fields, hints = {field.name: field for field in dataclasses.fields(kind)}, typing.get_type_hints(kind)  # type: ignore[arg-type]
    check_names(kind, fields.keys() - values.keys())  # a stored run has every value, and still opens
    checked = {}
    for name, value in values.items():
        if name not in fields:
            raise unknown_name("setting", name, fields)
        hint, limits = hints[name], fields[name].metadata
        if typing.get_origin(hint) is Literal and value not in typing.get_args(hint):
            raise unknown_name(f"`{name}`", str(value), map(str, typing.get_args(hint)))
        if isinstance(value, int | float):
            low, high = limits.get("minimum", -math.inf), limits.get("maximum", math.inf)
            if not low <= value <= high:
                raise CtxError(f"`{name}` must be between {low} and {high}, not {value}.")
        convert = Path if Path in (hint, *typing.get_args(hint)) else lambda same: same
        if value is not None:
            value = tuple(map(convert, value)) if isinstance(value, list | tuple) else convert(value)
        checked[name] = value
    return kind(**checked)


def as_json(value: Any) -> Any:
    """Settings, or one of them, as stored in a run. Paths are absolute, so that it resumes from any folder."""
    if dataclasses.is_dataclass(value):
        return {name: as_json(field) for name, field in vars(value).items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    return os.path.abspath(value) if isinstance(value, Path) else value
