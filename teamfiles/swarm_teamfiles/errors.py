"""Errors whose message is meant for a person, or for a model."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `swarm start` needs this file before it can afford to load pydantic
    from pydantic import ValidationError


class SwarmError(Exception):
    """Something was refused or failed. The message names the cause and the next step."""

    exit_status = 1


class UsageError(SwarmError):
    exit_status = 2


class TimedOut(SwarmError):
    exit_status = 124


def explain(error: BaseException) -> str:
    """One line on any error, with no traceback."""
    if isinstance(error, SwarmError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}"


def problems(error: "ValidationError") -> str:
    """The first few things that failed validation, each with its field, on one line."""
    found = []
    for detail in error.errors()[:3]:
        field = ".".join(map(str, detail["loc"]))
        unknown = detail["type"] == "extra_forbidden"
        message = "there is no such key" if unknown else detail["msg"].removeprefix("Value error, ")
        found.append(f"{field}: {message}" if field else message)
    return "; ".join(found)
