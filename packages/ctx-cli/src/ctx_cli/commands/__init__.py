"""One module a command, named after it. Each imports torch only inside its function.

A module has `command`, a Typer function, and may have `SEVERAL`, the flags that take several values in a row.
One whose flags depend on its arguments has `command_for(args)` too.
"""
