"""mcp, peers, and what other machines run here."""

import asyncio
import json
import sys
from typing import Annotated, Literal

from typer import Argument, Option

from swarm.cli.options import Json, TeamName
from swarm.cli.output import report, table
from swarm.servers.loading import load
from swarm.team import hosts, routing
from swarm.team import peers as neighbours
from swarm.team.hiring import join_through_mcp
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.lookup import find_team, named_team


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
        return
    try:
        request = json.loads(sys.stdin.buffer.readline(neighbours.MAX_LINE))
        if request["swarm"] != hosts.PROTOCOL:
            raise SwarmError("the protocols differ.")
        mail = neighbours.OutsideMail.model_validate(request["mail"])
        receipt = neighbours.accept(named_team(request["team"]), routing.deliver, mail, request["to"])
        assert isinstance(receipt, routing.Receipt)
        reply = hosts.frame(result=receipt.outcome)
    except SwarmError as error:
        reply = hosts.frame(error=str(error))
    except (ValueError, KeyError, TypeError):
        reply = hosts.frame(error="the message did not arrive whole.")
    sys.stdout.buffer.write(reply)
