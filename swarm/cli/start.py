"""start, create, resume, attach, run and workflow."""

import asyncio
import inspect
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Annotated, NoReturn

from typer import Argument, Option

from swarm.cli.options import (
    Allow,
    Ask,
    CliName,
    Deny,
    EffortLevel,
    Json,
    ModelName,
    ModeName,
    TeamName,
    enter,
    text_or_stdin,
)
from swarm.cli.output import has_terminal, report, say, warn
from swarm.config.templates import load_template
from swarm.config.workflows import load_workflow
from swarm.entrypoints.loading import load
from swarm.ops import create as create_ops
from swarm.ops import panes, spawn
from swarm.ops.create import (
    LeadSpec,
    Settings,
    create_from,
    create_team,
    opening_panes,
    other_resumable_teams,
    reopen_console,
    require_credentials,
    still_leaving,
)
from swarm.ops.policy import unapplied_restrictions
from swarm.ops.spawn import SpawnSpec
from swarm.ops.status import status
from swarm.state.tasks import Checkpoint
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import LEAD
from swarm_teamfiles.schema import Layout
from swarm_teamfiles.store import Store, is_live, teams_here

_OPTIONS = {
    "model": ModelName,
    "effort": EffortLevel,
    "mode": ModeName,
    "allow": Allow,
    "ask": Ask,
    "deny": Deny,
    "sandbox": Annotated[bool, Option("--sandbox", help="Run commands unasked, confined to the working folder.")],
    "budget": Annotated[float | None, Option(metavar="USD", help="Pause and ask when this is spent (25).")],
    "max_agents": Annotated[int | None, Option(metavar="N", help="The most agents alive at once (32).")],
    "mcp_config": Annotated[Path | None, Option(metavar="FILE", help="Give agents the tools of these MCP servers.")],
    "layout": Annotated[Layout | None, Option(help="Teammates beside the console, or a window each.")],
    "dream": Annotated[bool, Option("--dream", help="When the team is idle, review its work and leave notes.")],
}


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's first parameter, a Settings, with the options that make one."""

    @wraps(command)
    def spread(**given: object) -> None:
        command(Settings(**{name: given.pop(name) for name in _OPTIONS}), **given)  # type: ignore[arg-type]

    kind = inspect.Parameter.KEYWORD_ONLY
    added = [inspect.Parameter(f.name, kind, default=f.default, annotation=_OPTIONS[f.name]) for f in fields(Settings)]
    parameters = [*inspect.signature(command).parameters.values()][1:] + added
    vars(spread)["__signature__"] = inspect.Signature(parameters)
    spread.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return spread


_WAIT = "import posix, sys\nwhile posix.wait()[0] != int(sys.argv[1]): pass"


def terminal_size() -> tuple[int, int] | None:
    if not has_terminal():
        return None
    columns, rows = os.get_terminal_size()
    return (columns, rows - 1) if columns and rows > 1 else None


def attach_terminal(store: Store) -> "subprocess.Popen[bytes]":
    """Attach, or switch if this is already inside the team's server. The client ends when the person detaches."""
    with panes.tmux_errors():
        session = panes.session_of(store)
        argv = session.attach_argv()
    env = {name: value for name, value in os.environ.items() if name != "TMUX" or session.surrounds_us()}
    return subprocess.Popen(argv, env=env)


def end_with(client: "subprocess.Popen[bytes]") -> NoReturn:
    """The person may stay for days, so what waits for them is a bare interpreter, a tenth of the size of this one."""
    sys.stdout.flush()
    os.execv(sys.executable, [sys.executable, "-I", "-S", "-c", _WAIT, str(client.pid)])


Goal = Annotated[str, Argument(help="What the team should do, or - to read it from standard input.")]
NewTeam = Annotated[str | None, Option("--team", "-t", metavar="TEAM", help="Its name. Else the folder's.")]
Coordinator = Annotated[bool, Option("--coordinator", help="The lead only directs workers, and has no other tools.")]


def _mention_resumable(store: Store) -> str:
    return "".join(
        f"\nTeam {name}, also of this folder, can be brought back: swarm resume -t {name}"
        for name in other_resumable_teams(store)[:3]
    )


def mention_unapplied(store: Store) -> None:
    for text in unapplied_restrictions(store.read()):
        warn(text)


