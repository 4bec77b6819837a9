"""The person's settings, from $SWARM_HOME/config.toml."""

from functools import lru_cache
from pathlib import Path

from pydantic import Field

from swarm.team.written.checking import Written, parse_toml, read_text
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.schema import DEFAULT_BUDGET, DEFAULT_MAX_AGENTS, Effort, Hooks, Mode


class HostConfig(Written):
    launch: str | list[str] | None = None  # a command that runs its arguments there, in place of ssh
    swarm: str = "swarm"
    dir: str | None = None
    timeout: float = Field(default=15, gt=0)


class Config(Written):
    model: str | None = None
    effort: Effort | None = None
    mode: Mode = "default"
    budget: float = Field(default=DEFAULT_BUDGET, gt=0, allow_inf_nan=False)
    max_agents: int = Field(default=DEFAULT_MAX_AGENTS, gt=0)
    dream_after: float = Field(default=300, ge=0)
    worktree_setup: str | None = None
    hooks: Hooks = Field(default_factory=Hooks)
    hostname: str | None = None  # how other machines reach this one
    hosts: dict[str, HostConfig] = Field(default_factory=dict)
    allow: list[str] = Field(default_factory=list)
    ask: list[str] = Field(default_factory=list)
    deny: list[str] = Field(default_factory=list)


_last_good: dict[Path, Config] = {}


@lru_cache(maxsize=4)
def _config(text: str, path: Path) -> Config:
    return parse_toml(text, path, Config)


def load_config(home: Path) -> Config:
    path = home / "config.toml"
    _last_good[home] = _config(read_text(path) if path.exists() else "", path)
    return _last_good[home]


def last_good_config(home: Path) -> Config:
    """For what must go on while the file is broken. Rules never come from here."""
    try:
        return load_config(home)
    except (SwarmError, OSError):
        return _last_good.get(home) or Config()
