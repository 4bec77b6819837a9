"""The `mcpServers` file that --mcp-config names. Only its path is stored, since it may hold secrets."""

import os
import re
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from swarm.config.settings import read_text
from swarm_teamfiles.errors import SwarmError, problems


class McpServer(BaseModel):
    model_config = ConfigDict(defer_build=True, coerce_numbers_to_str=True)

    type: Literal["stdio", "http", "streamable-http", "sse"] | None = None
    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    url: str | None = None
    headers: dict[str, str] = {}
    disabled: bool = False

    @model_validator(mode="after")
    def _is_somewhere(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        return self


class _File(BaseModel):
    model_config = ConfigDict(defer_build=True)

    mcpServers: dict[str, McpServer]


def expand_variables(text: str) -> str:
    """`${NAME}` and `${NAME:-default}`."""

    def value(found: re.Match[str]) -> str:
        if found[1] not in os.environ and found[2] is None:
            raise SwarmError(f"the variable {found[1]} is not set")
        return os.environ.get(found[1]) or found[2] or ""

    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", value, text)


def load_mcp_servers(path: Path) -> dict[str, McpServer]:
    try:
        servers = _File.model_validate_json(read_text(path)).mcpServers
    except ValidationError as error:
        raise SwarmError(f"{path}: {problems(error)}.") from None
    return {name: server for name, server in servers.items() if not server.disabled}