def _announce(store: Store, as_json: bool) -> None:
    mention_unapplied(store)
    team, inboxes = store.read(), store.paths.inboxes
    attach = f"swarm attach -t {team.name}"
    fields = {"team": team.name, "name": team.name, "mode": team.mode, "inboxes": str(inboxes), "attach": attach}
    heading = f"Team {team.name} is up, in mode {team.mode}{', sandboxed' * team.sandbox}."
    lines = f"{heading}\nInboxes: {inboxes}\nWatch it: {attach}"
    report(as_json, fields, lines + _mention_resumable(store))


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
    panes.require_tmux()
    lead = LeadSpec(text_or_stdin(goal), coordinates=coordinator, cli=cli)
    if source:
        store = create_from(load_template(source), team, settings, lead)
    else:
        store = create_team(team, settings, lead=lead)
    attaching = has_terminal() and not detach and not as_json
    with ExitStack() as attached:  # if the lead fails, the error waits until the terminal is back
        with opening_panes(store, terminal_size()):
            if attaching:
                _announce(store, as_json)
                client = attached.enter_context(attach_terminal(store))  # while the lead is still loading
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
        panes.require_tmux()
    store = create_team(name if name is not None else team or os.environ.get("SWARM_TEAM") or None, settings)
    if console:
        with opening_panes(store, terminal_size()):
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
    panes.require_tmux()
    leaving = still_leaving(store)
    results = create_ops.resume(store, by, settings, from_summary=from_summary, size=terminal_size())
    mention_unapplied(store)
    resumed = [name for name, error in results.items() if not error]
    leaving = [name for name in leaving if name not in results]
    lines = [f"Resumed {', '.join(resumed)}."] if resumed else []
    if leaving:
        lines.append(f"Still under the shutdown request: {', '.join(leaving)}. Resume again after `swarm wait`.")
    elif not results:
        lines.append(f"No agent of team {store.name} was waiting to be resumed.")
    said = "\n".join([*lines, f"Watch it: swarm attach -t {store.name}"]) + _mention_resumable(store)
    report(as_json, {"team": store.name, "resumed": resumed, "leaving": leaving}, said)
    if failures := [f"{name} could not start. {error}" for name, error in results.items() if error]:
        raise SwarmError("\n".join(failures))


def attach(team: TeamName = None) -> None:
    """Show the team's tmux session, or switch to it from inside tmux."""
    store, by = enter(team)
    if not has_terminal():
        raise SwarmError("attach needs a terminal. From a script, see `swarm status`.")
    panes.require_tmux()
    if note := reopen_console(store, by, terminal_size()):
        say(note)
    end_with(attach_terminal(store))


def _is_unattended() -> bool:
    return not (sys.stdin.isatty() and sys.stderr.isatty())


@with_settings
def run(
    settings: Settings, goal: Goal, team: NewTeam = None, coordinator: Coordinator = False, as_json: Json = False
) -> None:
    """Run a team in this process until it is done, and print the lead's answer. Needs no tmux."""
    lead = LeadSpec(text_or_stdin(goal), coordinates=coordinator)
    _run_to_end(
        create_team(team, settings, lead=lead, kind="run", unattended=_is_unattended()),
        LEAD,
        settings,
        as_json,
    )


@with_settings
def workflow(
    settings: Settings,
    file: Annotated[Path, Argument(help="A TOML file of steps.")],
    fresh: Annotated[bool, Option("--fresh", help="Forget the steps that an earlier run finished.")] = False,
    team: NewTeam = None,
    as_json: Json = False,
) -> None:
    """Run shell and agent steps, side by side where they can be. A rerun goes on after a failure."""
    path = file.resolve()
    loaded = load_workflow(path)
    if any(step.agent for step in loaded.steps):
        require_credentials()
    store = create_team(team, settings, kind="run", unattended=_is_unattended())
    if fresh:
        Checkpoint(store.paths.home, path, Path(store.read().cwd)).clear()
    wanted = SpawnSpec("workflow", str(path), "workflow", loaded.name or path.name)
    _run_to_end(store, spawn.add_member(store, store.read().person, wanted).name, settings, as_json)


def _run_to_end(store: Store, name: str, settings: Settings, as_json: bool) -> None:
    mention_unapplied(store)
    try:
        ending = asyncio.run(load("swarm.entrypoints.run").run_team(store, name))
    except SwarmError:
        if not store.paths.of(name).transcript.exists():
            store.remove()
        raise
    spend = status(store).spend
    fields = {"team": store.name, "answer": ending.answer, "error": ending.failure or None, "denied": ending.unasked}
    if ending.answer or as_json:
        report(as_json, fields | {"cost_usd": spend.cost_usd}, ending.answer)
    print(f"Team {store.name}: {spend.calls} model call{'s' * (spend.calls != 1)}, {spend.price}.", file=sys.stderr)
    denied = f"{ending.unasked} call(s) needed approval and were denied, since there is no terminal to ask on."
    advice = f"{denied} Choose a --mode, or add --allow rules or --sandbox." * bool(ending.unasked)
    if ending.failure or (ending.unasked and settings.mode is None):
        raise SwarmError(f"{ending.failure}\n{advice}".strip())
    if ending.unasked:
        print(denied, file=sys.stderr)
