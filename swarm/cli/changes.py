"""changes, undo and merge."""

from typing import Annotated

from typer import Argument, Option

from swarm.cli.options import Json, TeamName, complete_members, enter
from swarm.cli.output import paint, report, say, say_json, table, warn
from swarm.ops import changes as changes_ops
from swarm.ops.changes import SHELL_CAVEAT
from swarm.ops.merge import all_left_behind, merge_work
from swarm.tui.labels import DIFF_COLORS
from swarm_teamfiles.errors import SwarmError

Name = Annotated[str, Argument(help="An agent.", autocompletion=complete_members)]


def changes(
    name: Annotated[
        str | None,
        Argument(help="One agent, with its subagents. Everyone if not given.", autocompletion=complete_members),
    ] = None,
    diff: Annotated[bool, Option("--diff", help="Show the diffs.")] = False,
    team: TeamName = None,
    as_json: Json = False,
) -> None:
    """Show who changed which file. Changes made by shell commands are covered only in a worktree."""
    store, _ = enter(team)
    found = [change.public for change in changes_ops.changes(store, name)]
    for note in all_left_behind(store, name):
        warn(note)
    if as_json:
        return say_json([{key: value for key, value in change.items() if diff or key != "diff"} for change in found])
    rows = [
        [str(c["agent"]), f"+{c['added']} -{c['removed']}", str(c["path"]), "in its worktree" * bool(c["worktree"])]
        for c in found
    ]
    print(table([["AGENT", "LINES", "FILE", ""], *rows]) or "No changes.")
    for change in found if diff else ():
        say(f"\nBy {change['agent']}:")
        print("\n".join(paint(line, DIFF_COLORS.get(line[:1])) for line in str(change["diff"]).split("\n")))
    say(f"\n{SHELL_CAVEAT}")


def undo(name: Name, team: TeamName = None, as_json: Json = False) -> None:
    """Take one agent's edits back. A file that has changed since is left alone, and named."""
    store, by = enter(team)
    undone = changes_ops.undo(store, by, name)
    lines = [f"Restored {path}" for path in undone.restored]
    lines += [f"Left alone, because it has changed since: {path}" for path in undone.left_alone]
    ending = f"The discarded work is kept as {undone.kept_in}." if undone.kept_in else SHELL_CAVEAT
    report(as_json, vars(undone), "\n".join([*(lines or ["Nothing to undo."] * (not undone.failed)), ending]))
    if undone.failed:
        raise SwarmError(f"These could not be restored, and are as they were: {'; '.join(undone.failed)}")


def merge(name: Name, team: TeamName = None, as_json: Json = False) -> None:
    """Bring an agent's worktree into your checkout, uncommitted work included."""
    store, by = enter(team)
    commit = merge_work(store, by, name)
    report(
        as_json, {"commit": commit}, f"Merged the work of {name} as {commit[:12]}." if commit else "Nothing to merge."
    )
    for note in all_left_behind(store, name):
        warn(note)
