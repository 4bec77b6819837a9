"""Both ends of `bridge:HOST/TEAM/NAME`: one message, carried by one run of `swarm serve bridge`."""

import json
import socket

from swarm.team import hosts
from swarm.team.mail.peers import OutsideMail, as_message
from swarm.team.mail.routing import deliver
from swarm.team.written.config import load_config
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.lookup import named_team
from swarm_teamfiles.store import Store


def send(store: Store, to: str, mail: OutsideMail) -> bool:
    """Whether it was new there."""
    host, team, name = to.removeprefix("bridge:").split("/")
    here = load_config(store.paths.home).hostname or socket.gethostname()
    mail.sender = f"{here}/{store.name}/{mail.sender}"
    mail.reply_to = f"bridge:{mail.sender}"
    outcome = hosts.ask_once(store.paths.home, host, "bridge", team=team, to=name, mail=mail.model_dump())
    return bool(outcome != "duplicate")


def answer_line(line: bytes) -> bytes:
    try:
        request = json.loads(line)
        if request["swarm"] != hosts.PROTOCOL:
            raise SwarmError("the protocols differ.")
        mail, store = OutsideMail.model_validate(request["mail"]), named_team(request["team"])
        return hosts.frame(result=deliver(store, as_message(store, mail, request["to"])).outcome)
    except SwarmError as error:
        return hosts.frame(error=str(error))
    except (ValueError, KeyError, TypeError):
        return hosts.frame(error="the message did not arrive whole.")
