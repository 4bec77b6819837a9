"""changes, undo, redo and merge."""

from typing import Annotated

from typer import Argument, Exit, Option

import swarm
from swarm.cli.options import Json, TeamName, complete_members, open_team
from swarm.cli.output import report, say, say_json, wait_line, warn
from swarm.display.labels import DIFF_COLORS
from swarm.display.phrases import author_of, redone_text, undone_text
from swarm.tui.summaries import changes_table
from swarm.tui.tables import paint

Name = Annotated[str, Argument(help="An agent.", autocompletion=complete_members)]


def changes(
    name: Annotated[
        str | None,
        Argument(help="One agent, with its subagents. Everyone if not given.", autocompletion=complete_members),
    ] = None,
    diff: Annotated[bool, Option("--diff", help="Show the diffs.")] = False,
    team_name: TeamName = None,
    as_json: Json = False,
) -> None:
    """Show who changed which file, with a file tool or with a command."""
    team = open_team(team_name)
    changed = team.changes(name)
    for note in team.left_behind(name) + team.untracked_folders():
        warn(note)
    if as_json:
        return say_json([{key: value for key, value in one.public.items() if diff or key != "diff"} for one in changed])
    print(changes_table(changed))
    for change in changed if diff else ():
        say(f"\nBy {author_of(change)}:")
        print("\n".join(paint(line, DIFF_COLORS.get(line[:1])) for line in change.diff.split("\n")))
    if any(change.overlap for change in changed):
        say("\nWhere several are named, they were at work at the same time, and swarm cannot tell who made the change.")


def undo(
    name: Name,
    force: Annotated[bool, Option("--force", help="Also the changes that someone else may have made.")] = False,
    team_name: TeamName = None,
    as_json: Json = False,
) -> None:
    """Take back what one agent's edits and commands changed. A file that has changed since is left alone, and named."""
    team = open_team(team_name)
    undone = team.undo(name, force=force)
    for note in team.untracked_folders():
        warn(note)
    report(as_json, vars(undone), undone_text(undone, name))
    undone.raise_failures()


def redo(name: Name, team_name: TeamName = None, as_json: Json = False) -> None:
    """Bring back what the last `undo` of an agent's changes took away."""
    redone = open_team(team_name).redo(name)
    report(as_json, vars(redone), redone_text(redone))
    redone.raise_failures()


def merge(
    names: Annotated[list[str], Argument(metavar="NAME...", help="Agents, in order.", autocompletion=complete_members)],
    message: Annotated[
        str | None, Option("--message", "-m", metavar="TEXT", help="For uncommitted work, or for a squash.")
    ] = None,
    squash: Annotated[bool, Option("--squash", help="Make one commit of each agent's work.")] = False,
    into: Annotated[str | None, Option(metavar="BRANCH", help="Land there, and leave your checkout alone.")] = None,
    check: Annotated[str | None, Option(metavar="COMMAND", help="In place of the team's check; '' for none.")] = None,
    no_verify: Annotated[bool, Option("--no-verify", help="Skip your commit hooks.")] = False,
    team_name: TeamName = None,
    as_json: Json = False,
) -> None:
    """Land agents' work on your branch, if the check passes on the result. Exit 1 if any did not land."""
    team, results = open_team(team_name), []
    with wait_line() as show:
        options = swarm.MergeOptions(message, squash, into, check, hooks=not no_verify, on_wait=show)
        for merged in team.merge(names, options):
            results.append(merged)
            if merged.error:
                warn(merged.error)
            elif not as_json:
                say(str(merged))
    if as_json:
        say_json([merged.public for merged in results] if len(names) > 1 else results[0].public)
    for note in (note for merged in results if not merged.error for note in team.left_behind(merged.agent)):
        warn(note)
    if any(merged.error for merged in results):
        raise Exit(1)
