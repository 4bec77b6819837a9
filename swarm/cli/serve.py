"""web, mcp, peers, and what other machines run here."""

import asyncio
import os
import sys
from typing import Annotated, Literal
from urllib.parse import quote

from typer import Argument, Option

from swarm import Team
from swarm.cli.options import Json, TeamName, open_team
from swarm.cli.output import report, say, say_json, warn
from swarm.tui.tables import table
from swarm_mailbox.message import MAX_ENCODED


def web(
    port: Annotated[int, Option(min=0, max=65535, help="On 127.0.0.1. 0 takes any free one.")] = 7979,
    new_token: Annotated[bool, Option("--new-token", help="Sign every browser and program out.")] = False,
    team_name: TeamName = None,
    as_json: Json = False,
) -> None:
    """Serve a live page of your teams, where you can watch, answer, review and write."""
    team = None
    if team_name or os.environ.get("SWARM_TEAM") or Team.in_this_folder():
        team = open_team(team_name)
        team.require_person("serve the page, which acts as them")
    token = Team.make_web_token(renew=new_token)
    if new_token:
        warn("The old token no longer works, also on a server that is running.")
    from swarm.web import server  # here and below, so that `swarm --help` does not load a server

    def announce(address: str) -> None:
        url = f"{address}/?token={quote(token)}"
        if as_json:
            say_json({"url": url}, indent=None)
        else:
            say(url)

    server.serve(team.name if team else None, port, announce)


def mcp(
    name: Annotated[str, Option("--as", metavar="NAME", help="The member to be. It joins if it has not.")],
    team_name: TeamName = None,
) -> None:
    """Be a member of the team for an MCP client, on standard input and output."""
    team = Team.open(team_name)
    from swarm.entrypoints import mcp_server

    asyncio.run(mcp_server.serve(team, name))


def peers(as_json: Json = False) -> None:
    """List the live teams on this machine, with the address that reaches each one's lead."""
    found = Team.peers()
    listing = table([["TEAM", "ADDRESS", "FOLDER"], *([peer.team, peer.address, peer.cwd] for peer in found)])
    fields = [vars(peer) | {"socket": peer.address.removeprefix("uds:")} for peer in found]
    report(as_json, fields, listing or "No team is live.")


def serve(service: Annotated[Literal["bridge", "tools"], Argument()]) -> None:
    """What swarm on another machine runs here, for bridged mail or a remote teammate's tools."""
    if service == "tools":
        from swarm.entrypoints.tool_server import ToolServer

        asyncio.run(ToolServer().serve())
    else:
        sys.stdout.buffer.write(Team.answer_bridge(sys.stdin.buffer.readline(MAX_ENCODED)))
