"""Turns the fields of a trainer's settings into ordinary flags."""

import copy
import dataclasses
import inspect
import types
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from typer import Option

from ctx_cli.messages import flag
from ctx_core.training.settings import check_names, name_taken

PREFIX = "setting_"  # keeps their parameters apart from the command's own


def with_settings(
    command: Callable[..., None], settings: type, defaults: Mapping[str, str] | None = None
) -> Callable[..., None]:
    """`command`, whose `settings` receives the flags that were given. The rest are left to the preset.

    `defaults` is what the help says of a setting, where that is not its field's default.
    A flag of the command that a setting also needs gives way: `--crop` becomes `--ctx-crop`.
    """
    signature, hints = inspect.signature(command), typing.get_type_hints(settings)
    fields = dataclasses.fields(settings)
    names = [field.name for field in fields]
    check_names(settings, names)
    for name in {"help", *(f"no_{name}" for name in names if hints[name] in (bool, bool | None))}.intersection(names):
        raise name_taken(settings, name)
    own = [
        _given_way(parameter) if name in names else parameter
        for name, parameter in signature.parameters.items()
        if name != "settings"
    ]
    added = [_parameter(field, hints[field.name], (defaults or {}).get(field.name, field.default)) for field in fields]

    def extended(**values: Any) -> None:
        given = {name: value for name in names if (value := values.pop(PREFIX + name)) not in (None, [])}
        command(**values, settings=given)

    extended.__doc__ = command.__doc__
    extended.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
    extended.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
    return extended


def _given_way(parameter: inspect.Parameter) -> inspect.Parameter:
    hint, option = typing.get_args(parameter.annotation)
    option = copy.copy(option)
    option.default = flag(f"ctx_{parameter.name}")  # inside Annotated, Typer keeps the flag there
    return parameter.replace(annotation=Annotated[hint, option])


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
        PREFIX + field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[hint | None, option]
    )
