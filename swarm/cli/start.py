"""start, create, resume, attach, run and workflow."""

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

from swarm import LeadSpec, Settings, Team
from swarm.cli import options
from swarm.cli.options import CliName, Json, TeamName, open_team, text_or_stdin
from swarm.cli.output import has_terminal, report, say, warn
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER
from swarm_teamfiles.schema import Layout

_OPTIONS = {
    "model": options.ModelName,
    "effort": options.EffortLevel,
    "mode": options.ModeName,
    "allow": options.Allow,
    "ask": options.Ask,
    "deny": options.Deny,
    "sandbox": Annotated[
        bool | None,
        Option("--sandbox/--no-sandbox", help="Run commands without asking, confined to the working folder."),
    ],
    "check": Annotated[str | None, Option(metavar="COMMAND", help="What must pass before a worktree's work lands.")],
    "budget": Annotated[float | None, Option(metavar="USD", help="Pause and ask when this is spent (25).")],
    "max_agents": Annotated[int | None, Option(metavar="N", help="The most agents alive at once (32).")],
    "mcp_config": Annotated[Path | None, Option(metavar="FILE", help="Give agents the tools of these MCP servers.")],
    "layout": Annotated[Layout | None, Option(help="Teammates beside the console, or a window each.")],
    "dream": Annotated[bool, Option("--dream", help="When the team is idle, review its work and leave notes.")],
}
_WAIT = "import posix, sys\nwhile posix.wait()[0] != int(sys.argv[1]): pass"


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


def terminal_size() -> tuple[int, int] | None:
    if not has_terminal():
        return None
    columns, rows = os.get_terminal_size()
    return (columns, rows - 1) if columns and rows > 1 else None


def attach_terminal(team: Team) -> "subprocess.Popen[bytes]":
    """Attach, or switch if this is already inside the team's server. The client ends when the person detaches."""
    argv, is_inside = team.attach_command()
    env = {name: value for name, value in os.environ.items() if name != "TMUX" or is_inside}
    return subprocess.Popen(argv, env=env)


def end_with(client: "subprocess.Popen[bytes]") -> NoReturn:
    """The person may stay for days, so what waits for them is a bare interpreter, a tenth of the size of this one."""
    sys.stdout.flush()
    os.execv(sys.executable, [sys.executable, "-I", "-S", "-c", _WAIT, str(client.pid)])


Goal = Annotated[str, Argument(help="What the team should do, or - to read it from standard input.")]
NewTeam = Annotated[str | None, Option("--team", "-t", metavar="TEAM", help="Its name. Else the folder's.")]
Coordinator = Annotated[bool, Option("--coordinator", help="The lead only directs workers, and has no other tools.")]


def _mention_resumable(team: Team) -> str:
    return "".join(
        f"\nTeam {name}, also of this folder, can be brought back: swarm resume -t {name}"
        for name in team.other_resumable_teams()[:3]
    )


def mention_unapplied(team: Team) -> None:
    for text in team.unapplied_restrictions():
        warn(text)


def _announce(team: Team, as_json: bool) -> None:
    mention_unapplied(team)
    info, inboxes = team.info, team.inbox_path(USER).parent
    attach = f"swarm attach -t {team.name}"
    fields = {"team": team.name, "name": team.name, "mode": info.mode, "inboxes": str(inboxes), "attach": attach}
    heading = f"Team {team.name} is up, in mode {info.mode}{', sandboxed' if info.sandbox else ''}."
    for agent in info.agents:
        for warning in agent.worktree.warnings if agent.worktree else ():
            warn(f"The worktree of {agent.name}: {warning}")
    lines = "\n".join(filter(None, [heading, team.setup_summary(), f"Inboxes: {inboxes}", f"Watch it: {attach}"]))
    report(as_json, fields | {"setup": team.setup_summary()}, lines + _mention_resumable(team))


@with_settings
def start(
    settings: Settings,
    goal: Goal,
    team_name: NewTeam = None,
    source: Annotated[
        str | None, Option("--from", metavar="FILE", help="A template, or review, feature or debug.")
    ] = None,
    coordinator: Coordinator = False,
    cli: CliName = None,
    detach: Annotated[bool, Option("--detach", "-d", help="Do not attach.")] = False,
    as_json: Json = False,
) -> None:
    """Make a team whose lead is an agent, give it a goal, and attach."""
    team_name = team_name or os.environ.get("SWARM_TEAM")
    if not team_name and (live := [team.name for team in Team.in_this_folder() if team.is_live]):
        raise SwarmError(
            f"Team {live[0]} is live in this folder. Use `swarm attach`, or --team NAME for a second team."
        )
    Team.require_tmux()
    lead = LeadSpec(text_or_stdin(goal), coordinates=coordinator, cli=cli)
    team = Team.create_with(settings, team_name, lead, template=source)
    attaching = has_terminal() and not detach and not as_json
    with ExitStack() as attached:  # if the lead fails, the error waits until the terminal is back
        with team.opening_panes(terminal_size()):
            if attaching:
                _announce(team, as_json)
                client = attached.enter_context(attach_terminal(team))  # while the lead is still loading
        if attaching:
            end_with(client)
        _announce(team, as_json)


