"""Reading and checking a file that a person wrote."""

import tomllib
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.parsing import problems

Shape = TypeVar("Shape", bound=BaseModel)


class Written(BaseModel):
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


def check_order(needs: dict[str, list[str]], what: str) -> list[str]:
    """An order in which each comes after what it needs."""
    for id, needed in needs.items():
        if unknown := [other for other in needed if other not in needs]:
            raise ValueError(f"{what} {id} needs {unknown[0]}, and there is no such {what}")
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise ValueError(f"there is a cycle: {' -> '.join(error.args[1])}") from None
