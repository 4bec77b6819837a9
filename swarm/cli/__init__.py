"""The command line. A command parses its arguments, calls `Team` and prints.

This is the table of commands. Only the module of the command that runs is imported.
"""

from importlib import import_module
from typing import Annotated

import typer

# Each module of this folder, with its commands.
COMMANDS = {
    "demo": "demo",
    "start": "start create resume attach run workflow",
    "spawn": "spawn join compact shutdown delete",
    "mail": "send broadcast inbox log",
    "approve": "requests approve deny mode sandbox rules",
    "models": "model",
    "setup": "trust",
    "status": "status teams cost wait peek doctor",
    "board": "board",
    "changes": "changes undo redo merge",
    "tasks": "tasks",
    "serve": "web mcp peers serve",
}


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"swarm {version('tmux-swarm')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Run a team of coding agents side by side in tmux. New here? Try `swarm demo`."""


def build(wanted: str | None = None) -> typer.Typer:
    app = typer.Typer(
        name="swarm",
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    homes = {name: module for module, names in COMMANDS.items() for name in names.split()}
    if wanted == "--version":
        return app
    for name in [wanted] if wanted in homes else homes:
        command = getattr(import_module(f"swarm.cli.{homes[name]}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    return app
