"""Who is acting, and what they may do to whom."""

import os

from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER
from swarm_teamfiles.schema import Member, TeamFile


def in_agents_command() -> bool:
    return "SWARM_LIFE" in os.environ


def actor(team: TeamFile, claimed: str | None = None) -> Member:
    """Who a command or a program acts as. What an agent runs can only act as that agent."""
    if not in_agents_command():
        return team.member(claimed or os.environ.get("SWARM_MEMBER") or USER)
    own = os.environ.get("SWARM_MEMBER") or USER
    if os.environ.get("SWARM_TEAM") != team.name or own == USER:
        raise SwarmError("An agent's command can act only as that agent, in its own team.")
    if claimed and team.member(claimed).name != own:
        raise SwarmError(f"An agent's command can act only as that agent ({own}), not as {claimed}.")
    return team.member(own)


def require_person(member: Member, deed: str) -> None:
    if member.name != USER:
        raise SwarmError(f"Only the person can {deed}, and this is {member.name}.")


def require_power_over(team: TeamFile, member: Member, target: Member, verb: str) -> None:
    if target.role == "lead":
        require_person(member, f"{verb} the lead")
    elif member.name not in (USER, team.lead.name, target.parent if target.is_agent else None):
        raise SwarmError(f"Only the person, the lead or its parent can {verb} {target.name}.")
