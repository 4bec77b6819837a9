"""Other teams on this machine, and mail that comes from outside a team."""

import json
import re
import socket
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from swarm.launcher.sockets import peer_address
from swarm.team.hosts import Refused
from swarm.team.mail.post import post
from swarm.team.members.retirees import anyone
from swarm_mailbox.message import MAX_ENCODED, Message, check_text
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.lookup import is_live
from swarm_teamfiles.names import LEAD
from swarm_teamfiles.parsing import problems
from swarm_teamfiles.store import Store, all_teams
from swarm_teamfiles.text import headline


@dataclass(frozen=True)
class Peer:
    team: str
    cwd: str
    address: str


class OutsideMail(BaseModel):
    """Whatever else a line holds, such as a type, is ignored: outside mail is plain text."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True, defer_build=True)

    sender: str = Field(default="unknown", validation_alias="from", serialization_alias="from")
    text: str = Field(pattern=r"\S")
    summary: str | None = None
    id: str | None = Field(default=None, max_length=200)
    reply_to: str | None = None


def list_peers(own: Store | None = None) -> list[Peer]:
    found = []
    for store in all_teams():
        path = peer_address(store.paths.root)
        try:
            if (own is None or store.name != own.name) and path.exists() and is_live(store):
                found.append(Peer(store.name, store.read().cwd, f"uds:{path}"))
        except SwarmError:
            continue  # a damaged team cannot take mail; `swarm doctor` names it
    return found


def find_peer(own: Store, address: str) -> Peer:
    peers = list_peers(own)
    if peer := next((peer for peer in peers if address in (peer.address, f"uds:{peer.team}")), None):
        return peer
    known = ", ".join(f"{peer.team} at {peer.address}" for peer in peers) or "none"
    raise SwarmError(f"{headline(address)} is not the socket of another live team. Those are: {known}.")


def as_message(store: Store, mail: OutsideMail, to: str = LEAD) -> Message:
    """Its sender is an address, which no member's name can be, so it has no member's authority."""
    check_text(mail.text, mail.summary)
    name = re.sub(r"[^\w./@-]", "_", mail.sender)[:100]
    replyable = re.fullmatch(r"(uds|bridge):[\w./@-]{1,300}", mail.reply_to or "")
    sender = replyable[0] if replyable else f"outside:{name}"
    to = anyone(store, store.read(), to).name
    return Message(id=mail.id or "", sender=sender, to=to, origin=name, text=mail.text, summary=mail.summary)


def answer_line(store: Store, line: bytes) -> bytes:
    """What a team's socket says to one line."""
    reply: dict[str, object] = {"ok": True, "team": store.name}
    try:
        if len(line) > MAX_ENCODED:
            raise SwarmError("The line is over the limit. A message takes 1 MiB.")
        reply["duplicate"] = not post(store, as_message(store, OutsideMail.model_validate_json(line)))
    except (SwarmError, ValidationError) as error:
        reply = {"ok": False, "error": problems(error) if isinstance(error, ValidationError) else str(error)}
    return json.dumps(reply).encode() + b"\n"


def send_to_peer(own: Store, address: str, mail: OutsideMail) -> bool:
    """Whether it was new there."""
    peer = find_peer(own, address)
    mail.sender, mail.reply_to = f"{own.name}/{mail.sender}", f"uds:{peer_address(own.paths.root)}"
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(20)
            connection.connect(peer.address.removeprefix("uds:"))
            connection.sendall(mail.model_dump_json().encode() + b"\n")
            reply = json.loads(connection.makefile("rb").readline())
    except (OSError, ValueError) as error:
        raise SwarmError(f"Team {peer.team} did not confirm the message ({error}).") from error
    if not reply["ok"]:
        raise Refused(f"Team {peer.team} refused the message: {reply['error']}")
    return not reply["duplicate"]
