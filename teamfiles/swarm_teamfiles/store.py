"""Making, reading, changing and removing a team's folder."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from pydantic import ValidationError

from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import claim, locked, make_private_folder, read_file, replace_file, sync_folder
from swarm_teamfiles.names import fold, new_id
from swarm_teamfiles.parsing import problems
from swarm_teamfiles.paths import TeamPaths, swarm_home
from swarm_teamfiles.reserve import keep_reserve
from swarm_teamfiles.schema import FORMAT, TeamFile
from swarm_teamfiles.space import is_full


class TeamGone(SwarmError):
    pass


class Store:
    """One team on disk. A `patient` one goes on with the last good team file while the file is broken."""

    def __init__(self, root: Path, *, patient: bool = False) -> None:
        self._patient = patient
        self.paths = TeamPaths(root)
        self.name = root.name
        self._last: tuple[bytes, TeamFile] | None = None

    @classmethod
    def create(cls, team: TeamFile, *, number_if_taken: bool = False) -> "Store":
        """The folder appears whole or not at all."""
        teams = swarm_home() / "teams"
        make_private_folder(teams)
        with locked(teams.parent / "teams.lock"):
            taken = {fold(store.name) for store in all_teams()}
            if fold(team.name) in taken:
                if not number_if_taken:
                    raise SwarmError(
                        f"There is already a team {team.name}. Choose another name, "
                        f"or use `swarm resume -t {team.name}` or `swarm delete -t {team.name}`."
                    )
                team.name = next(name for n in count(2) if fold(name := f"{team.name}-{n}") not in taken)
            draft = cls(teams / new_id(".new-"))
            try:
                for folder in TeamPaths.FOLDERS:
                    make_private_folder(draft.paths.root / folder)
                draft._write(team)
                draft.paths.root.rename(teams / team.name)
            finally:
                shutil.rmtree(draft.paths.root, ignore_errors=True)
        sync_folder(teams)
        keep_reserve(teams.parent)
        return cls(teams / team.name)

    def read(self) -> TeamFile:
        """The team as it is now. The result is shared: change it only through `edit`."""
        data = self._bytes()
        last = self._last
        if last is None or last[0] != data:
            try:
                last = self._last = (data, self._parse(data))
            except SwarmError:
                if last is None or not self._patient:
                    raise
        return last[1]

    @contextmanager
    def edit(self) -> Iterator[TeamFile]:
        """Change the team under its lock. An exception changes nothing."""
        self._bytes()
        with locked(self.paths.root / "team.lock"):
            team = self._parse(self._bytes())
            yield team
            self._write(team)

    def remove(self) -> None:
        doomed = self.paths.root
        try:
            doomed = doomed.rename(doomed.with_name(new_id(".old-")))
        except OSError as error:
            if not is_full(error):  # where not even a new name fits, it is removed in place
                raise
        shutil.rmtree(doomed)

    def _write(self, team: TeamFile) -> None:
        for member in team.members:
            inbox = self.paths.of(member.name).inbox
            if not inbox.exists() and claim(inbox):
                sync_folder(inbox.parent)
        replace_file(self.paths.team_file, team.model_dump_json(indent=2))

    def _bytes(self) -> bytes:
        try:
            return read_file(self.paths.team_file)
        except FileNotFoundError:
            raise TeamGone(f"Team {self.name} is gone: there is no {self.paths.team_file}.") from None

    def _parse(self, data: bytes) -> TeamFile:
        path = self.paths.team_file
        try:
            fields = json.loads(data)
            version = fields.get("format") if isinstance(fields, dict) else None
            if not isinstance(version, int):
                raise ValueError("it has no format number")
            if version > FORMAT:
                raise SwarmError(
                    f"{path} has format {version}, which is newer than this swarm reads ({FORMAT}). Upgrade swarm."
                )
            return TeamFile.model_validate(fields)
        except ValueError as error:
            cause = problems(error) if isinstance(error, ValidationError) else error
            raise SwarmError(
                f"The team file {path} is corrupt ({cause}). Mend it, or remove its folder; the mail is intact."
            ) from None


def all_teams() -> list[Store]:
    return [Store(file.parent) for file in sorted(swarm_home().glob("teams/[!.]*/team.json"))]
