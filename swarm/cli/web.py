"""web."""

from typing import Annotated

from typer import Option

from swarm.cli.options import Json, TeamName, enter
from swarm.cli.output import say, say_json
from swarm.servers.loading import load
from swarm.team.authority import require_person


def web(
    port: Annotated[int, Option(min=0, max=65535, help="On 127.0.0.1. 0 takes any free one.")] = 7979,
    team: TeamName = None,
    as_json: Json = False,
) -> None:
    """Serve a live page of the team, where you can answer requests and send mail."""
    store, by = enter(team)
    require_person(by, "serve the page, which acts as them")
    load("swarm.web.server").serve(
        store, port, lambda url: say_json({"url": url}, indent=None) if as_json else say(url)
    )
