"""The tools of MCP servers, as one process's agents use them. Loaded only with --mcp-config."""

import asyncio
import base64
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from mcp import types
from pydantic import RootModel

from swarm.agent.events import Remark
from swarm.agent.markup import tagged
from swarm.agent.tool import Action, Output, Tool
from swarm.kinds.mcp_schemas import ToolSchema
from swarm.kinds.monitor import Monitor
from swarm.model.blocks import Block
from swarm.model.images import fit_image
from swarm.permissions.access import Uses, Verdict
from swarm.runtime.seat import Seat
from swarm.tasks.record import Task
from swarm.team.mail.routing import deliver
from swarm.team.written.mcp_config import load_mcp_servers
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER, derived_id, new_id

_Anything = RootModel[dict[str, Any]]
_LONGEST_INSTRUCTIONS = 8000


def tool_name(server: str, tool: str) -> str:
    """Within what the API allows. A name that had to be changed gets a digest, so that no two collide."""
    name = f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', server)}__{tool}"
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return name if plain == name and len(name) <= 64 else f"{plain[:57]}_{derived_id('', name, length=6)}"


class McpTools:
    def __init__(self, config: Path) -> None:
        self._servers = load_mcp_servers(config)
        self._monitors: list[Monitor] = []
        self._tools: tuple[list[list[types.Tool]], list[Tool[Seat]]] = ([], [])  # the listings, and what they became

    async def start(self, seat: Seat) -> None:
        """A tool list is frozen at birth, so a newborn needs every server. A revived agent can wait for one."""
        for name, server in self._servers.items():
            task = Task(id=new_id("m"), type="monitor_mcp", description=f"MCP server {name}", owner=seat.name)
            task.life = seat.display.presence.life

            def report(text: str, id: str = task.id) -> None:
                seat.jobs.shelf.append_output(id, f"{text}\n")
                seat.display.emit(Remark(text))
                deliver(seat.store, Message(sender=seat.name, to=USER, type="notice", text=text))

            self._monitors.append(monitor := Monitor(name, server, seat.place.cwd, seat.marks(), report))
            seat.jobs.start(task, monitor.run())
        for monitor in self._monitors:
            await monitor.tried.wait()
            if monitor.trouble and not seat.history.born:
                raise SwarmError(f"The MCP server {monitor.name} did not start: {monitor.trouble}.")

    def news(self) -> str:
        lost = [f"{monitor.name} is lost ({monitor.trouble})" for monitor in self._monitors if monitor.trouble]
        return f"MCP servers: {'; '.join(lost) or 'all are up'}."

    def tools(self) -> list[Tool[Seat]]:
        if (listings := [monitor.tools for monitor in self._monitors]) != self._tools[0]:
            tools = (_as_tool(monitor, listed) for monitor in self._monitors for listed in monitor.tools)
            self._tools = (listings, [*{tool.name: tool for tool in tools}.values()])
        return self._tools[1]

    def instructions(self) -> list[str]:
        return [
            tagged("mcp-server-instructions", monitor.instructions[:_LONGEST_INSTRUCTIONS], {"server": monitor.name})
            for monitor in self._monitors
            if monitor.instructions.strip()
        ]


def _as_tool(monitor: Monitor, listed: types.Tool) -> Tool[Seat]:
    name, schema = tool_name(monitor.name, listed.name), ToolSchema(listed.input_schema)

    async def prepare(arguments: _Anything, _seat: Seat, _id: str) -> Action:
        given = schema.arguments_for_server(arguments.root)

        async def perform(_: Verdict) -> Output:
            return await asyncio.to_thread(_output, await monitor.call(listed.name, given))

        return Action(
            name, Uses(name, harmless=False), perform, lambda: json.dumps(given, indent=2, ensure_ascii=False)
        )

    definition = {"name": name, "description": listed.description or name, "input_schema": schema.standard}
    return Tool(_Anything, prepare, given=definition)


def _output(result: types.CallToolResult) -> Output:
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
    forms = (
        [structured, structured["result"]]
        if isinstance(structured, dict) and [*structured] == ["result"]
        else [structured]
    )
    values: list[object] = []
    for text in texts:
        with suppress(ValueError):
            values.append(json.loads(text))
    return any(form in (*texts, *values) or (texts and form in (texts, values)) for form in forms)
