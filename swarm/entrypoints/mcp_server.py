"""`swarm mcp`: one member's place in a team, offered to any MCP client on standard input and output."""

from typing import Any

from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server

from swarm import SwarmError, Team
from swarm_teamfiles.errors import explain


async def serve(team: Team, name: str) -> None:
    tools = team.join_as_mcp_client(name)

    async def list_tools(_context: Any, _page: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[types.Tool(**definition) for definition in await tools.definitions()])

    async def call_tool(_context: Any, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            text, failed = await tools.call(call.name, call.arguments or {}), False
        except (SwarmError, OSError) as error:
            text, failed = explain(error), True
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=failed)

    server = Server("swarm", instructions=tools.instructions, on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
