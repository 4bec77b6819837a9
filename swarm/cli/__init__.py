"""The command line. A command parses its arguments, calls `Team` and prints.

This is the table of commands. Only the module of the command that runs is imported.
"""

from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

# Each module of this folder, with its commands.
COMMANDS = {
    "demo": "demo",
    "start": "start create resume attach run workflow",
    "spawn": "spawn join compact shutdown delete",
    "mail": "send broadcast inbox log",
    "approve": "requests review approve deny mode sandbox rules",
    "models": "model",
    "setup": "trust",
    "status": "status report teams cost wait peek doctor",
    "board": "board",
    "changes": "changes undo redo merge",
    "tasks": "tasks",
    "serve": "web mcp peers serve",
}
# The same commands, as `swarm --help` lists them.
GROUPS = {
    "Start here": "demo start attach review report shutdown",
    "Look": "status peek log cost teams wait",
    "Answer and allow": "requests approve deny mode sandbox rules trust",
    "Send and read mail": "send broadcast inbox",
    "Review and land the work": "changes merge undo redo",
    "Run a team": "create spawn resume model compact board tasks delete",
    "Run without tmux": "run workflow",
    "Connect and check": "web mcp join peers serve doctor",
}


class _GroupedHelp(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for heading, names in GROUPS.items():
            with formatter.section(heading):
                room = formatter.width - 14
                formatter.write_dl(
                    [(f"{name:9}", self.commands[name].get_short_help_str(room)) for name in names.split()]
                )

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """The commands come first."""
        self.format_commands(ctx, formatter)
        with formatter.section("Options"):
            formatter.write_dl([record for option in self.get_params(ctx) if (record := option.get_help_record(ctx))])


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
        cls=_GroupedHelp,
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
