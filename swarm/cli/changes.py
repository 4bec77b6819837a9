"""changes, undo and merge."""

from typing import Annotated

from typer import Argument, Exit, Option

import swarm
from swarm.cli.options import Json, TeamName, complete_members, open_team
from swarm.cli.output import paint, report, say, say_json, table, wait_line, warn
from swarm.tui.labels import DIFF_COLORS
from swarm_teamfiles.errors import SwarmError

SHELL_CAVEAT = "Changes made by shell commands are covered only in a worktree."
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
    """Show who changed which file. Changes made by shell commands are covered only in a worktree."""
    team = open_team(team_name)
    found = [change.public for change in team.changes(name)]
    for note in team.left_behind(name):
        warn(note)
    if as_json:
        return say_json([{key: value for key, value in change.items() if diff or key != "diff"} for change in found])
    rows = []
    for change in found:
        where = "landed" if change["landed"] else "in its worktree" if change["worktree"] else ""
        rows.append([str(change["agent"]), f"+{change['added']} -{change['removed']}", str(change["path"]), where])
    print(table([["AGENT", "LINES", "FILE", ""], *rows]) or "No changes.")
    for change in found if diff else ():
        say(f"\nBy {change['agent']}:")
        print("\n".join(paint(line, DIFF_COLORS.get(line[:1])) for line in str(change["diff"]).split("\n")))
    say(f"\n{SHELL_CAVEAT}")


def undo(name: Name, team_name: TeamName = None, as_json: Json = False) -> None:
    """Take one agent's edits back. A file that has changed since is left alone, and named."""
    team = open_team(team_name)
    undone = team.undo(name)
    lines = [f"Restored {path}" for path in undone.restored]
    lines += [f"Left alone, because it has changed since: {path}" for path in undone.left_alone]
    ending = f"The discarded work is kept as {undone.kept_in}." if undone.kept_in else SHELL_CAVEAT
    if not (lines or undone.failed):
        lines = ["Nothing to undo."]
    report(as_json, vars(undone), "\n".join([*lines, ending]))
    if undone.failed:
        raise SwarmError(f"These could not be restored, and are as they were: {'; '.join(undone.failed)}")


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
