"""changes, undo and merge."""

from typing import Annotated

from typer import Argument, Option

from swarm.cli.options import Json, TeamName, complete_members, open_team
from swarm.cli.output import paint, report, say, say_json, table, warn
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
    rows = [
        [str(c["agent"]), f"+{c['added']} -{c['removed']}", str(c["path"]), "in its worktree" if c["worktree"] else ""]
        for c in found
    ]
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


def merge(name: Name, team_name: TeamName = None, as_json: Json = False) -> None:
    """Bring an agent's worktree into your checkout, uncommitted work included."""
    team = open_team(team_name)
    commit = team.merge(name)
    said = f"Merged the work of {name} as {commit[:12]}." if commit else "Nothing to merge."
    report(as_json, {"commit": commit}, said)
    for note in team.left_behind(name):
        warn(note)
