"""start, create, resume and attach."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from swarm.cli.options import CliName, Json, TeamName, enter, text_or_stdin
from swarm.cli.output import has_terminal, report, say, warn
from swarm.cli.settings import with_settings
from swarm.cli.terminal import end_with, show, terminal_size
from swarm.servers.loading import load
from swarm.team import founding, resuming, screens
from swarm.team.consent.policy import unheld_restrictions
from swarm.team.settings import Settings
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.lookup import is_live, teams_here
from swarm_teamfiles.store import Store

Goal = Annotated[str, Argument(help="What the team should do, or - to read it from standard input.")]
NewTeam = Annotated[str | None, Option("--team", "-t", metavar="TEAM", help="Its name. Else the folder's.")]
Coordinator = Annotated[bool, Option("--coordinator", help="The lead only directs workers, and has no other tools.")]


def _mention_dormant(store: Store) -> str:
    return "".join(
        f"\nTeam {name}, also of this folder, can be brought back: swarm resume -t {name}"
        for name in resuming.dormant_beside(store)[:3]
    )


def mention_unheld(store: Store) -> None:
    for text in unheld_restrictions(store.read()):
        warn(text)


def _announce(store: Store, as_json: bool) -> None:
    mention_unheld(store)
    team, inboxes = store.read(), store.paths.inboxes
    attach = f"swarm attach -t {team.name}"
    fields = {"team": team.name, "name": team.name, "mode": team.mode, "inboxes": str(inboxes), "attach": attach}
    heading = f"Team {team.name} is up, in mode {team.mode}{', sandboxed' * team.sandbox}."
    lines = f"{heading}\nInboxes: {inboxes}\nWatch it: {attach}"
    report(as_json, fields, lines + _mention_dormant(store))


@with_settings
def start(
    settings: Settings,
    goal: Goal,
    team: NewTeam = None,
    source: Annotated[
        str | None, Option("--from", metavar="FILE", help="A template, or review, feature or debug.")
    ] = None,
    coordinator: Coordinator = False,
    cli: CliName = None,
    detach: Annotated[bool, Option("--detach", "-d", help="Do not attach.")] = False,
    as_json: Json = False,
) -> None:
    """Make a team whose lead is an agent, give it a goal, and attach."""
    team = team or os.environ.get("SWARM_TEAM")
    if live := [store.name for store in teams_here(Path.cwd())[0] if not team and is_live(store)]:
        raise SwarmError(
            f"Team {live[0]} is live in this folder. Use `swarm attach`, or --team NAME for a second team."
        )
    screens.require_tmux()
    lead = founding.Lead(text_or_stdin(goal), coordinates=coordinator, cli=cli)
    if source:
        templates = load("swarm.team.written.template")
        store = templates.create_from(templates.load_template(source), team, settings, lead)
    else:
        store = founding.create_team(team, settings, lead=lead)
    attaching = has_terminal() and not detach and not as_json
    with ExitStack() as attached:  # if the lead fails, the error waits until the terminal is back
        with founding.opening(store, terminal_size()):
            if attaching:
                _announce(store, as_json)
                client = attached.enter_context(show(store))  # while the lead is still loading
        end_with(client) if attaching else _announce(store, as_json)


@with_settings
def create(
    settings: Settings,
    name: Annotated[str | None, Argument(metavar="TEAM", help="Its name. Else the folder's.")] = None,
    team: NewTeam = None,
    console: Annotated[bool, Option(help="Without a console, mail works with no tmux.")] = True,
    as_json: Json = False,
) -> None:
    """Make a team that you lead."""
    if console:
        screens.require_tmux()
    store = founding.create_team(name if name is not None else team or os.environ.get("SWARM_TEAM") or None, settings)
    if console:
        with founding.opening(store, terminal_size()):
            pass
    _announce(store, as_json)


@with_settings
def resume(
    settings: Settings,
    team: TeamName = None,
    from_summary: Annotated[bool, Option("--continue", help="Start each agent afresh from a summary.")] = False,
    as_json: Json = False,
) -> None:
    """Bring a team back as it was, after a shutdown, a crash or a reboot."""
    store, by = enter(team)
    screens.require_tmux()
    leaving = resuming.still_leaving(store)
    results = resuming.resume(store, by, settings, from_summary=from_summary, size=terminal_size())
    mention_unheld(store)
    resumed = [name for name, error in results.items() if not error]
    leaving = [name for name in leaving if name not in results]
    lines = [f"Resumed {', '.join(resumed)}."] if resumed else []
    if leaving:
        lines.append(f"Still under the shutdown request: {', '.join(leaving)}. Resume again after `swarm wait`.")
    elif not results:
        lines.append(f"No agent of team {store.name} was waiting to be resumed.")
    said = "\n".join([*lines, f"Watch it: swarm attach -t {store.name}"]) + _mention_dormant(store)
    report(as_json, {"team": store.name, "resumed": resumed, "leaving": leaving}, said)
    if failures := [f"{name} could not start. {error}" for name, error in results.items() if error]:
        raise SwarmError("\n".join(failures))


def attach(team: TeamName = None) -> None:
    """Show the team's tmux session, or switch to it from inside tmux."""
    store, by = enter(team)
    if not has_terminal():
        raise SwarmError("attach needs a terminal. From a script, see `swarm status`.")
    screens.require_tmux()
    if note := resuming.reopen_console(store, by, terminal_size()):
        say(note)
    end_with(show(store))
