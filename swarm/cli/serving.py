"""mcp, peers, and what other machines run here."""

import asyncio
import sys
from typing import Annotated, Literal

from typer import Argument, Option

from swarm.cli.options import Json, TeamName
from swarm.cli.output import report, table
from swarm.servers.loading import load
from swarm.team.mail import bridge
from swarm.team.mail import peers as neighbours
from swarm.team.members.hiring import join_through_mcp
from swarm_mailbox.message import MAX_ENCODED
from swarm_teamfiles.lookup import find_team


def mcp(
    name: Annotated[str, Option("--as", metavar="NAME", help="The member to be. It joins if it has not.")],
    team: TeamName = None,
) -> None:
    """Be a member of the team for an MCP client, on standard input and output."""
    store = find_team(team)
    member = join_through_mcp(store, name)
    asyncio.run(load("swarm.servers.mcp_server").McpSeat(store, member).serve())


def peers(as_json: Json = False) -> None:
    """List the live teams on this machine, with the address that reaches each one's lead."""
    found = neighbours.list_peers()
    listing = table([["TEAM", "ADDRESS", "FOLDER"], *([peer.team, peer.address, peer.cwd] for peer in found)])
    fields = [vars(peer) | {"socket": peer.address.removeprefix("uds:")} for peer in found]
    report(as_json, fields, listing or "No team is live.")


def serve(service: Annotated[Literal["bridge", "tools"], Argument()]) -> None:
    """What swarm on another machine runs here, for bridged mail or a remote teammate's tools."""
    if service == "tools":
        asyncio.run(load("swarm.servers.tool_server").ToolServer().serve())
    else:
        sys.stdout.buffer.write(bridge.answer_line(sys.stdin.buffer.readline(MAX_ENCODED)))
