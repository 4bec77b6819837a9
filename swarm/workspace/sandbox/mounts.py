"""What a sandboxed command sees: the system and the toolchains to read, its own folders to write, and nothing else."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from swarm.permissions.paths import CREDENTIAL_FOLDERS
from swarm.providers import profile_folder
from swarm.workspace.sandbox.bubblewrap import socket_files
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.paths import swarm_home
from swarm_teamfiles.programs import leads_through, sandboxed_folders

_SHARED_FOLDERS = ("/var/tmp", "/run", "/home", "/root", "/mnt", "/media", "/srv")
_SYSTEM_FOLDERS = ("usr", "etc", "opt", "nix", "gnu", "snap", "bin", "sbin", "lib", "lib64", "dev", "proc", "sys")
# What stays visible of the hidden home folder, besides whatever holds a program on the PATH.
_TOOLCHAINS = (
    *(".pyenv", ".nvm", ".cargo", ".rustup", ".rbenv", ".asdf", ".sdkman", ".volta", ".bun", ".m2/repository"),
    *("go/pkg", ".local/lib", ".local/pipx", ".local/share/uv/python", ".local/share/uv/tools", ".local/share/mise"),
    *(".local/share/pipx", ".cache/pre-commit", ".cache/ms-playwright", ".config/git/ignore", ".config/git/attributes"),
)
_MARKS_AN_INSTALLATION = (
    "pyvenv.cfg",
    "conda-meta",
    "pkg/tool",
    "lib/modules",
    "Cellar",
    "include/node",
    "lib/pkgconfig/python3.pc",
)
_MAX_COVERS = 2000
_PINS = "/run/pins"

# empty: a new empty folder. own: a folder of the agent's in the place of the real one.
Kind = Literal["empty", "own", "read", "write", "hide"]


@dataclass(frozen=True)
class Mount:
    kind: Kind
    path: Path
    source: Path | None = None  # if it is not the path itself

    @property
    def words(self) -> list[str]:
        path, source = str(self.path), str(self.source or self.path)
        if self.kind == "hide" and self.path.is_dir():
            return ["--tmpfs", path, "--remount-ro", path]
        if self.kind == "hide":
            return ["--ro-bind", os.devnull, path]
        if self.kind == "empty":
            return ["--tmpfs", path]
        return ["--ro-bind" if self.kind == "read" else "--bind", source, path]


@dataclass
class View:
    """A mount on a deeper path covers one on a shallower path, and of two on one path the later counts."""

    folder: Path  # the one that commands work in
    mounts: dict[Path, Mount] = field(default_factory=dict)
    marks: list[Path] = field(default_factory=list)  # files in mounts whose source a running command could swap

    def add(self, kind: Kind, path: str | Path, source: Path | None = None) -> None:
        self.mounts[Path(path)] = Mount(kind, Path(path), source)

    def mount_over(self, path: Path) -> Mount | None:
        while path not in self.mounts and path.name:
            path = path.parent
        return self.mounts.get(path)

    def _below(self, folder: Path) -> list[Path]:
        start = f"{folder}/"
        return [path for path in self.mounts if str(path).startswith(start)]

    def shows(self, path: Path) -> bool:
        mount = self.mount_over(path)
        return mount is None or mount.kind in ("read", "write")

    def reveal(self, paths: Iterable[Path]) -> None:
        """To read. A folder that holds a hidden one stays hidden, and so does what is deliberately covered."""
        for path in sorted(paths):
            mount = self.mount_over(path)
            holds_hidden = any(self.mounts[other].kind in ("empty", "own") for other in self._below(path))
            if mount and mount.kind in ("empty", "own") and mount.path != path and not holds_hidden:
                self.add("read", path)

    def cover(self, kind: Literal["hide", "read"], paths: Iterable[str | Path]) -> None:
        for path in sorted(map(Path, paths)):
            mount = self.mount_over(path)
            if self.shows(path) and (kind == "hide" or (mount and mount.kind == "write")):
                self.add(kind, path)

    def words(self, *, pins_can_hide: bool) -> list[str]:
        covers = self._below(self.folder)
        if len(covers) > _MAX_COVERS:
            raise SwarmError(
                f"The sandbox cannot cover more than {_MAX_COVERS} protected files. Deny their folder instead."
            )
        self._fix_steps_in_own_folders()
        pins = {step for path in covers for step in path.parents if len(step.parts) > len(self.folder.parts)}
        pins = {step for step in pins if (mount := self.mount_over(step)) and mount.kind == "write"}
        words = []
        if pins and pins_can_hide:
            # A folder cannot be renamed while it is a mount point anywhere. These are in a second view, which /run then
            # covers, so files can still be renamed into and out of them.
            words = ["--tmpfs", "/run", "--ro-bind", str(self.folder), _PINS]
            for step in sorted(pins, reverse=True):
                words += ["--tmpfs", f"{_PINS}/{step.relative_to(self.folder)}"]
        else:
            self.mounts |= {step: Mount("write", step) for step in pins}
        return words + [word for path in sorted(self.mounts) for word in self.mounts[path].words]

    def _fix_steps_in_own_folders(self) -> None:
        """A mount point is never reached through something that a command has left in its own folders."""
        for own in [mount for mount in self.mounts.values() if mount.kind == "own"]:
            for name in {path.parts[len(own.path.parts)] for path in self._below(own.path)}:
                assert own.source
                step, is_folder = (
                    own.source / name,
                    not (mount := self.mounts.get(own.path / name)) or (mount.source or mount.path).is_dir(),
                )
                if step.is_symlink() or (step.exists() and step.is_dir() != is_folder):
                    step.rename(step.with_name(f"{name}.{step.lstat().st_ino}"))
                self.mounts.setdefault(own.path / name, Mount("empty", own.path / name))


def existing(paths: Iterable[str | Path]) -> list[Path]:
    """With links resolved, but not those that a command could have redirected."""
    writable, found = sandboxed_folders(), set()
    for path in filter(os.path.exists, paths):
        real = os.path.realpath(path)
        if real == str(path) or not leads_through(path, writable):
            found.add(Path(real))
    return sorted(found)


def bare_view(folder: Path, project: Path, env: Mapping[str, str], tmp: Path, cache: Path) -> View:
    view, home = View(folder), Path.home().resolve()
    named = (env.get(name) for name in ("TMPDIR", "TMUX_TMPDIR", "XDG_RUNTIME_DIR"))
    for hidden in existing([*_SHARED_FOLDERS, *filter(None, named), home, swarm_home()]):
        if hidden != Path("/"):
            view.add("empty", hidden)
    view.add("own", Path("/tmp").resolve(), tmp)
    view.add("own", home / ".cache", cache)
    if len(project.parts) > 2 and project.parts[1] not in _SYSTEM_FOLDERS and view.shows(project.parent):
        view.add("empty", project.parent)  # which is likely to hold other projects
    view.reveal(existing([sys.base_prefix, *(home / name for name in _TOOLCHAINS)]))
    return view


def program_folders(env: Mapping[str, str]) -> Iterator[tuple[Path, bool]]:
    """What the programs on the PATH need, and for each whether it is known to hold only an installation."""
    writable = sandboxed_folders()
    entries = (entry for entry in os.get_exec_path(env) if os.path.isabs(entry) and not leads_through(entry, writable))
    for folder in existing(entries):
        yield from parts_of_installation(folder.parent, folder)


def parts_of_installation(top: Path, programs: Path) -> list[tuple[Path, bool]]:
    if any(os.path.exists(top / mark) for mark in _MARKS_AN_INSTALLATION) and not (top / ".git").exists():
        return [(top, True)]
    names = ("lib", "lib64", "libexec", "include") if programs.name in ("bin", "sbin") and top.name != ".local" else ()
    return [
        (path, False) for path in (programs, *(top / name for name in names)) if path.is_dir() and not path.is_symlink()
    ]


def system_secrets(env: Mapping[str, str]) -> list[Path]:
    """A socket file answers even on a read-only mount with no network."""
    home = Path.home().resolve()
    credentials = [
        *(home / name for name in CREDENTIAL_FOLDERS),
        *home.glob(".cargo/credentials*"),
        profile_folder(env),
    ]
    system: list[str | Path] = ["/etc/shadow", "/etc/gshadow", "/etc/ssl/private", *Path("/etc/ssh").glob("*_key")]
    return existing([*credentials, *system, *{path for path in socket_files() if path.startswith("/")}])


def own_code() -> list[Path]:
    """swarm's own, in case it is installed in the project."""
    packages = ("swarm", "swarm_teamfiles", "swarm_mailbox", "swarm_panes")
    files = [getattr(sys.modules.get(name), "__file__", None) for name in packages]
    return existing([sys.prefix, *(os.path.dirname(file) for file in files if file)])
