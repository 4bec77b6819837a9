"""changes, undo, redo and merge."""

from typing import Annotated

from typer import Argument, Exit, Option

import swarm
from swarm.cli.options import Json, TeamName, complete_members, open_team
from swarm.cli.output import paint, report, say, say_json, table, wait_line, warn
from swarm.tui.labels import DIFF_COLORS
from swarm_teamfiles.errors import SwarmError

_NOT_COVERED = "This does not cover files that git ignores, or commits and branches in your checkout."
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
    found, authors = [change.public for change in changed], [" or ".join([c.agent, *c.overlap]) for c in changed]
    for note in team.left_behind(name) + team.untracked_folders():
        warn(note)
    if as_json:
        return say_json([{key: value for key, value in change.items() if diff or key != "diff"} for change in found])
    rows = []
    for change, author in zip(found, authors, strict=True):
        where = "landed" if change["landed"] else "in its worktree" if change["worktree"] else ""
        rows.append([author, f"+{change['added']} -{change['removed']}", str(change["path"]), where])
    print(table([["AGENT", "LINES", "FILE", ""], *rows]) or "No changes.")
    for change, author in zip(found, authors, strict=True) if diff else ():
        say(f"\nBy {author}:")
        print("\n".join(paint(line, DIFF_COLORS.get(line[:1])) for line in str(change["diff"]).split("\n")))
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
    endings = [f"The discarded work is kept as {undone.kept_in}."] if undone.kept_in else []
    if undone.uncertain or undone.older:
        endings.append(f"`swarm undo {name} --force` takes those back too.")
    if undone.restored:
        endings.append(f"`swarm redo {name}` brings the work back.")
    _report_restored(undone, as_json, f"Nothing to undo. {_NOT_COVERED}", [*endings, _NOT_COVERED])


def redo(name: Name, team_name: TeamName = None, as_json: Json = False) -> None:
    """Bring back what the last `undo` of an agent's changes took away."""
    _report_restored(open_team(team_name).redo(name), as_json, "Nothing to redo.", [])


def _report_restored(undone: "swarm.Undone", as_json: bool, nothing: str, endings: list[str]) -> None:
    removed = set(undone.removed)
    lines = [f"{'Removed' if path in removed else 'Restored'} {path}" for path in undone.restored]
    lines += [f"Left in place, because it may be an ignored file that was moved there: {path}" for path in undone.older]
    lines += [f"Left alone, because it has changed since: {path}" for path in undone.left_alone]
    for path, names in undone.uncertain.items():
        lines.append(f"Left alone, because {' or '.join(names)} may have changed it: {path}")
    report(as_json, vars(undone), "\n".join(lines + endings if lines or undone.failed else [nothing]))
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
