"""Shell completion of teams, members and request ids."""

from collections.abc import Callable

from typer import Context

from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.lookup import find_team
from swarm_teamfiles.store import Store, all_teams


def teams() -> list[str]:
    return [store.name for store in all_teams()]


def _of_the_team(names: Callable[[Store], list[str]]) -> Callable[[Context], list[str]]:
    def complete(ctx: Context) -> list[str]:
        try:
            return names(find_team(ctx.params.get("team")))
        except SwarmError:
            return []  # an error has no place in the middle of a line being typed

    return complete


members = _of_the_team(lambda store: [member.name for member in store.read().members])
requests = _of_the_team(lambda store: sorted(path.stem for path in store.paths.requests.glob("r*.json")))
