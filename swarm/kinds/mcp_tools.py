"""The tools of MCP servers, as one process's agents use them. Loaded only with --mcp-config."""

import json
import re
from pathlib import Path
from typing import Any

from mcp import types
from pydantic import RootModel

from swarm.agent.events import Remark
from swarm.agent.tool import Action, Output, Tool
from swarm.kinds.monitor import Monitor
from swarm.model.blocks import Block, image_block
from swarm.permissions.access import Uses, Verdict
from swarm.runtime.seat import Seat
from swarm.tasks.record import Task
from swarm.team.mail.routing import deliver
from swarm.team.written.mcp_config import load_mcp_servers
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER, derived_id, new_id

_Anything = RootModel[dict[str, Any]]
_PLAIN = (
    "type description enum const required pattern format default $ref "
    "minimum maximum minLength maxLength minItems maxItems"
).split()
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def tool_name(server: str, tool: str) -> str:
    """Within what the API allows. A name that had to be changed gets a digest, so that no two collide."""
    name = f"mcp__{re.sub(r'[^A-Za-z0-9_-]', '_', server)}__{tool}"
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return name if plain == name and len(name) <= 64 else f"{plain[:57]}_{derived_id('', name, length=6)}"


def standard_schema(schema: Any, *, top: bool = False) -> Any:
    """Without the keywords that the API rejects. The server still checks its own arguments."""
    if not isinstance(schema, dict):
        return schema if isinstance(schema, bool) else {}
    kept = {key: schema[key] for key in _PLAIN if key in schema}
    for key in ("items", "additionalProperties"):
        if key in schema:
            kept[key] = standard_schema(schema[key])
    for key, target in (("properties", "properties"), ("$defs", "$defs"), ("definitions", "$defs")):
        if isinstance(schema.get(key), dict):
            kept[target] = {name: standard_schema(inner) for name, inner in schema[key].items()}
    if "$ref" in kept:
        kept["$ref"] = str(kept["$ref"]).replace("#/definitions/", "#/$defs/")
    for key in ("anyOf", "oneOf", "allOf"):
        branches = [standard_schema(branch) for branch in schema.get(key, [])]
        if branches and not top:
            kept[key] = branches
        for branch in branches if top else ():
            kept["properties"] = branch.get("properties", {}) | kept.get("properties", {})
    return kept | {"type": "object"} if top else kept


class McpTools:
    def __init__(self, config: Path) -> None:
        self._servers = load_mcp_servers(config)
        self._monitors: list[Monitor] = []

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
        return [_as_tool(monitor, listed) for monitor in self._monitors for listed in monitor.tools]


def _as_tool(monitor: Monitor, listed: types.Tool) -> Tool[Seat]:
    name = tool_name(monitor.name, listed.name)

    async def prepare(arguments: _Anything, _seat: Seat, _id: str) -> Action:
        async def perform(_: Verdict) -> Output:
            return _output(await monitor.call(listed.name, arguments.root))

        return Action(
            name, Uses(name, harmless=False), perform, lambda: json.dumps(arguments.root, indent=2, ensure_ascii=False)
        )

    schema = standard_schema(listed.input_schema, top=True)
    return Tool(
        _Anything, prepare, given={"name": name, "description": listed.description or name, "input_schema": schema}
    )


def _output(result: types.CallToolResult) -> Output:
    texts: list[str] = []
    images: list[Block] = []
    for part in result.content:
        if part.type == "image" and part.mime_type in _IMAGE_TYPES:
            images.append(image_block(part.mime_type, part.data))
        else:
            texts.append(part.text if part.type == "text" else part.model_dump_json(exclude_none=True))
    if not texts and result.structured_content is not None:
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return Output("\n".join(texts), is_error=result.is_error, images=images)
