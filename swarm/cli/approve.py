"""requests, review, approve, deny, mode, sandbox and rules."""

from typing import Annotated, Any, Literal

from typer import Argument, Option

from swarm import Team
from swarm.cli import options
from swarm.cli.options import Allow, As, Ask, Deny, Json, TeamName, open_team, text_or_stdin
from swarm.cli.output import has_terminal, report, say, say_json, warn
from swarm.tui.tables import paint, table
from swarm_teamfiles.errors import SwarmError, UsageError
from swarm_teamfiles.names import USER
from swarm_teamfiles.schema import Mode

Ids = Annotated[
    list[str] | None, Argument(metavar="ID", help="From `swarm requests`.", autocompletion=options.complete_requests)
]
From = Annotated[
    str | None,
    Option("--from", metavar="NAME", help="That member's one open request.", autocompletion=options.complete_members),
]
Reason = Annotated[str | None, Option("--reason", metavar="TEXT", help="The agent is told this.")]


def requests(team_name: TeamName = None, as_json: Json = False) -> None:
    """List the open requests, each with its whole command, diff or plan."""
    team = Team.open(team_name)
    waiting = team.requests()
    if as_json:
        return say_json([request.public for request in waiting])
    for request in waiting:
        what = "submits a plan" if request.is_plan else "asks permission"
        print(paint(f"{request.id}  {request.sender} {what}{'' if request.to == USER else ' to the lead'}", "yellow"))
        say("  " + request.text.replace("\n", "\n  "))
        if request.rules:
            say(f"  --always adds: {', '.join(request.rules)}")
        for offer, effect in request.offered.items():
            say(f"  --{offer.replace('_', '-')}: {effect}")
    return say("Answer with `swarm approve ID` or `swarm deny ID --reason TEXT`." if waiting else "No open requests.")


def review(team_name: TeamName = None) -> None:
    """Answer requests, read changes and follow merges, full screen."""
    Team.refuse_answers_from_agents()
    team = open_team(team_name)
    team.require_person("review requests")
    if not has_terminal():
        raise SwarmError("`swarm review` needs a terminal. Without one, use `swarm requests` and `swarm approve`.")
    from swarm.tui.review.app import review_queue  # here, since the other commands need no screen

    review_queue(team)


def _answer(
    ids: list[str] | None,
    sender: str | None,
    team_name: str | None,
    claimed: str | None,
    as_json: bool,
    reason: str | None,
    **how: Any,
) -> None:
    Team.refuse_answers_from_agents()
    if bool(ids) == (sender is not None):
        raise UsageError("Give the ids of requests, or --from NAME. `swarm requests` lists them.")
    team = open_team(team_name, claimed)
    ids = ids or [team.request_from(sender or "").id]
    reason = reason and text_or_stdin(reason)
    done, failures = [], []
    for id in dict.fromkeys(ids):
        try:
            done.append(team.answer(id, reason=reason, **how))
        except SwarmError as error:
            failures.append(str(error))
    if done:
        fields = [{"id": one.request.id, "approve": one.approved, "rules": one.rules} for one in done]
        report(as_json, fields, "\n".join(map(str, done)))
    if failures:
        raise SwarmError("\n".join(failures))


def approve(
    ids: Ids = None,
    sender: From = None,
    always: Annotated[bool, Option("--always", help="Also add the request's rule, for the whole team.")] = False,
    accept_edits: Annotated[
        bool, Option("--accept-edits", help="Also accept all edits in the working folder.")
    ] = False,
    sandbox: Annotated[bool, Option("--sandbox", help="Also turn the sandbox on, and run it there.")] = False,
    reason: Reason = None,
    team_name: TeamName = None,
    claimed: As = None,
    as_json: Json = False,
) -> None:
    """Approve requests."""
    if sandbox and accept_edits:
        raise UsageError("Give --sandbox or --accept-edits. In the sandbox, edits run without asking too.")
    offer = "sandbox" if sandbox else "accept_edits" if accept_edits else None
    _answer(ids, sender, team_name, claimed, as_json, reason, approve=True, always=always, offer=offer)


def deny(
    ids: Ids = None,
    sender: From = None,
    reason: Reason = None,
    team_name: TeamName = None,
    claimed: As = None,
    as_json: Json = False,
) -> None:
    """Deny requests, or reject plans."""
    _answer(ids, sender, team_name, claimed, as_json, reason, approve=False)


def mode(
    mode: Annotated[Mode, Argument(help="From narrowest to widest.")],
    name: Annotated[
        str | None, Argument(help="One member. The team if not given.", autocompletion=options.complete_members)
    ] = None,
    team_name: TeamName = None,
    as_json: Json = False,
) -> None:
    """Change the team's or one member's mode while it runs."""
    team = open_team(team_name)
    team.set_mode(mode, name)
    now = team.info
    modes = {agent.name: now.mode_of(agent) for agent in now.agents}
    kept = "".join(f" {agent} stays in {own}." for agent, own in modes.items() if own != mode and not name)
    report(as_json, {"mode": now.mode, "members": modes}, f"{name or f'Team {now.name}'} is now in mode {mode}.{kept}")


def sandbox(
    state: Annotated[Literal["on", "off"] | None, Argument(help="Show which it is if not given.")] = None,
    team_name: TeamName = None,
    as_json: Json = False,
) -> None:
    """Turn the team's sandbox on or off while it runs. That settles the open requests that it covers."""
    team = open_team(team_name)
    if state:
        team.set_sandbox(state == "on")
    for text in team.sandbox_warnings():
        warn(text)
    is_on = team.info.sandbox
    running = " Commands that are already running stay as they are." if state else ""
    report(as_json, {"sandbox": is_on}, f"The sandbox of team {team.name} is {'on' if is_on else 'off'}.{running}")


def rules(
    allow: Allow = None,
    ask: Ask = None,
    deny: Deny = None,
    remove: Annotated[list[str] | None, Option("--remove", metavar="RULE", help="Take one of the team's away.")] = None,
    team_name: TeamName = None,
    as_json: Json = False,
) -> None:
    """List the rules in force and where each is from; add or remove the team's own."""
    team = open_team(team_name)
    if allow or ask or deny or remove:
        team.change_rules({"allow": allow or [], "ask": ask or [], "deny": deny or []}, remove or [])
    found = team.rules()
    listing = table([["EFFECT", "RULE", "FROM"], *([r.effect, r.rule, r.source] for r in found)])
    report(as_json, [vars(rule) for rule in found], listing or "No rules.")
