"""model."""

from typing import Annotated

from typer import Argument

from swarm.cli.options import EffortLevel, Json, TeamName, complete_members, open_team
from swarm.cli.output import report
from swarm.tui.tables import table


def model(
    model: Annotated[
        str | None, Argument(help="A name, PROVIDER:ID, or inherit for the team's. Show the models if not given.")
    ] = None,
    name: Annotated[
        str | None, Argument(help="One agent. The team if not given.", autocompletion=complete_members)
    ] = None,
    effort: EffortLevel = None,
    team_name: TeamName = None,
    as_json: Json = False,
) -> None:
    """Change the team's or one agent's model, from its next call. The conversation is kept."""
    team = open_team(team_name)
    switched = team.set_model(model or "inherit", name, effort=effort) if model or effort else None
    now = team.info
    agents = {agent.name: (agent.model or now.model, agent.effort or now.effort) for agent in now.agents}
    rows = [[who, own, level or ""] for who, (own, level) in {"(team)": (now.model, now.effort), **agents}.items()]
    fields = {"model": now.model, "effort": now.effort, "members": {who: own for who, (own, _) in agents.items()}}
    report(as_json, fields, str(switched) if switched else table([["AGENT", "MODEL", "EFFORT"], *rows]))
