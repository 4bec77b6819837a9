"""A team's folder: making, finding, reading, changing and removing it."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from pydantic import ValidationError

from swarm_teamfiles import files
from swarm_teamfiles.errors import SwarmError, problems
from swarm_teamfiles.names import fold, is_name, new_id
from swarm_teamfiles.paths import TeamPaths, folders_up_to_git_root, swarm_home
from swarm_teamfiles.schema import FORMAT, TeamFile, TeamKind
from swarm_teamfiles.text import headline

RESERVE_BYTES = 256 * 1024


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
        files.make_private_folder(teams)
        with files.locked(teams.parent / "teams.lock"):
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
                    files.make_private_folder(draft.paths.root / folder)
                draft._write(team)
                draft.paths.root.rename(teams / team.name)
            finally:
                shutil.rmtree(draft.paths.root, ignore_errors=True)
        files.sync_folder(teams)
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
        with files.locked(self.paths.root / "team.lock"):
            team = self._parse(self._bytes())
            yield team
            self._write(team)

    def remove(self) -> None:
        doomed = self.paths.root
        try:
            doomed = doomed.rename(doomed.with_name(new_id(".old-")))
        except OSError as error:
            if not files.is_full(error):  # where not even a new name fits, it is removed in place
                raise
        files.remove_folder(doomed)

    def _write(self, team: TeamFile) -> None:
        for member in team.members:
            inbox = self.paths.of(member.name).inbox
            if not inbox.exists() and files.claim(inbox):
                files.sync_folder(inbox.parent)
        files.replace_file(self.paths.team_file, team.model_dump_json(indent=2))

    def _bytes(self) -> bytes:
        try:
            return files.read_file(self.paths.team_file)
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
                f"The team file {path} is corrupt ({cause}). Fix it, or remove its folder; the mail is intact."
            ) from None


def all_teams() -> list[Store]:
    return [Store(file.parent) for file in sorted(swarm_home().glob("teams/[!.]*/team.json"))]


def is_live(store: Store) -> bool:
    leases = [store.paths.launcher_lease, *(store.paths.of(agent.name).lease for agent in store.read().agents)]
    return any(map(files.is_held, leases))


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
    """The teams of a folder or its parents, best first, and the errors of those that cannot be read.

    A team is that of the folder in which it was made, of its worktrees, and of the folders that its agents work in.
    """
    folders = [str(folder) for folder in folders_up_to_git_root(cwd)]
    ranked, errors = [], []
    for store in all_teams():
        try:
            team = store.read()
        except TeamGone:
            continue
        except SwarmError as error:
            errors.append(error)
            continue
        if team.kind == kind and team.cwd in folders:
            ranked.append(((True, is_live(store), -folders.index(team.cwd), team.created), store))
        elif cwd.is_relative_to(store.paths.worktrees) or any(agent.project in folders for agent in team.agents):
            ranked.append(((False, is_live(store), 0, team.created), store))
    return [store for _, store in sorted(ranked, key=lambda pair: pair[0], reverse=True)], errors


def find_team(name: str | None = None) -> Store:
    if name := name or os.environ.get("SWARM_TEAM"):
        return named_team(name)
    teams, errors = teams_here(Path.cwd())
    if teams:
        return teams[0]
    if errors:
        raise errors[0]
    if runs := teams_here(Path.cwd(), "run")[0]:
        raise SwarmError(f"This folder has only teams of `swarm run`. Name one, such as the latest: -t {runs[0].name}")
    raise SwarmError(
        "No team was made in this folder. Name one with --team (see `swarm teams`), or `swarm create` one."
    )


def _fill(path: Path) -> None:
    files.write_whole(path, os.urandom(RESERVE_BYTES), durable=False)  # random, since some file systems compress


def keep_reserve(home: Path) -> None:
    if files.size_of(home / "reserve") < RESERVE_BYTES:
        with suppress(OSError):  # there is no room now; the next start tries again
            _fill(home / "reserve")


def spend_reserve(home: Path) -> None:
    (home / "reserve").unlink(missing_ok=True)


def check_disk_room(folder: Path) -> None:
    """Raise OSError unless a file can be written. Only a real write meets a quota."""
    _fill(probe := folder / new_id(".probe-"))
    probe.unlink()
