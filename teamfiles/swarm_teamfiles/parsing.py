"""Checking outside data once, at the edge."""

from pydantic import ValidationError


def problems(error: ValidationError) -> str:
    """The first few faults, each with its field, on one line."""
    faults = []
    for fault in error.errors()[:3]:
        field = ".".join(map(str, fault["loc"]))
        unknown = fault["type"] == "extra_forbidden"
        message = "there is no such key" if unknown else fault["msg"].removeprefix("Value error, ")
        faults.append(f"{field}: {message}" if field else message)
    return "; ".join(faults)
