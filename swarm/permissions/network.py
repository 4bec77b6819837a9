"""Which addresses are private, and judging a connection that a sandboxed command wants."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from swarm.permissions.access import Connects, Verdict
from swarm.permissions.rules import Rule

_PRIVATE = [
    ip_network(network)
    for network in (
        *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12"),
        *("192.0.0.0/24", "192.168.0.0/16", "224.0.0.0/3", "168.63.129.16/32"),  # the last is Azure's host agent
        *("::/96", "64:ff9b:1::/48", "fc00::/7", "fe80::/10", "fec0::/10", "ff00::/8"),
    )
]
_NAT64 = ip_network("64:ff9b::/96")


def plain_address(text: str) -> IPv4Address | IPv6Address:
    """An IPv4 address as itself, also if it is written as IPv6."""
    address = ip_address(text.partition("%")[0])
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def is_private(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address) and address in _NAT64:
        return is_private(IPv4Address(address.packed[-4:]))
    if isinstance(address, IPv6Address) and address.sixtofour:
        return is_private(address.sixtofour)
    return any(address in network for network in _PRIVATE)


def rule_on(access: Connects, rules: list[Rule], *, allows: bool) -> Rule | None:
    """Only a rule that spells a private address out allows it."""
    for rule in rules:
        is_spelt_out = rule.pattern is not None and not rule.has_wildcard
        may_cover = is_spelt_out or not (allows and access.is_private)
        if rule.tool == access.tool and may_cover and rule.matches_host(access.host, access.port):
            return rule
    return None


def judge_connection(access: Connects, allow: list[Rule]) -> Verdict:
    if rule := rule_on(access, allow, allows=True):
        return Verdict("allow", f"the rule {rule.text}")
    reason = "it is an address on this machine or its own network" if access.is_private else "the host is new"
    return Verdict("ask", "", reason, rules=(f"{access.tool}({access.subject})",))
