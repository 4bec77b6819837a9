"""Which team a command means."""

import os
from pathlib import Path

from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.lease import is_held
from swarm_teamfiles.names import fold, is_name
from swarm_teamfiles.paths import folders_up_to_git_root, swarm_home
from swarm_teamfiles.schema import TeamKind
from swarm_teamfiles.store import Store, TeamGone, all_teams
from swarm_teamfiles.text import headline


def is_live(store: Store) -> bool:
    leases = [store.paths.launcher_lease, *(store.paths.of(agent.name).lease for agent in store.read().agents)]
    return any(map(is_held, leases))


def named_team(name: str) -> Store:
    exact = Store(swarm_home() / "teams" / name)
    if is_name(name) and exact.paths.team_file.exists():
        return exact
    teams = all_teams()
    for store in teams:
        if fold(store.name) == fold(name):
            return store
    known = f"The teams are: {', '.join(store.name for store in teams)}." if teams else "Make one with `swarm create`."
    raise SwarmError(f"There is no team {headline(name, 60)!r}. {known}")


def teams_here(cwd: Path, kind: TeamKind = "team") -> tuple[list[Store], list[SwarmError]]:
    """The teams made in a folder or its parents, best first, and the faults of those that cannot be read."""
    folders = [str(folder) for folder in folders_up_to_git_root(cwd)]
    ranked, faults = [], []
    for store in all_teams():
        try:
            team = store.read()
        except TeamGone:
            continue
        except SwarmError as fault:
            faults.append(fault)
            continue
        if team.kind == kind and team.cwd in folders:
            ranked.append(((is_live(store), -folders.index(team.cwd), team.created), store))
    return [store for _, store in sorted(ranked, key=lambda pair: pair[0], reverse=True)], faults


def find_team(name: str | None = None) -> Store:
    if name := name or os.environ.get("SWARM_TEAM"):
        return named_team(name)
    teams, faults = teams_here(Path.cwd())
    if teams:
        return teams[0]
    if faults:
        raise faults[0]
    if runs := teams_here(Path.cwd(), "run")[0]:
        raise SwarmError(f"This folder has only teams of `swarm run`. Name one, such as the latest: -t {runs[0].name}")
    raise SwarmError(
        "No team was made in this folder. Name one with --team (see `swarm teams`), or `swarm create` one."
    )
