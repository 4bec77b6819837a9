"""Subagents, workers and their like are members only while they work. Then their record is set aside."""

from pathlib import Path

from swarm.tasks.shelf import Shelf
from swarm_teamfiles.files import read_file, replace_file
from swarm_teamfiles.names import fold, is_name
from swarm_teamfiles.schema import Member, TeamFile
from swarm_teamfiles.store import Store


def _path(store: Store, name: str) -> Path:
    return store.paths.members / f"{fold(name).replace('/', '_')}.retired"


def find_anyone(store: Store, team: TeamFile, name: str) -> Member | None:
    """A member or a retiree, by name or by the id of one of its tasks."""
    if member := team.find(name):
        return member
    if is_name(name) and _path(store, name).exists():
        return Member.model_validate_json(read_file(_path(store, name)))
    task = Shelf(store.paths.tasks).find(name)
    return find_anyone(store, team, task.agent) if task and task.agent not in (None, name) and task.agent else None


def anyone(store: Store, team: TeamFile, name: str) -> Member:
    return find_anyone(store, team, name) or team.member(name)


def retire(store: Store, member: Member) -> None:
    """With the member's lock held, as for `recall`."""
    replace_file(_path(store, member.name), member.model_dump_json())
    with store.edit() as team:
        team.members = [other for other in team.members if other.name != member.name]


def recall(store: Store, member: Member) -> None:
    if not store.read().find(member.name):
        with store.edit() as team:
            team.add(member)


def everyone(store: Store) -> list[Member]:
    retired = [Member.model_validate_json(read_file(path)) for path in store.paths.members.glob("*.retired")]
    return list({member.name: member for member in [*retired, *store.read().members]}.values())
