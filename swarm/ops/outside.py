"""Mail between teams: through another team's socket on this machine, or over the bridge to another machine."""

import json
import re
import socket
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from swarm.config.settings import load_config
from swarm.launcher.client import peer_address
from swarm.ops.mail import Receipt, check_mail, deliver
from swarm.ops.models import for_commands
from swarm.ops.policy import policy_of
from swarm.permissions.access import Roots, Uses
from swarm.permissions.judge import judge
from swarm.state.mail import post
from swarm.state.members import get_member
from swarm.workspace import hosts
from swarm.workspace.hosts import RemoteError
from swarm_mailbox.message import MAX_ENCODED, Message, check_text
from swarm_teamfiles.errors import SwarmError, problems
from swarm_teamfiles.names import LEAD, is_name, new_id
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store, all_teams, is_live, named_team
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
    to = get_member(store, store.read(), to).name
    return Message(id=mail.id or "", sender=sender, to=to, origin=name, text=mail.text, summary=mail.summary)


def answer_peer(store: Store, line: bytes) -> bytes:
    """What a team's socket says to one line."""
    reply: dict[str, object] = {"ok": True, "team": store.name}
    try:
        if len(line) > MAX_ENCODED:
            raise SwarmError("The line is over the limit. A message takes 1 MiB.")
        reply["duplicate"] = not post(store, as_message(store, OutsideMail.model_validate_json(line)))
    except (SwarmError, ValidationError) as error:
        reply = {"ok": False, "error": problems(error) if isinstance(error, ValidationError) else str(error)}
    return json.dumps(reply).encode() + b"\n"


def _send_to_peer(own: Store, address: str, mail: OutsideMail) -> bool:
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
        raise RemoteError(f"Team {peer.team} refused the message: {reply['error']}")
    return not reply["duplicate"]


def _send_over_bridge(store: Store, to: str, mail: OutsideMail) -> bool:
    """Whether it was new there."""
    host, team, name = to.removeprefix("bridge:").split("/")
    here = load_config(store.paths.home).hostname or socket.gethostname()
    mail.sender = f"{here}/{store.name}/{mail.sender}"
    mail.reply_to = f"bridge:{mail.sender}"
    outcome = hosts.ask_once(
        store.paths.home, host, "bridge", for_commands(store), team=team, to=name, mail=mail.model_dump()
    )
    return bool(outcome != "duplicate")


def answer_bridge(line: bytes) -> bytes:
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


def destination(store: Store, to: str) -> str:
    """The address in the one spelling that consent is given for. A bad one is refused here, before anyone is asked."""
    if to.startswith("uds:"):
        return find_peer(store, to).address
    host, *names = to.removeprefix("bridge:").split("/")
    hosts.host_config(store.paths.home, host)
    if len(names) != 2 or not all(map(is_name, names)):
        raise SwarmError("A bridge address is bridge:HOST/TEAM/NAME.")
    return to


def send(
    store: Store,
    sender: Member,
    to: str,
    text: str,
    *,
    summary: str | None,
    id: str | None,
    interrupt: bool,
    consented: bool = False,
) -> list[Receipt]:
    """`consented` says that the person has just approved this very message."""
    check_mail(text, summary, id)
    if interrupt:
        raise SwarmError("Mail to another team is plain text, and cannot interrupt.")
    to = destination(store, to)
    if (sender.is_agent or (sender.role == "script" and sender.via_mcp)) and not consented:
        _require_rule(store, sender, to)
    mail = OutsideMail(sender=sender.name, text=text, summary=summary, id=id or new_id("m"))
    try:
        is_new = _send_to_peer(store, to, mail) if to.startswith("uds:") else _send_over_bridge(store, to, mail)
    except hosts.RemoteError:
        raise
    except SwarmError as error:
        retry = "Sending the same text again" if consented else f"Sending it again with --id {mail.id}"
        raise SwarmError(
            f"The message to {to} is not confirmed. {str(error).rstrip('.')}. {retry} delivers it once at most."
        ) from error
    return [Receipt(str(mail.id), to, "delivered" if is_new else "duplicate")]


def _require_rule(store: Store, sender: Member, to: str) -> None:
    paths = store.paths
    roots = Roots(paths.scratch, paths.home, paths.scratch)
    verdict = judge(Uses("SendMessage", subject=to, leaves_team=True), policy_of(store, sender.name), roots)
    if verdict.outcome != "allow":
        raise SwarmError(f"Writing to {to} needs the person's consent: `swarm rules --allow 'SendMessage({to})'`.")
