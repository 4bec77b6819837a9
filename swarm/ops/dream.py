"""`--dream`: while the team is idle, one read-only agent reviews its work and leaves notes."""

import os
import time
from decimal import Decimal

from swarm.config.settings import last_good_config
from swarm.ops.spawn import SpawnSpec
from swarm.ops.status import busy_members
from swarm.state.mail import MailLog
from swarm.state.members import stored_state
from swarm_teamfiles.files import claim, make_private_folder
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline

BUDGET = Decimal("0.50")


def due_dream(store: Store) -> SpawnSpec | None:
    """Several processes may ask. One of them is given each state of the team, once."""
    team = store.read()
    if not team.dream or team.closed or any(agent.role == "dream" for agent in team.agents):
        return None
    agents = [agent for agent in team.agents if not agent.is_temporary and stored_state(store, agent.name).spend.calls]
    changed = max((os.path.getmtime(store.paths.of(agent.name).state) for agent in agents), default=time.time())
    if time.time() - changed <= last_good_config(store.paths.home).dream_after or not agents or busy_members(store):
        return None
    state = [(agent.name, stored_state(store, agent.name).spend.calls) for agent in agents]
    make_private_folder(store.paths.root / "dreams")
    if not claim(store.paths.root / "dreams" / derived_id("", state)):
        return None
    mail = [entry.message for entry in MailLog(store).fresh() if entry.inbox in {m.name for m in team.members}][-40:]
    lines = [
        f"{message.sender} to {message.to}: {headline(' '.join(message.text[:2000].split()), 800)}" for message in mail
    ]
    prompt = f"Earlier notes, if any, are in {store.paths.notes}. The team's latest mail:\n\n" + "\n".join(lines)
    return SpawnSpec(prompt=prompt, role="dream", description="Review the recent work", may_ask=False)
