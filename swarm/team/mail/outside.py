"""Mail that leaves the team: to another team's socket, or over the bridge."""

from swarm.permissions.access import Place, Uses
from swarm.permissions.judge import judge
from swarm.team import hosts
from swarm.team.consent.policy import policy_of
from swarm.team.mail import bridge, peers
from swarm.team.mail.peers import OutsideMail
from swarm.team.mail.routing import Receipt
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import is_name, new_id
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store


def destination(store: Store, to: str) -> str:
    """The address in the one spelling that consent is given for. A bad one is refused here, before anyone is asked."""
    if to.startswith("uds:"):
        return peers.find_peer(store, to).address
    host, *names = to.removeprefix("bridge:").split("/")
    hosts.host_config(store.paths.home, host)
    if len(names) != 2 or not all(map(is_name, names)):
        raise SwarmError("A bridge address is bridge:HOST/TEAM/NAME.")
    return to


def send(
    store: Store, sender: Member, to: str, text: str, summary: str | None, id: str | None, consented: bool
) -> Receipt:
    to = destination(store, to)
    if (sender.is_agent or sender.via_mcp) and not consented:
        _require_rule(store, sender, to)
    mail = OutsideMail(sender=sender.name, text=text, summary=summary, id=id or new_id("m"))
    try:
        is_new = peers.send_to_peer(store, to, mail) if to.startswith("uds:") else bridge.send(store, to, mail)
    except hosts.Refused:
        raise
    except SwarmError as error:
        retry = "Sending the same text again" if consented else f"Sending it again with --id {mail.id}"
        raise SwarmError(
            f"The message to {to} is not confirmed. {str(error).rstrip('.')}. {retry} delivers it once at most."
        ) from error
    return Receipt(str(mail.id), to, "delivered" if is_new else "duplicate")


def _require_rule(store: Store, sender: Member, to: str) -> None:
    paths = store.paths
    place = Place(paths.scratch, paths.home, paths.scratch)
    if (
        judge(Uses("SendMessage", subject=to, leaves_team=True), policy_of(store, sender.name), place).outcome
        != "allow"
    ):
        raise SwarmError(f"Writing to {to} needs the person's consent: `swarm rules --allow 'SendMessage({to})'`.")
