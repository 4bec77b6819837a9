"""The tools of MCP servers, and a connection to each that is checked and restarted. Loaded only if there is one."""

import asyncio
import base64
import json
import os
import re
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
import mcp
from mcp import types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from pydantic import RootModel

from swarm.agent.dispatch import Tool
from swarm.agent.events import Remark, Sink
from swarm.agent.markup import tagged
from swarm.agent.retry import pause_before
from swarm.config.mcp_servers import McpServer, expand_variables
from swarm.ops.mail import deliver
from swarm.ops.models import for_commands
from swarm.ops.trust import Grants
from swarm.permissions.access import Uses, Verdict
from swarm.providers.base import Block
from swarm.providers.images import fit_image
from swarm.runtime.context import ToolContext
from swarm.runtime.tasks import Outcome
from swarm.state.tasks import Task
from swarm.workspace import processes
from swarm.workspace.base import Action, Output
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.names import USER, derived_id, new_id

PING_EVERY = 5.0
SERVER_TIMEOUT = 30.0
# What a server needs to find the network, its certificates and its toolchain. Tokens are not among them.
_INHERITED = re.compile(
    r"""(https?|all|no)_proxy | SSL_CERT_(FILE|DIR) | (REQUESTS|CURL)_CA_BUNDLE | NODE_(EXTRA_CA_CERTS|USE_\w+|PATH)
    | LANG(UAGE)? | LC_\w+ | TZ | TMPDIR | XDG_\w+ | PATH | VIRTUAL_ENV | CONDA_(PREFIX|DEFAULT_ENV)
    | PYTHON(PATH|HOME|UTF8) | (PYENV|ASDF|MISE|RBENV)_(ROOT|VERSION|DIR|DATA_DIR) | NVM_(DIR|BIN) | GO(PATH|ROOT)
    | (JAVA|CARGO|RUSTUP|VOLTA)_HOME | UV_(CACHE_DIR|NATIVE_TLS|PYTHON) | PIP_CERT
    | npm_config_(cafile|cache|prefix)""",
    re.VERBOSE | re.IGNORECASE,
)
_LONGEST_INSTRUCTIONS = 8000
_TYPES = ("object", "array", "string", "integer", "number", "boolean", "null")
_KEY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return "it did not answer" if isinstance(error, TimeoutError) else explain(error)


async def _repair_listing(message: Any, call_next: Any) -> Any:
    """The SDK refuses a whole listing over one tool whose schema is missing, or does not say that it is an object."""
    result = await call_next(message)
    if message.method == "tools/list" and isinstance(tools := result.get("tools"), list):
        result["tools"] = [tool for tool in tools if isinstance(tool, dict) and isinstance(tool.get("name"), str)]
        for tool in result["tools"]:
            schema = tool.get("inputSchema")
            tool["inputSchema"] = (schema if isinstance(schema, dict) else {}) | {"type": "object"}
    return result


@dataclass(frozen=True)
class ServerSetting:
    """How one server is started."""

    folder: Callable[[], Path]
    variables: Mapping[str, str]  # what `${NAME}` may stand for
    owner: dict[str, str]
    is_required: bool  # the person named its file. A project's own may need what this machine lacks


class McpConnection:
    def __init__(self, name: str, server: McpServer, setting: ServerSetting, report: Callable[[str], None]) -> None:
        self.name = name
        self.tools: list[types.Tool] = []
        self.instructions = ""
        self.trouble = "it has not started"  # empty while the server is up
        self.tried = asyncio.Event()
        self._server, self.setting, self._report = server, setting, report
        self._has_been_up = False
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
                    if not (self._has_been_up or self.setting.is_required):
                        self._report(f"The MCP server {self.name} did not start, and is left out: {self.trouble}.")
                        return "failed", self.trouble, ""
                await asyncio.sleep(pause_before(attempt, 0))
                attempt += 1
        finally:
            self._client, self.trouble = None, self.trouble or "its monitor was stopped"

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
        self._client, self.trouble, self._has_been_up = client, "", True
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
        async with asyncio.timeout(SERVER_TIMEOUT):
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
                tools += [tool for tool in page.tools if self._server.offers(tool.name)]
                if not (cursor := page.next_cursor):
                    break
        if tools != self.tools:
            self.tools = tools

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[mcp.Client]:
        server, folder = self._server, self.setting.folder()
        expanded = partial(expand_variables, env=self.setting.variables, folder=folder)
        headers = {name: expanded(value) for name, value in server.headers.items()}
        async with httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(SERVER_TIMEOUT, read=3600)) as http:
            if server.command:
                argv = [expanded(word) for word in (server.command, *server.args)]
                env = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
                env |= self.setting.owner
                cwd = folder / os.path.expanduser(expanded(server.cwd or "."))
                env |= {name: expanded(value) for name, value in server.env.items()}
                processes.require_program(argv[0], cwd, env)
                command, *arguments = processes.tagged(argv, env[processes.MARKER])
                parameters = mcp.StdioServerParameters(command=command, args=arguments, env=env, cwd=cwd)
                transport = stdio_client(parameters, sys.stderr)
            elif server.type == "sse":
                transport = sse_client(expanded(str(server.url)), headers)
            else:
                transport = streamable_http_client(expanded(str(server.url)), http_client=http)
            async with mcp.Client(
                transport, read_timeout_seconds=SERVER_TIMEOUT, middleware=[_repair_listing]
            ) as client:
                yield client


