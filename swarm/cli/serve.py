"""web, mcp, peers, and what other machines run here."""

import asyncio
import sys
from typing import Annotated, Literal

from typer import Argument, Option

from swarm.cli.options import Json, TeamName, enter
from swarm.cli.output import report, say, say_json, table
from swarm.entrypoints.loading import load
from swarm.ops import outside
from swarm.ops.authority import require_person
from swarm.ops.spawn import join_through_mcp
from swarm_mailbox.message import MAX_ENCODED
from swarm_teamfiles.store import find_team


def web(
    port: Annotated[int, Option(min=0, max=65535, help="On 127.0.0.1. 0 takes any free one.")] = 7979,
    team: TeamName = None,
    as_json: Json = False,
) -> None:
    """Serve a live page of the team, where you can answer requests and send mail."""
    store, by = enter(team)
    require_person(by, "serve the page, which acts as them")
    load("swarm.web.server").serve(
        store, port, lambda url: say_json({"url": url}, indent=None) if as_json else say(url)
    )


def mcp(
    name: Annotated[str, Option("--as", metavar="NAME", help="The member to be. It joins if it has not.")],
    team: TeamName = None,
) -> None:
    """Be a member of the team for an MCP client, on standard input and output."""
    store = find_team(team)
    member = join_through_mcp(store, name)
    asyncio.run(load("swarm.entrypoints.mcp_server").McpSeat(store, member).serve())


def peers(as_json: Json = False) -> None:
    """List the live teams on this machine, with the address that reaches each one's lead."""
    found = outside.list_peers()
    listing = table([["TEAM", "ADDRESS", "FOLDER"], *([peer.team, peer.address, peer.cwd] for peer in found)])
    fields = [vars(peer) | {"socket": peer.address.removeprefix("uds:")} for peer in found]
    report(as_json, fields, listing or "No team is live.")


def serve(service: Annotated[Literal["bridge", "tools"], Argument()]) -> None:
    """What swarm on another machine runs here, for bridged mail or a remote teammate's tools."""
    if service == "tools":
        asyncio.run(load("swarm.entrypoints.tool_server").ToolServer().serve())
    else:
        sys.stdout.buffer.write(outside.answer_bridge(sys.stdin.buffer.readline(MAX_ENCODED)))
