"""The person's settings, from $SWARM_HOME/config.toml."""

import tomllib
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.parsing import problems
from swarm_teamfiles.schema import DEFAULT_BUDGET, DEFAULT_MAX_AGENTS, Effort, Hooks, Mode

Shape = TypeVar("Shape", bound=BaseModel)


class Written(BaseModel):
    """Part of a file that people write. A misspelt key is an error, since it might have been a deny rule."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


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
    hosts: dict[str, HostConfig] = {}
    allow: list[str] = []
    deny: list[str] = []


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise SwarmError(f"{path} is not UTF-8. Save it as UTF-8.") from None


def parse_toml(text: str, path: Path, shape: type[Shape]) -> Shape:
    try:
        return shape.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise SwarmError(f"{path} is not valid TOML: {error}.") from None
    except ValidationError as error:
        raise SwarmError(f"{path}: {problems(error)}.") from None


@lru_cache(maxsize=4)
def _config(text: str, path: Path) -> Config:
    return parse_toml(text, path, Config)


def load_config(home: Path) -> Config:
    path = home / "config.toml"
    return _config(read_text(path) if path.exists() else "", path)
