"""`monitor_mcp`: a connection to an MCP server that is checked, restarted and reported on."""

import asyncio
import os
import re
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
import mcp
from mcp import types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from swarm.agent.caller import pause_before
from swarm.runtime.jobs import Outcome
from swarm.team.written.mcp_config import McpServer, expand_variables
from swarm.workspace import processes
from swarm_teamfiles.errors import SwarmError, explain

PING_EVERY = 5.0
PATIENCE = 30.0
# What a server needs to find the network, its certificates and its toolchain. Tokens are not among them.
_INHERITED = re.compile(
    r"""(https?|all|no)_proxy | SSL_CERT_(FILE|DIR) | (REQUESTS|CURL)_CA_BUNDLE | NODE_(EXTRA_CA_CERTS|USE_\w+|PATH)
    | LANG(UAGE)? | LC_\w+ | TZ | TMPDIR | XDG_\w+ | PATH | VIRTUAL_ENV | CONDA_(PREFIX|DEFAULT_ENV)
    | PYTHON(PATH|HOME|UTF8) | (PYENV|ASDF|MISE|RBENV)_(ROOT|VERSION|DIR|DATA_DIR) | NVM_(DIR|BIN) | GO(PATH|ROOT)
    | (JAVA|CARGO|RUSTUP|VOLTA)_HOME | UV_(CACHE_DIR|NATIVE_TLS|PYTHON) | PIP_CERT
    | npm_config_(cafile|cache|prefix)""",
    re.VERBOSE | re.IGNORECASE,
)


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return "it did not answer" if isinstance(error, TimeoutError) else explain(error)


async def _mend_listing(message: Any, call_next: Any) -> Any:
    """The SDK refuses a whole listing over one tool whose schema is missing, or does not say that it is an object."""
    result = await call_next(message)
    if message.method == "tools/list" and isinstance(tools := result.get("tools"), list):
        result["tools"] = [tool for tool in tools if isinstance(tool, dict) and isinstance(tool.get("name"), str)]
        for tool in result["tools"]:
            schema = tool.get("inputSchema")
            tool["inputSchema"] = (schema if isinstance(schema, dict) else {}) | {"type": "object"}
    return result


class Monitor:
    def __init__(
        self, name: str, server: McpServer, cwd: Path, env: dict[str, str], report: Callable[[str], None]
    ) -> None:
        self.name = name
        self.tools: list[types.Tool] = []
        self.instructions = ""
        self.trouble = "it has not started"  # empty while the server is up
        self.tried = asyncio.Event()
        self._server, self._cwd, self._env, self._report = server, cwd, env, report
        self._client: mcp.Client | None = None
        self._check_now = asyncio.Event()
        self._calls = 0  # in flight

    async def run(self) -> Outcome:
        attempt = 0
        try:
            while True:
                try:
                    async with self._connected() as client:
                        await self._check(client)
                        attempt = 0
                        await self._watch(client)
                except Exception as error:  # whatever a server does, the agent goes on
                    if not self.trouble:
                        self._report(f"The MCP server {self.name} is lost ({_cause(error)}). It is being restarted.")
                    self._client, self.trouble = None, _cause(error)
                    self.tried.set()
                await asyncio.sleep(pause_before(attempt, 0))
                attempt += 1
        finally:
            self._client, self.trouble = None, "its monitor was stopped"

    async def call(self, tool: str, arguments: dict[str, object]) -> types.CallToolResult:
        if self._client is None:
            raise SwarmError(f"The MCP server {self.name} is down: {self.trouble}.")
        self._calls += 1
        try:
            return await self._client.call_tool(tool, arguments, read_timeout_seconds=3600)
        except Exception as error:
            self._check_now.set()
            raise SwarmError(f"The call to the MCP server {self.name} failed: {_cause(error)}") from error
        finally:
            self._calls -= 1

    async def _watch(self, client: mcp.Client) -> None:
        if self.tried.is_set():
            self._report(f"The MCP server {self.name} is back.")
        self._client, self.trouble = client, ""
        self.tried.set()
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._check_now.wait(), PING_EVERY)
            self._check_now.clear()
            try:
                await self._check(client)
            except TimeoutError:
                if not self._calls:  # many servers do one thing at a time
                    raise

    async def _check(self, client: mcp.Client) -> None:
        """The protocol has dropped its ping, and every server answers a listing."""
        tools, cursor = [], None
        self.instructions = client.instructions or ""
        async with asyncio.timeout(PATIENCE):
            while True:
                try:
                    page = await client.list_tools(cursor=cursor, cache_mode="bypass")
                except mcp.MCPError as error:
                    if error.code == types.REQUEST_TIMEOUT:
                        raise TimeoutError from error
                    has_no_tools = error.code == types.METHOD_NOT_FOUND or client.server_capabilities.tools is None
                    if error.code == types.CONNECTION_CLOSED or not has_no_tools:
                        raise
                    break
                tools += page.tools
                if not (cursor := page.next_cursor):
                    break
        if tools != self.tools:
            self.tools = tools

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[mcp.Client]:
        server = self._server
        headers = {name: expand_variables(value) for name, value in server.headers.items()}
        async with httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(PATIENCE, read=3600)) as http:
            if server.command:
                argv = [expand_variables(word) for word in (server.command, *server.args)]
                env = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)} | self._env
                env |= {name: expand_variables(value) for name, value in server.env.items()}
                processes.require_program(argv[0], self._cwd, env)
                command, *arguments = processes.tagged(argv, env[processes.MARKER])
                parameters = mcp.StdioServerParameters(command=command, args=arguments, env=env, cwd=self._cwd)
                transport = stdio_client(parameters, sys.stderr)
            elif server.type == "sse":
                transport = sse_client(expand_variables(str(server.url)), headers)
            else:
                transport = streamable_http_client(expand_variables(str(server.url)), http_client=http)
            async with mcp.Client(transport, read_timeout_seconds=PATIENCE, middleware=[_mend_listing]) as client:
                yield client
