"""peek."""

import shutil
from typing import Annotated

from typer import Argument, Option

from swarm.cli.completion import members
from swarm.cli.options import Json, TeamName, enter
from swarm.cli.output import is_colourful, say, say_json
from swarm.team.members.retirees import anyone
from swarm.team.status import member_status
from swarm.ui.render import Transcriber, to_ansi
from swarm.ui.replay import recent_events
from swarm_teamfiles.errors import SwarmError


def peek(
    name: Annotated[str, Argument(help="An agent, or a task's id.", autocompletion=members)],
    count: Annotated[int, Option("--last", "-n", min=1, metavar="N", help="How many messages and calls.")] = 20,
    team: TeamName = None,
    as_json: Json = False,
) -> None:
    """Show an agent's latest work, without attaching."""
    store, _ = enter(team)
    member = anyone(store, store.read(), name)
    if not member.is_agent:
        raise SwarmError(f"{member.name} is not an agent. See its mail with `swarm log --member {member.name}`.")
    status, transcriber = member_status(store, store.read(), member), Transcriber()
    events = recent_events(store.paths.of(member.name).transcript, store.read(), count)
    parts = [part for event in events for part in transcriber.lines(event)]
    work = to_ansi(parts, shutil.get_terminal_size((120, 24)).columns, styled=is_colourful() and not as_json)
    if as_json:
        return say_json(status.public | {"work": work})
    print(work, end="")
    return say(f"{member.name} is {status.state}" + (f": {status.activity}" if status.activity else "."))
