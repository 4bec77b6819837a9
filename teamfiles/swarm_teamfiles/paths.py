"""Where a team's files are."""

import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path


def swarm_home() -> Path:
    return _resolved(os.path.abspath(os.path.expanduser(os.environ.get("SWARM_HOME") or "~/.swarm")))


@lru_cache(maxsize=1)
def _resolved(path: str) -> Path:
    return Path(path).resolve()


def folders_up_to_git_root(folder: Path) -> list[Path]:
    """The folder and its parents within its repository; outside one, the folder alone."""
    chain = [folder, *folder.parents]
    root = next((i for i, parent in enumerate(chain) if (parent / ".git").exists()), 0)
    return chain[: root + 1]


def passes_through(folder: str, path: str, is_avoided: Callable[[str], bool]) -> bool:
    """Whether following a path from a folder, link by link, meets an avoided place or goes in circles."""
    pending, links = path.split("/")[::-1], 0
    folder = "/" if path.startswith("/") else folder
    while pending:
        step = os.path.normpath(os.path.join(folder, pending.pop()))
        if is_avoided(step) or links > 40:
            return True
        if os.path.islink(step):
            target, links = os.readlink(step), links + 1
            pending += target.split("/")[::-1]
            step = "/" if target.startswith("/") else folder
        folder = step
    return False


class TeamPaths:
    FOLDERS = "inboxes transcripts events requests members sent outputs tasks board scratch".split()

    def __init__(self, root: Path) -> None:
        self.root = root
        self.team_file = root / "team.json"
        self.inboxes = root / "inboxes"
        self.requests = root / "requests"
        self.members = root / "members"
        self.events = root / "events"
        self.sent = root / "sent"
        self.outputs = root / "outputs"
        self.tasks = root / "tasks"
        self.board = root / "board"
        self.merges = root / "merges"
        self.worktrees = root.parent.parent / "worktrees" / root.name
        self.scratch = root / "scratch"
        self.launcher_lease = root / "launcher.lease"
        self.pause_lease = root / "pause.lease"  # held while a write waits for room on the disk
        self.machine = root / "machine"
        self.log = root / "errors.log"
        self.counters = root / "pace.json"
        self.ledger = root / "ledger.txt"
        self.journal = root / "journal.jsonl"
        self.last_report = root / "reported.txt"
        self._members: dict[str, MemberPaths] = {}

    @property
    def home(self) -> Path:
        return self.root.parent.parent

    @property
    def notes(self) -> Path:
        """What a dream leaves."""
        return self.scratch / "notes.md"

    @property
    def launcher_lock(self) -> Path:
        return self.root / "launcher.lock"

    def of(self, name: str) -> "MemberPaths":
        # Kept, because building paths would be a tenth of the cost of a send.
        if name not in self._members:
            self._members[name] = MemberPaths(self, name)
        return self._members[name]


class MemberPaths:
    def __init__(self, team: TeamPaths, name: str) -> None:
        self.inbox = team.inboxes / f"{name}.jsonl"
        self.transcript = team.root / "transcripts" / f"{name}.jsonl"
        self.events = team.root / "events" / f"{name}.jsonl"
        self.streaming = team.root / "events" / f"{name}.streaming"
        self.state = team.members / f"{name}.json"
        self.lease = team.members / f"{name}.lease"
        self.lock = team.members / f"{name}.lock"
        self.read_mark = team.members / f"{name}.read"
        self.bookmark = team.members / f"{name}.bookmark"

    def remove(self) -> None:
        for path in vars(self).values():
            path.unlink(missing_ok=True)
