"""The `ctx` command: finds the subcommands, and turns a user's mistake into one message and exit status 2."""

import gc
import importlib
import os
import pkgutil
import sys
from collections.abc import Collection, Sequence
from typing import Annotated, Any

import typer

import ctx_core
from ctx_cli import commands
from ctx_cli.messages import use_flags
from ctx_cli.render import status
from ctx_core.errors import CtxError

HELP = "Learn a visual concept from a few example images, or from none."
LISTED_FIRST = ("find", "label", "learn", "predict", "train", "eval", "embed")


def main() -> None:
    gc.set_threshold(100_000)  # importing torch makes a million objects, and none of them is garbage
    code = run(sys.argv[1:])
    gc.freeze()  # nor is there any point in looking through them at exit
    sys.exit(code)


def run(args: Sequence[str]) -> int:
    """Runs a command line and returns its exit status."""
    try:
        with status.shown():
            app, args = _app(list(args))
            group: Any = typer.main.get_command(app)
            use_flags(flag for each in group.commands.values() for option in each.params for flag in option.opts)
            group(args, prog_name="ctx")
    except SystemExit as stop:
        return int(stop.code or 0)
    except CtxError as error:
        status.error(str(error))
        return 2
    except OSError as error:
        status.error(f"{os.fsdecode(error.filename)}: {error.strerror}." if error.filename else f"{error}.")
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _app(args: list[str]) -> tuple[typer.Typer, list[str]]:
    args = args[1:] if args[:1] == ["--"] else args
    app = typer.Typer(
        help=HELP, no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )
    app.callback()(_top_level)  # also keeps the subcommand's name required, even if it is the only one loaded
    modules = {module.name.rstrip("_"): module.name for module in pkgutil.iter_modules(commands.__path__)}
    if args and args[0] in modules:
        module = importlib.import_module(f"{commands.__name__}.{modules[args[0]]}")
        app.command(args[0])(module.command_for(args) if hasattr(module, "command_for") else module.command)
        return app, _repeat_flags(args, getattr(module, "SEVERAL", ()))
    for name in dict.fromkeys([*LISTED_FIRST, *modules]):  # only to be listed
        module = importlib.import_module(f"{commands.__name__}.{modules[name]}")
        app.command(name, help=module.command.__doc__)(lambda: None)
    return app, args


def _show_version(asked: bool) -> None:
    if asked:
        print(f"ctx {ctx_core.__version__}")
        raise typer.Exit


def _top_level(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass


def _repeat_flags(args: list[str], several: Collection[str]) -> list[str]:
    """`--pos a b` becomes `--pos a --pos b`, so that the shell's wildcards work."""
    repeated: list[str] = []
    current = ""
    for arg in args:
        if arg.startswith("-"):
            current = arg.partition("=")[0]
        elif current in several and repeated[-1] != current:
            repeated.append(current)
        repeated.append(arg)
    return repeated
