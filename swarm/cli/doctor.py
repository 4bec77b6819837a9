"""doctor."""

import typer

from swarm.cli.options import Json
from swarm.cli.output import paint, say_json
from swarm.team.health import findings
from swarm_teamfiles.text import visible

_COLORS = {"ok": "green", "warning": "yellow", "problem": "red"}


def doctor(as_json: Json = False) -> None:
    """Check this machine and every team's files, and say how to mend what is wrong."""
    found = list(findings())
    if as_json:
        say_json([vars(finding) for finding in found])
    for finding in () if as_json else found:
        print(
            paint(f"{finding.level:8}", _COLORS[finding.level])
            + visible(f"{finding.check}: {finding.detail}".rstrip(": "))
        )
    if any(finding.level == "problem" for finding in found):
        raise typer.Exit(1)