_Anything = RootModel[dict[str, Any]]


def _plain_name(server: str, tool: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", f"mcp__{server}__{tool}")


def tool_name(server: str, tool: str) -> str:
    """Within what the API allows. A name that had to be changed gets a digest, so that no two collide."""
    name = f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', server)}__{tool}"
    plain = _plain_name(server, tool)
    return name if plain == name and len(name) <= 64 else f"{plain[:57]}_{derived_id('', name, length=6)}"


class McpToolset:
    def __init__(self, named: dict[str, McpServer], of_project: dict[str, Grants]) -> None:
        self._of_project = {name: grants for name, grants in of_project.items() if name not in named}
        self._servers = named | {name: grants.servers[name] for name, grants in self._of_project.items()}
        self._connections: list[McpConnection] = []
        self._listings: list[list[types.Tool]] = []
        self._tools: list[Tool[ToolContext]] = []  # what those became

    async def start(self, context: ToolContext, emit: Sink) -> None:
        """A tool list is fixed at an agent's first start, which so needs every server. A restart can wait for one."""
        for name, config in self._servers.items():
            task = Task(id=new_id("m"), type="monitor_mcp", description=f"MCP server {name}", owner=context.name)
            task.run_id = context.run_id

            def report(text: str, id: str = task.id) -> None:
                context.tasks.files.append_output(id, f"{text}\n")
                emit(Remark(text))
                once = derived_id("m", text) if "is left out" in text else ""  # each agent would say the same
                deliver(context.store, Message(id=once, sender=context.name, to=USER, type="notice", text=text))

            server = McpConnection(name, config, self._setting(name, context), report)
            self._connections.append(server)
            context.tasks.start(task, server.run())
        for server in self._connections:
            await server.tried.wait()
            if server.trouble and server.setting.is_required and not context.history.has_system_prompt:
                raise SwarmError(f"The MCP server {server.name} did not start: {server.trouble}.")

    def _setting(self, name: str, context: ToolContext) -> ServerSetting:
        workspace, grants = context.workspace, self._of_project.get(name)
        if grants is None:
            return ServerSetting(lambda: workspace.roots.cwd, os.environ, workspace.owner_variables(), is_required=True)

        def folder() -> Path:
            if found := grants.folder_to_run_in(workspace.roots.cwd):
                return found
            raise SwarmError("its script has changed since `swarm trust`")

        return ServerSetting(folder, for_commands(context.store), workspace.owner_variables(), is_required=False)

    def news(self) -> str:
        lost = [f"{server.name} is lost ({server.trouble})" for server in self._connections if server.trouble]
        return f"MCP servers: {'; '.join(lost) or 'all are up'}."

    def tools(self) -> list[Tool[ToolContext]]:
        if (listings := [server.tools for server in self._connections]) != self._listings:
            tools = (_as_tool(server, listed) for server in self._connections for listed in server.tools)
            self._listings, self._tools = listings, [*{tool.name: tool for tool in tools}.values()]
        return self._tools

    def instructions(self) -> list[str]:
        return [
            tagged("mcp-server-instructions", server.instructions[:_LONGEST_INSTRUCTIONS], {"server": server.name})
            for server in self._connections
            if server.instructions.strip()
        ]


def _as_tool(server: McpConnection, listed: types.Tool) -> Tool[ToolContext]:
    name, schema = tool_name(server.name, listed.name), ToolSchema(listed.input_schema)

    async def prepare(arguments: _Anything, _context: ToolContext, _id: str) -> Action:
        given = schema.arguments_for_server(arguments.root)

        async def perform(_: Verdict) -> Output:
            return await asyncio.to_thread(_output_of, await server.call(listed.name, given))

        detail = partial(json.dumps, given, indent=2, ensure_ascii=False)
        return Action(
            name, Uses(name, harmless=False, other_name=_plain_name(server.name, listed.name)), perform, detail
        )

    definition = {"name": name, "description": listed.description or name, "input_schema": schema.standard}
    return Tool(_Anything, prepare, given=definition)


def _output_of(result: types.CallToolResult) -> Output:
    texts: list[str] = []
    images: list[Block] = []
    for part in result.content:
        if part.type != "image":
            texts.append(part.text if part.type == "text" else part.model_dump_json(exclude_none=True))
            continue
        try:
            image, note = fit_image(base64.b64decode(part.data))
            images.append(image)
            texts += [note] if note else []
        except (SwarmError, ValueError) as error:
            texts.append(f"[An image is left out. {error}]")
    if result.structured_content is not None and not _repeats(result.structured_content, texts):
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return Output("\n".join(texts), is_error=result.is_error, images=images)


def _repeats(structured: object, texts: list[str]) -> bool:
    """Most servers give the same as text, and many wrap a plain value as {"result": ...}."""
    forms = [structured]
    if isinstance(structured, dict) and [*structured] == ["result"]:
        forms.append(structured["result"])
    values: list[object] = []
    for text in texts:
        with suppress(ValueError):
            values.append(json.loads(text))
    return any(form in (*texts, *values) or (texts and form in (texts, values)) for form in forms)


def _is_type(value: object) -> bool:
    names = value if isinstance(value, list) else [value]
    return bool(names) and all(name in _TYPES for name in names) and len(set(names)) == len(names)


def _is_pattern(value: Any) -> bool:
    try:
        return bool(re.compile(value))
    except (re.error, TypeError):
        return False


# The keywords that are kept, each if its value is one that JSON Schema 2020-12 allows.
_PLAIN: dict[str, Callable[[Any], bool]] = {
    "type": _is_type,
    "pattern": _is_pattern,
    "enum": lambda value: isinstance(value, list),
    **dict.fromkeys(("const", "default"), lambda _: True),
    **dict.fromkeys(("description", "format"), lambda value: isinstance(value, str)),
    **dict.fromkeys(("minimum", "maximum"), lambda value: type(value) in (int, float)),
    **dict.fromkeys(
        ("minLength", "maxLength", "minItems", "maxItems"), lambda value: type(value) is int and value >= 0
    ),
}


class ToolSchema:
    def __init__(self, given: dict[str, Any]) -> None:
        self._originals: dict[str, str] = {}  # of the keys that had to be renamed, such as `$filter`
        self._definitions = {**_object(given.get("definitions")), **_object(given.get("$defs"))}
        self._definitions |= {ref: target for ref in _references(given) if (target := _resolve(given, ref))}
        self.standard: dict[str, Any] = self._top(given)

    def arguments_for_server(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._originals.get(key, key): self.arguments_for_server(inner) for key, inner in value.items()}
        return [self.arguments_for_server(inner) for inner in value] if isinstance(value, list) else value

    def _key(self, name: str) -> str:
        if _KEY.fullmatch(name):
            return name
        renamed = f"{re.sub(r'[^a-zA-Z0-9_.-]', '', name)[:57]}_{derived_id('', name, length=4)}"
        self._originals[renamed] = name
        return renamed

    def _top(self, given: dict[str, Any]) -> dict[str, Any]:
        """An object with no alternatives: their properties are offered side by side."""
        kept: dict[str, Any] = self._standard(given)
        for branch in (branch for key in ("anyOf", "oneOf", "allOf") for branch in kept.pop(key, [])):
            kept["properties"] = _object(branch).get("properties", {}) | kept.get("properties", {})
        if self._definitions:
            kept["$defs"] = {self._key(name): self._standard(inner) for name, inner in self._definitions.items()}
        return kept | {"type": "object"}

    def _standard(self, schema: Any) -> Any:
        if not isinstance(schema, dict):
            return schema if isinstance(schema, bool) else {}
        kept = {key: schema[key] for key, is_valid in _PLAIN.items() if key in schema and is_valid(schema[key])}
        kept |= {key: self._standard(schema[key]) for key in ("items", "additionalProperties") if key in schema}
        if "properties" in schema:
            properties = _object(schema["properties"])
            kept["properties"] = {self._key(name): self._standard(inner) for name, inner in properties.items()}
        if isinstance(schema.get("required"), list):
            kept["required"] = [self._key(name) for name in dict.fromkeys(map(str, schema["required"]))]
        for key in ("anyOf", "oneOf", "allOf"):
            if isinstance(schema.get(key), list) and schema[key]:
                kept[key] = [self._standard(branch) for branch in schema[key]]
        if (target := re.sub(r"^#/(\$defs|definitions)/(?=[^/]*$)", "", str(schema.get("$ref")))) in self._definitions:
            kept["$ref"] = f"#/$defs/{self._key(target)}"
        return kept


def _object(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _references(value: object) -> Iterator[str]:
    """Those to other places than the definitions, such as `#/properties/from`. They become definitions too."""
    if isinstance(value, dict) and re.match(r"#/(?!\$defs/[^/]*$|definitions/[^/]*$)", str(value.get("$ref"))):
        yield value["$ref"]
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _references(inner)


def _resolve(schema: Any, reference: str) -> dict[str, Any]:
    for step in reference.split("/")[1:]:
        if isinstance(schema, list):
            schema = {str(index): item for index, item in enumerate(schema)}
        schema = _object(schema).get(step)
    return _object(schema)
