"""Putting the edits of a `claude` in the team's history, for `changes` and `undo`."""

from contextlib import suppress
from pathlib import Path

from swarm.kinds.claude.hook import Hook, access_of
from swarm.permissions.access import Writes
from swarm.runtime.seat import Seat
from swarm.workspace import files
from swarm_teamfiles.errors import SwarmError


class EditWatch:
    def __init__(self, seat: Seat) -> None:
        self._seat = seat
        self._before: dict[Path, str | None] = {}

    def before(self, hook: Hook) -> None:
        if isinstance(access := access_of(self._seat, hook), Writes):
            self._before.pop(access.target.real, None)
            with suppress(SwarmError, OSError):  # claude tells its model what is wrong with the file
                self._before[access.target.real] = files.load(access.target.real)

    def after(self, hook: Hook) -> None:
        if isinstance(access := access_of(self._seat, hook), Writes) and access.target.real in self._before:
            path, desk = access.target.real, self._seat.desk
            before, after = self._before.pop(path), files.load(path)
            if before != after:
                desk.log.note(desk.edit_of(path, before, after), before, after)