@with_settings
def create(
    settings: Settings,
    name: Annotated[str | None, Argument(metavar="TEAM", help="Its name. Else the folder's.")] = None,
    team_name: NewTeam = None,
    console: Annotated[bool, Option(help="Without a console, mail works with no tmux.")] = True,
    as_json: Json = False,
) -> None:
    """Make a team that you lead."""
    if console:
        Team.require_tmux()
    team = Team.create_with(settings, name if name is not None else team_name or os.environ.get("SWARM_TEAM") or None)
    if console:
        with team.opening_panes(terminal_size()):
            pass
    _announce(team, as_json)


@with_settings
def resume(
    settings: Settings,
    team_name: TeamName = None,
    from_summary: Annotated[bool, Option("--continue", help="Start each agent afresh from a summary.")] = False,
    as_json: Json = False,
) -> None:
    """Bring a team back as it was, after a shutdown, a crash or a reboot."""
    team = open_team(team_name)
    Team.require_tmux()
    outcome = team.resume(settings, from_summary=from_summary, size=terminal_size())
    mention_unapplied(team)
    resumed, leaving = outcome.started, outcome.leaving
    lines = [f"Resumed {', '.join(resumed)}."] if resumed else []
    if leaving:
        lines.append(f"Still under the shutdown request: {', '.join(leaving)}. Resume again after `swarm wait`.")
    elif not (resumed or outcome.failed):
        lines.append(f"No agent of team {team.name} was waiting to be resumed.")
    said = "\n".join([*lines, f"Watch it: swarm attach -t {team.name}"]) + _mention_resumable(team)
    report(as_json, {"team": team.name, "resumed": resumed, "leaving": leaving}, said)
    if failures := [f"{name} could not start. {error}" for name, error in outcome.failed.items()]:
        raise SwarmError("\n".join(failures))


def attach(team_name: TeamName = None) -> None:
    """Show the team's tmux session, or switch to it from inside tmux."""
    team = open_team(team_name)
    if not has_terminal():
        raise SwarmError("attach needs a terminal. From a script, see `swarm status`.")
    Team.require_tmux()
    if note := team.reopen_console(terminal_size()):
        say(note)
    end_with(attach_terminal(team))


def _is_unattended() -> bool:
    return not (sys.stdin.isatty() and sys.stderr.isatty())


@with_settings
def run(
    settings: Settings, goal: Goal, team_name: NewTeam = None, coordinator: Coordinator = False, as_json: Json = False
) -> None:
    """Run a team in this process until it is done, and print the lead's answer. Needs no tmux."""
    lead = LeadSpec(text_or_stdin(goal), coordinates=coordinator)
    team = Team.create_with(settings, team_name, lead, kind="run", unattended=_is_unattended())
    _run_to_end(team, settings, as_json)


@with_settings
def workflow(
    settings: Settings,
    file: Annotated[Path, Argument(help="A TOML file of steps.")],
    fresh: Annotated[bool, Option("--fresh", help="Forget the steps that an earlier run finished.")] = False,
    team_name: NewTeam = None,
    as_json: Json = False,
) -> None:
    """Run shell and agent steps, side by side where they can be. A rerun goes on after a failure."""
    team = Team.create_for_workflow(settings, team_name, file.resolve(), fresh=fresh, unattended=_is_unattended())
    _run_to_end(team, settings, as_json)


def _run_to_end(team: Team, settings: Settings, as_json: bool) -> None:
    from swarm.entrypoints.member import run_team  # here, so that `swarm --help` does not load the agents' code

    mention_unapplied(team)
    if found := team.setup_summary():
        warn(found)
    ending = run_team(team)
    spend = team.status().spend
    fields = {"team": team.name, "answer": ending.answer, "error": ending.failure or None, "denied": ending.auto_denied}
    if ending.answer or as_json:
        report(as_json, fields | {"cost_usd": spend.cost_usd}, ending.answer)
    calls = "1 model call" if spend.calls == 1 else f"{spend.calls} model calls"
    print(f"Team {team.name}: {calls}, {spend.price}.", file=sys.stderr)
    denied = f"{ending.auto_denied} call(s) needed approval and were denied, since there is no terminal to ask on."
    advice = f"{denied} Choose a --mode, or add --allow rules or --sandbox." if ending.auto_denied else ""
    if ending.failure or (ending.auto_denied and settings.mode is None):
        raise SwarmError(f"{ending.failure}\n{advice}".strip())
    if ending.auto_denied:
        print(denied, file=sys.stderr)
