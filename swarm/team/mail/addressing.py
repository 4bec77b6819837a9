"""Sending to any address: a member, `uds:PATH` or `bridge:HOST/TEAM/NAME`."""

from importlib import import_module

from swarm.team.mail import routing
from swarm.team.mail.routing import Receipt
from swarm_teamfiles.schema import Member, TeamFile
from swarm_teamfiles.store import Store


def is_outside(to: str) -> bool:
    return to.startswith(("uds:", "bridge:"))


def send(
    store: Store,
    sender: Member,
    to: str,
    text: str,
    *,
    summary: str | None = None,
    id: str | None = None,
    interrupt: bool = False,
    consented: bool = False,
    team: TeamFile | None = None,
) -> list[Receipt]:
    """`consented` says that the person has just approved this agent's message to the outside."""
    if not is_outside(to):
        return routing.send(store, sender, to, text, summary=summary, id=id, interrupt=interrupt, team=team)
    # Loaded here, since it brings the permission rules and most sends never need it.
    receipt: Receipt = import_module("swarm.team.mail.outside").send(
        store, sender, to, text, summary, id, interrupt, consented
    )
    return [receipt]
