"""Turns the fields of a trainer's settings into ordinary flags."""

import dataclasses
import inspect
import types
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from typer import Option

from ctx_core.training.settings import flag


def with_settings(
    command: Callable[..., None], settings: type, defaults: Mapping[str, str] | None = None
) -> Callable[..., None]:
    """`command`, whose `**settings` receives the flags that were given. The rest are left to the preset.

    `defaults` is what the help says of a setting, where that is not its field's default.
    """
    signature = inspect.signature(command)
    own = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
    hints = typing.get_type_hints(settings)
    added = [
        _parameter(field, hints[field.name], (defaults or {}).get(field.name, field.default))
        for field in dataclasses.fields(settings)
    ]
    names = {parameter.name for parameter in added}

    def extended(**values: Any) -> None:
        command(**{name: value for name, value in values.items() if name not in names or value not in (None, [])})

    extended.__doc__ = command.__doc__
    extended.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
    extended.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
    return extended


def _parameter(field: dataclasses.Field[Any], hint: Any, default: object) -> inspect.Parameter:
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        hint = next(option for option in typing.get_args(hint) if option is not type(None))
    name, metavar = flag(field.name), None
    if typing.get_origin(hint) is Literal:
        hint, metavar = str, "|".join(typing.get_args(hint))
    elif typing.get_origin(hint) in (tuple, list):
        hint = list[typing.get_args(hint)[0]]  # type: ignore[misc]
    elif hint is bool:
        name = f"{name}/--no-{name[2:]}"
    shown = "" if default in (None, (), dataclasses.MISSING) else f"  [default: {default}]"
    option = Option(name, metavar=metavar, help=field.metadata.get("help", "") + shown, show_default=False)
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[hint | None, option]
    )
