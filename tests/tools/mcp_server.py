"""A real MCP server, on stdio or on a port."""

import os
import sys
from typing import Annotated

from mcp.server import MCPServer
from pydantic import Field

server = MCPServer("sample", log_level="CRITICAL")


@server.tool(name="add.up")
def add(a: Annotated[int, Field(json_schema_extra={"x-widget": "slider"})], b: int) -> int:
    return a + b


@server.tool()
def whoami() -> str:
    return f"{os.getpid()} {os.environ.get('GREETING')} {os.environ.get('ANTHROPIC_API_KEY')}"


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
