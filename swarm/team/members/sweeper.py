"""Finding the members that should be started, and those that can be retired."""

from collections.abc import Callable

from swarm.team.mail.post import inbox_of
from swarm.team.members.deaths import settle_all
from swarm.team.members.presence import ENDED, Presence, stored_presence
from swarm.team.members.retirees import retire
from swarm.team.members.revival import is_due
from swarm.team.work.task_ends import shelf_of
from swarm_teamfiles.clock import age
from swarm_teamfiles.files import locked
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store

ORPHANED_AFTER = 10.0


class Sweeper:
    """Looks after those whom one process starts: the launcher, or a host."""

    def __init__(self, store: Store, host: str | None) -> None:
        self._store, self._host = store, host
        self._seen: dict[str, tuple[Presence, int]] = {}

    def sweep(self, cause_of_death: Callable[[str], str] = lambda _: "") -> list[str]:
        """Name those who should start."""
        dead = settle_all(self._store, self._host, cause_of_death)
        return [member.name for member in dead if member.host == self._host and self.should_start(member)]

    def should_start(self, member: Member) -> bool:
        """For one that is not running. A temporary member with nothing left to do is retired."""
        store, team = self._store, self._store.read()
        with locked(store.paths.of(member.name).lock):
            presence = stored_presence(store, member.name)
            now = (presence, inbox_of(store, member.name).size())
            if not presence.life and presence.state == "starting":
                return not team.closed and age(member.joined) > ORPHANED_AFTER  # whoever hired it was cut off
            if team.closed or presence.state not in ENDED or self._seen.get(member.name) == now:
                return False
            due = is_due(store, team, member, presence)
            task = shelf_of(store).find(presence.task or "")
            if member.is_temporary and not due and task and task.is_over:
                retire(store, member)
            else:
                self._seen[member.name] = now
        return due
