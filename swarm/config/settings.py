"""config.toml, and how every file that people write is read and checked."""

import json
import re
import tomllib
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from swarm_teamfiles.errors import SwarmError, problems
from swarm_teamfiles.schema import DEFAULT_BUDGET, DEFAULT_MAX_AGENTS, Effort, Hooks, Mode

Shape = TypeVar("Shape", bound=BaseModel)


class ConfigModel(BaseModel):
    """Part of a file that people write. A misspelt key is an error, since it might have been a deny rule."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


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


def parse_json(text: str, path: Path, consequence: str = "") -> object:
    """With the comments and the trailing commas that editors allow."""
    try:
        return json.loads(text.strip() or "{}")
    except ValueError:
        import json5  # only now, since it is hundreds of times slower

    try:
        return json5.loads(text)
    except (ValueError, RecursionError) as error:
        cause = str(error).replace("<string>:", "line ")
        raise SwarmError(f"{path} is not valid JSON{f', {consequence}' if consequence else ''}: {cause}.") from None


def read_json(path: Path) -> object:
    return parse_json(read_text(path), path)


def check_order(needs: dict[str, list[str]], what: str) -> list[str]:
    """An order in which each comes after what it needs."""
    for id, needed in needs.items():
        if unknown := [other for other in needed if other not in needs]:
            raise ValueError(f"{what} {id} needs {unknown[0]}, and there is no such {what}")
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise ValueError(f"there is a cycle: {' -> '.join(error.args[1])}") from None


class HostConfig(ConfigModel):
    launch: str | list[str] | None = None  # a command that runs its arguments there, in place of ssh
    swarm: str = "swarm"
    dir: str | None = None
    timeout: float = Field(default=15, gt=0)


class ProviderConfig(ConfigModel):
    api: Literal["anthropic", "openai", "openai-chat"]
    base_url: str = Field(pattern=r"^https?://\S+$")
    key_env: str | None = None
    context_window: int | None = Field(default=None, gt=0)
    input_price: float | None = Field(default=None, ge=0, allow_inf_nan=False)  # dollars for a million tokens
    output_price: float | None = Field(default=None, ge=0, allow_inf_nan=False)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.input_price is None) != (self.output_price is None):
            raise ValueError("give both input_price and output_price")
        if self.key_env is not None and not re.fullmatch(r"[A-Za-z_]\w*", self.key_env, re.ASCII):
            raise ValueError("key_env is the name of the variable that holds the key, such as GEMINI_API_KEY")
        return self


class Config(ConfigModel):
    model: str | None = None
    effort: Effort | None = None
    mode: Mode = "default"
    budget: float = Field(default=DEFAULT_BUDGET, gt=0, allow_inf_nan=False)
    max_agents: int = Field(default=DEFAULT_MAX_AGENTS, gt=0)
    dream_after: float = Field(default=300, ge=0)
    worktree_setup: str | None = None
    check: str | None = None
    sandbox: bool = False
    sandbox_env: list[str] = Field(default_factory=list)
    hooks: Hooks = Field(default_factory=Hooks)
    hostname: str | None = None  # how other machines reach this one
    hosts: dict[str, HostConfig] = Field(default_factory=dict)
    providers: dict[Annotated[str, Field(pattern=r"^[\w.-]+$")], ProviderConfig] = Field(default_factory=dict)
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
