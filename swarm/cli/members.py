"""spawn and join."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from swarm.cli.options import CliName, EffortLevel, Json, ModelName, ModeName, TeamName, enter, text_or_stdin
from swarm.cli.output import report, warn
from swarm.team.members import hiring
from swarm.team.members.terms import Hire
from swarm.team.status import member_status
from swarm.team.written.definitions import find_definition
from swarm_teamfiles.errors import UsageError

Name = Annotated[str, Argument(help="Up to 40 letters, digits, - and _.")]


def spawn(
    name: Name,
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="PROMPT -- COMMAND",
            help="Its first message (- reads it from standard input), and a program to run in place of an agent.",
        ),
    ] = None,
    team: TeamName = None,
    model: ModelName = None,
    effort: EffortLevel = None,
    mode: ModeName = None,
    agent: Annotated[str | None, Option(metavar="DEFINITION", help="A name in .claude/agents/, or a file.")] = None,
    worktree: Annotated[bool, Option("--worktree", help="Give it a git worktree and a branch of its own.")] = False,
    setup: Annotated[str | None, Option(metavar="COMMAND", help="Run this in the new worktree first.")] = None,
    on: Annotated[
        str | None, Option(metavar="HOST[:DIR]", help="Run its file and shell tools on that machine.")
    ] = None,
    cli: CliName = None,
    in_process: Annotated[bool, Option("--in-process", help="Run it inside the agent lead's process.")] = False,
    as_json: Json = False,
) -> None:
    """Start a teammate in a pane of its own."""
    store, by = enter(team)
    words = words or []
    # The parser drops the `--`, which is all that tells a command from a prompt.
    program = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
    if len(program) > len(words) or len(words) - len(program) > 1:
        raise UsageError("Give the name, then the prompt as one quoted argument, then `--` and any command.")
    prompt = text_or_stdin(words[0]) if len(words) > len(program) else None
    if setup and not worktree:
        raise UsageError("--setup is for a worktree. Add --worktree.")
    definition = find_definition(agent, Path(store.read().cwd), may_be_path=True) if agent else None
    wanted = Hire(
        name,
        prompt,
        model=model,
        effort=effort,
        mode=mode,
        in_process=in_process,
        definition=definition,
        worktree=worktree,
        setup=setup,
        on=on,
        cli=cli,
        program=program or None,
    )
    if definition and definition.unheld:
        warn(f"swarm does not apply this from {definition.name}: {', '.join(definition.unheld)}.")
    member = hiring.hire(store, by, wanted)
    status = member_status(store, store.read(), member)
    where = (
        f"\nIt works in {member.cwd}, on {member.worktree.branch}, from your last commit." if member.worktree else ""
    )
    report(as_json, status.public, f"{member.name} has started in team {store.name}, in mode {status.mode}.{where}")


def join(name: Name, team: TeamName = None, as_json: Json = False) -> None:
    """Add a member with no agent, for a script."""
    store, _ = enter(team)
    name = hiring.join(store, name).name
    fields = {"team": store.name, "name": name, "inbox": str(store.paths.of(name).inbox)}
    report(as_json, fields, f"{name} is in team {store.name}. It sends and reads with `--as {name}`.")
