"""Deciding, before each command, what of an agent's folder and repository it may see and change."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from swarm.permissions.access import Roots, Target
from swarm.permissions.paths import PathJudge
from swarm.permissions.trust import repository_top
from swarm.workspace.checkouts import UNFINISHED
from swarm.workspace.git import attempt, common_folder, git_path, hooks_folder
from swarm.workspace.sandbox import committed, environment, mounts
from swarm.workspace.sandbox.bubblewrap import Namespaces
from swarm.workspace.sandbox.committed import Stamp, stamp_of
from swarm.workspace.sandbox.mounts import View, existing
from swarm.workspace.sandbox.protection import ByChecking, ByMounts
from swarm.workspace.sandbox.repository import PrivateRepository
from swarm.workspace.sandbox.scan import Findings, closed_by_rules, runs_later, scan
from swarm_teamfiles.files import make_private_folder, replace_file
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.programs import leads_through, note_sandboxed, sandboxed_folders
from swarm_teamfiles.schema import Worktree


@dataclass(frozen=True)
class Needs:
    """How one command differs from the usual."""

    read_only: bool = False
    only_git: bool = False  # see Verdict
    readable: Sequence[Path] = ()
    writable: Sequence[Path] = ()
    variables: Mapping[str, str] = field(default_factory=dict)  # which are not filtered


@dataclass(frozen=True)
class _GitPlaces:
    common: Path | None = None
    hooks: Path | None = None
    lists: tuple[Path, ...] = ()  # the person's own of ignored files and of attributes


@lru_cache(maxsize=32)
def _git_places(top: Path, _config: Stamp) -> _GitPlaces:
    if not (common := common_folder(top)):
        return _GitPlaces()
    printed = attempt(top, "config", "-z", "--type=path", "--get-regexp", r"^core\.(excludes|attributes)file$").stdout
    return _GitPlaces(
        common, hooks_folder(top), tuple(top / row.partition("\n")[2] for row in printed.split("\0")[:-1])
    )


class Layout:
    def __init__(self, own: Path, roots: Roots, tree: Worktree | None) -> None:
        self._own, self._roots, self._tree = own, roots, tree
        self.folder = Path(tree.path) if tree else roots.cwd
        self.protection = ByMounts(self.folder, is_shared=not tree)
        if tree and tree.branch:
            self.protection = ByChecking(tree, own.parent / ".accepted")
        self.repository: PrivateRepository | None = None
        self._made: dict[str, Stamp] = {}  # files with secret-like names that the agent's commands wrote
        self._shown: set[str] = set()  # those, and the tracked ones

    def use(self, paths: PathJudge) -> None:
        """The rules as they are now."""
        for folder in (self.folder, self._roots.scratch):
            note_sandboxed(folder)
        self._paths, self._protected = closed_by_rules(paths), existing(paths.policy.protected)

    def scan(self) -> Findings:
        return scan(self.folder, self._paths)

    def note_made(self, before: Findings, after: Findings) -> None:
        """A key that a test has made is no secret from the next test. In a shared folder it may be the person's."""
        for path in () if self.protection.is_shared else after.of_kind("secret"):
            if path not in before.entries or path in self._shown:
                self._made[path] = stamp_of(path)

    def view(
        self, findings: Findings, env: Mapping[str, str], needs: Needs, namespaces: Namespaces
    ) -> tuple[View, str]:
        """With the protected file, if any, for whose sake the repository is hidden."""
        top = repository_top(self.folder)
        project = Path(self._tree.checkout) if self._tree else top or self.folder
        view = mounts.bare_view(self.folder, project, env, *self._own_folders(env))
        places = _git_places(top, stamp_of(git_path(top, "config"))) if top else _GitPlaces()
        common = places.common
        view.reveal(path for path in existing(places.lists) if path.is_file())
        if self._tree and view.shows(Path(self._tree.checkout)):
            view.add("empty", self._tree.checkout)
        others = self._reveal(view, env, needs, [top, common] if top and (top / ".git").is_file() else [top])
        view.add("read" if needs.read_only else "write", self.folder)
        for folder in (self._roots.scratch, *needs.writable):
            view.add("write", folder)
        around = scan(top, self._paths) if top and top != self.folder and view.shows(top) else findings
        everything = Findings(others.entries | around.entries | findings.entries)
        repositories = [Path(path).parent for path in everything.of_kind("frozen", "link") if path.endswith("/.git")]
        denied_in_git = "" if needs.only_git else self._hide_history(view, repositories)
        if not needs.only_git:
            view.cover("hide", everything.of_kind("denied"))
        view.cover("hide", everything.of_kind("closed"))
        hidden = self._hide_secrets(view, everything.of_kind("secret"), repositories)
        own_sockets = namespaces.socket_names() if everything.of_kind("socket") else set()
        view.cover("hide", (path for path in everything.of_kind("socket") if os.path.basename(path) not in own_sockets))
        denied = [rule.fixed_start(self._roots.cwd) for rule in self._paths.denied_by if rule.names("Read")]
        outside = [path for path in existing(denied) if not path.is_relative_to(self.folder)]
        view.cover("hide", [*mounts.system_secrets(env), *filter(self._paths.is_guarded, outside)])
        self._freeze(view, findings, places.hooks)
        self._add_settings(view, common)
        if self._tree and self._tree.branch and common and not denied_in_git:
            self._add_repository(view, common, hidden)
        return view, denied_in_git

    def _own_folders(self, env: Mapping[str, str]) -> tuple[Path, Path]:
        tmp, cache = self._own / "tmp", self._own / "cache"
        make_private_folder(tmp)
        if not cache.exists():
            make_private_folder(cache)
            if (self._roots.cwd / "Cargo.toml").exists() or (self.folder / "Cargo.toml").exists():
                environment.seed_cargo_home(cache / "cargo", Path(env.get("CARGO_HOME") or Path.home() / ".cargo"))
        return tmp, cache

    def _reveal(self, view: View, env: Mapping[str, str], needs: Needs, repository: list[Path | None]) -> Findings:
        """Show what a command needs of the hidden folders. Gives what is protected in that."""
        parts = list(mounts.program_folders(env))
        for folder in existing(self._tree.needs if self._tree else ()):
            if not leads_through(folder, sandboxed_folders()):
                parts += mounts.parts_of_installation(folder, folder / "bin")
            elif (folder / "pyvenv.cfg").exists():
                parts.append((folder, True))
                view.marks.append(folder / "pyvenv.cfg")
        parts += [(path, False) for path in existing([*needs.readable, *self._roots.skills])]
        parts = [(path, is_known) for path, is_known in parts if not view.shows(path)]
        own = [path for path in self._roots.readable if path.is_relative_to(self._roots.scratch.parent)]
        view.reveal([*(path for path, _ in parts), *filter(None, repository), *existing(own)])
        found = Findings()
        for path, is_known in parts:
            if not is_known and path.is_dir() and view.shows(path) and not path.is_relative_to(self._roots.swarm_home):
                found.entries |= scan(path, self._paths).entries
        return Findings({path: found.entries[path] for path in found.of_kind("secret", "denied", "socket", "closed")})

    def _hide_history(self, view: View, repositories: list[Path]) -> str:
        first = ""
        for top in repositories:
            checkout = Path(self._tree.checkout, os.path.relpath(top, self.folder)) if self._tree else top
            if name := committed.denied_file_in(top, checkout, self._paths):
                view.cover(
                    "hide", existing(filter(None, [common_folder(one) for one in (top, checkout) if one.is_dir()]))
                )
                first = first or name
        return first

    def _hide_secrets(self, view: View, secrets: list[str], repositories: list[Path]) -> list[str]:
        """A tracked file is shown as git has it. Gives those that are hidden."""
        left = [path for path in secrets if self._made.get(path, ()) != stamp_of(path) or runs_later(path)]
        were_shown, self._shown = self._shown, set(secrets) - set(left)
        for top in sorted(repositories, reverse=True):
            inside = [path for path in left if path.startswith(f"{top}/")]
            for path, stand_in in committed.tracked_secrets(top, inside, self._own / "stand-ins").items():
                left.remove(path)
                # In a worktree an agent decides what is tracked, so that alone must not show a file.
                if not self.protection.is_shared and (stand_in is None or path in were_shown):
                    self._shown.add(path)
                elif stand_in and view.shows(Path(path)):
                    view.add("read", path, stand_in)
                elif runs_later(path):
                    view.cover("read", [path])
        view.cover("hide", left)
        return left

    def _freeze(self, view: View, findings: Findings, hooks: Path | None) -> None:
        """In a shared folder, with what a link among them leads to, and the person's git hooks."""
        view.cover("read", (path for path in findings.of_kind("frozen") if self.protection.is_mounted(path, findings)))
        targets = [Path(path) for path in findings.of_kind("link")]
        if hooks and hooks.is_dir():
            targets += [hooks, *(hook for hook in hooks.iterdir() if hook.is_symlink())]
        targets = [path.resolve() for path in targets if path.exists() and self.protection.is_shared]
        view.cover(
            "read", (path for path in [*targets, *mounts.own_code(), *self._protected] if self.folder in path.parents)
        )

    def is_being_checked_out(self) -> bool:
        top = repository_top(self.folder)
        return bool(top and any(git_path(top, name).exists() for name in ("index.lock", UNFINISHED)))

    def _add_settings(self, view: View, common: Path | None) -> None:
        """The person's settings for git and package managers, without the logins in them."""
        files = [Path.home().resolve() / name for name in environment.SETTINGS]
        for file in [*files, *([common / "config"] if common and view.shows(common) else [])]:
            mount = view.mount_over(file)
            if (
                not file.is_file()
                or (mount and mount.kind == "hide")
                or self._paths.denial("Read", Target.of(file, file), by_path_only=True)
            ):
                continue
            text = os.fsdecode(file.read_bytes())
            cleaned = environment.without_logins(text)
            if cleaned != text or not view.shows(file):
                view.add("read", file, self._stand_in(cleaned))

    def _stand_in(self, text: str) -> Path:
        if not (file := self._own / "stand-ins" / derived_id("", ascii(text), length=16)).exists():
            make_private_folder(file.parent)
            replace_file(file, os.fsencode(text), durable=False)
        return file

    def _add_repository(self, view: View, common: Path, hidden: list[str]) -> None:
        assert self._tree
        self.repository = repository = self.repository or PrivateRepository(self._tree, common)
        view.add("own", repository.place, repository.folder)
        view.add("read", repository.place / "packed-refs", repository.share_refs())
        excluded = "".join(f"\n/{_escaped(os.path.relpath(path, self.folder))}" for path in hidden)
        with suppress(OSError):
            excluded = os.fsdecode((common / "info/exclude").read_bytes()) + excluded
        view.add("read", repository.place / "info/exclude", self._stand_in(excluded))
        for folder, name in (
            (common, "info/attributes"),
            (repository.place, "info/sparse-checkout"),
            (repository.place, "modules"),
        ):
            if (folder / name).exists():
                view.add("read", repository.place / name, folder / name)


def _escaped(name: str) -> str:
    return "".join(
        f"\\{character}" if character in "*?[\\ " else "?" if character == "\n" else character for character in name
    )
