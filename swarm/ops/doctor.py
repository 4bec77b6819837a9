"""What `swarm doctor` checks."""

import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from swarm.agent.transcript import damaged_lines
from swarm.launcher.client import socket_folder
from swarm.ops import models, setup
from swarm.ops.panes import require_tmux
from swarm.ops.policy import claude_rules, config_rules, team_rules
from swarm.ops.sandboxes import sandbox_warnings
from swarm.ops.status import disk_pause
from swarm.providers import require_credentials
from swarm.state.board import read_board
from swarm.state.mail import inbox_of
from swarm.workspace.sandbox.bubblewrap import check_sandbox
from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.files import is_full
from swarm_teamfiles.paths import swarm_home
from swarm_teamfiles.store import Store, all_teams, check_disk_room

Level = Literal["ok", "warning", "problem"]


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    detail: str = ""  # the cause and its remedy


def _program(name: str, package: str) -> None:
    if not shutil.which(name):
        raise SwarmError(f"{name} is not installed. Install it (`apt install {package}`, `brew install {package}`).")


def _inotify_instances(process: Path) -> int:
    """The limit is for each user."""
    try:
        own = process.stat().st_uid == os.getuid()
        return sum(os.readlink(fd) == "anon_inode:inotify" for fd in (process / "fd").iterdir()) if own else 0
    except OSError:
        return 0  # it has ended, or is closed to us


def _inotify() -> None:
    limit = Path("/proc/sys/fs/inotify/max_user_instances")
    if limit.exists():
        used = sum(map(_inotify_instances, Path("/proc").glob("[0-9]*")))
        if int(limit.read_text()) - used < 32:
            raise SwarmError(
                f"{used} of {int(limit.read_text())} instances are in use. An agent that gets none polls for mail, "
                "which is slower. Raise the limit: `sudo sysctl fs.inotify.max_user_instances=1024`."
            )


def _disk() -> None:
    home = swarm_home()
    try:
        check_disk_room(next(folder for folder in (home, *home.parents) if folder.is_dir()))
    except OSError as error:
        if not is_full(error):
            raise
        raise SwarmError(
            f"The disk of {home} is full ({error.strerror}). Agents are paused until there is room. Free some space, "
            "or remove a team with `swarm delete`."
        ) from None


def _credentials() -> None:
    require_credentials(models.known_providers()[models.provider_name(models.default_model())], os.environ)


def _team_files(store: Store) -> None:
    claude_rules(Path(store.read().cwd))
    team_rules(store.read())
    read_board(store)
    if text := disk_pause(store):
        raise SwarmError(text)


def _team_lines(store: Store) -> None:
    damage = {}
    for path in store.paths.inboxes.glob("*.jsonl"):
        damage[path] = sum(bool(entry.problem) for entry in inbox_of(store, path.stem).read())
        transcript = store.paths.of(path.stem).transcript
        damage[transcript] = damaged_lines(transcript)
    if found := [f"{count} in {path}" for path, count in damage.items() if count]:
        raise SwarmError(
            f"Damaged lines: {', '.join(found)}. They are skipped and block nothing. Send again what mattered."
        )


def _check(name: str, level: Level, probe: Callable[[], object]) -> Finding:
    try:
        probe()
    except (SwarmError, OSError) as error:
        return Finding(name, level, explain(error))
    return Finding(name, "ok")


def _setup_findings() -> Iterator[Finding]:
    """Each file of the set-up that a team in this folder would have."""
    try:
        files = setup.full_survey(setup.project_at(Path.cwd()))
    except (SwarmError, OSError) as error:
        yield Finding("set-up", "problem", explain(error))
        return
    for file in files:
        left_out = f"not applied: {'; '.join(file.unapplied)}" if file.unapplied else ""
        detail = "; ".join(filter(None, [file.use, left_out])) or "nothing for swarm in it"
        yield Finding(file.name, "warning" if left_out or file.waiting else "ok", detail)


def _team_warnings(store: Store) -> list[str]:
    is_here = Path(store.read().cwd) == Path.cwd()  # then its files have been listed
    files = [] if is_here else setup.survey(setup.project_of_team(store))
    return [*setup.unapplied_restrictions(files), *sandbox_warnings(store)]


def findings() -> Iterator[Finding]:
    yield _check("tmux", "problem", require_tmux)
    yield _check("ripgrep", "problem", lambda: _program("rg", "ripgrep"))
    yield _check("git", "warning", lambda: _program("git", "git"))
    yield _check("credentials", "problem", _credentials)
    yield _check("sandbox", "warning", check_sandbox)
    yield _check("inotify", "warning", _inotify)
    yield _check("sockets", "problem", socket_folder)
    yield _check("disk", "problem", _disk)
    yield _check("config", "problem", lambda: config_rules(swarm_home()))
    yield from _setup_findings()
    for store in all_teams():
        files = _check(f"team {store.name}", "problem", partial(_team_files, store))
        yield files if files.level != "ok" else _check(files.check, "warning", partial(_team_lines, store))
        for text in _team_warnings(store) if files.level == "ok" else ():
            yield Finding(files.check, "warning", text)
