"""Confining a command with bubblewrap."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from swarm.permissions.access import Target
from swarm.permissions.paths import CREDENTIAL_FOLDERS, PathJudge, is_configuration_entry
from swarm.permissions.rules import parse_rule
from swarm.providers import profile_folder
from swarm.workspace.git import common_folder
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.paths import folders_up_to_git_root, swarm_home

_CONFINE = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-all", "--cap-drop", "ALL"]
_SHARED_FOLDERS = ("/tmp", "/var/tmp", "/run", "/home", "/root", "/mnt", "/media")
# What stays visible of the hidden home folder, besides whatever holds a program on the PATH.
_TOOLCHAINS = (
    *(".pyenv", ".nvm", ".cargo", ".rustup", ".rbenv", ".asdf", ".sdkman", ".volta", ".bun", ".m2/repository"),
    *("go/pkg", ".local/lib", ".local/pipx", ".local/share/uv", ".local/share/mise", ".gitconfig"),
    *(".cache/pre-commit", ".config/git"),
)
_MAX_MASKS = 2000


def check_sandbox() -> str:
    """The path of a bubblewrap that works here."""
    program = shutil.which("bwrap")
    if program is None:
        raise SwarmError(
            "--sandbox needs bubblewrap, which is not installed (`apt install bubblewrap`; Linux only). "
            "Install it, or go without --sandbox."
        )
    trial = subprocess.run([program, *_CONFINE, "/bin/true"], capture_output=True, text=True, check=False)
    if trial.returncode:
        raise SwarmError(f"--sandbox cannot be used, because bubblewrap fails here: {trial.stderr.strip()}")
    return program


def confine(argv: list[str], paths: PathJudge, env: Mapping[str, str]) -> list[str]:
    """Later mounts cover earlier ones: hide, bring back what is needed, then cover what is guarded in that."""
    roots, home, policy = paths.roots, Path.home().resolve(), paths.policy
    # A command cannot stop to ask about a file, so what an ask rule covers is closed to it too.
    by_path = tuple(rule for rule in policy.ask if parse_rule(rule).pattern)
    paths = PathJudge(replace(policy, deny=policy.deny + by_path, ask=()), roots)
    named = (env.get(name) for name in ("TMPDIR", "TMUX_TMPDIR", "XDG_RUNTIME_DIR"))
    hidden = _existing([*_SHARED_FOLDERS, *filter(None, named), home, roots.swarm_home])
    hidden = [folder for folder in hidden if folder != Path("/")]
    top = folders_up_to_git_root(roots.cwd)[-1]
    repository = [top, *filter(None, [common_folder(top) if (top / ".git").is_file() else None])]
    tools = _existing([*_program_folders(env, roots.cwd), *(home / name for name in _TOOLCHAINS), *repository])
    tools = [path for path in tools if _under(path, hidden) and not any(h.is_relative_to(path) for h in hidden)]
    mounts = [("--tmpfs", folder) for folder in hidden] + [("--ro-bind", path) for path in tools]
    mounts += [("--bind", roots.cwd), ("--bind", roots.scratch)]
    mounts += [("--ro-bind", path) for path in _existing(list(roots.readable)) if path.parent.name != "worktrees"]
    mounts.sort(key=lambda mount: len(mount[1].parts))

    def is_visible(path: Path) -> bool:
        return next((kind != "--tmpfs" for kind, top in reversed(mounts) if path.is_relative_to(top)), True)

    credentials = [home / name for name in CREDENTIAL_FOLDERS]
    credentials += [*home.glob(".cargo/credentials*"), profile_folder(env)]
    system: list[str | Path] = ["/etc/shadow", "/etc/gshadow", "/etc/ssl/private", *Path("/etc/ssh").glob("*_key")]
    denied = [rule.fixed_start(roots.cwd) for rule in paths.deny if rule.pattern and rule.names("Read")]
    outside = [path for path in denied if paths.is_guarded(path)]
    covers = [("hide", path) for path in _existing([*credentials, *system, *outside, *_sockets()]) if is_visible(path)]
    covers = [*_guarded(paths, top if is_visible(top) else roots.cwd), *covers]
    if len(covers) > _MAX_MASKS:
        raise SwarmError(f"The sandbox cannot cover more than {_MAX_MASKS} protected files. Deny their folder instead.")
    words = [shutil.which("bwrap") or check_sandbox(), *_CONFINE, "--die-with-parent", "--new-session"]
    for kind, path in [*mounts, *sorted(covers, key=lambda cover: (cover[0] == "hide", -len(cover[1].parts)))]:
        if kind == "hide" and path.is_dir():
            words += ["--tmpfs", str(path), "--remount-ro", str(path)]
        elif kind == "hide":
            words += ["--ro-bind", "/dev/null", str(path)]
        else:
            words += [kind, str(path)] if kind == "--tmpfs" else [kind, str(path), str(path)]
    return [*words, "--chdir", str(roots.cwd), "--", *argv]


def _existing(paths: list[str | Path]) -> list[Path]:
    return sorted({Path(os.path.realpath(path)) for path in paths if os.path.exists(path)})


def _under(path: Path, folders: list[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _program_folders(env: Mapping[str, str], cwd: Path) -> Iterator[Path]:
    yield Path(sys.base_prefix)
    for entry in filter(os.path.isabs, os.get_exec_path(env)):
        folder = Path(entry)
        if folder.is_relative_to(cwd) and not folder.resolve().is_relative_to(cwd) and cwd.is_relative_to(swarm_home()):
            continue  # swarm put it on the PATH, and a command has made it a link to somewhere else
        yield folder
        if (folder.parent / "lib").is_dir() and folder.parent.name != ".local":
            yield folder.parent  # a whole installation, such as a virtualenv


def _sockets() -> Iterator[str]:
    """A socket file answers even on a read-only mount with no network."""
    for line in Path("/proc/net/unix").read_text(errors="surrogateescape").splitlines():
        fields = line.split(maxsplit=7)
        if len(fields) == 8 and fields[7].startswith("/"):
            yield fields[7]


def _guarded(paths: PathJudge, cwd: Path) -> Iterator[tuple[str, Path]]:
    """What in the working folder must be hidden, or kept read-only."""
    denies_edits = any(rule.pattern and rule.names("Edit") for rule in paths.deny)
    pending = [(str(cwd), False)]
    while pending:
        folder, frozen = pending.pop()
        folder_name = os.path.basename(folder)
        try:
            entries = [entry for entry in os.scandir(folder) if not entry.is_symlink()]
        except OSError:
            continue
        for entry in entries:
            is_folder = entry.is_dir()
            if entry.path == str(paths.roots.swarm_home):
                continue  # already hidden
            if paths.is_guarded(entry.path) or not (is_folder or entry.is_file()):
                yield "hide", Path(entry.path)
                continue
            freeze = not frozen and (
                (is_configuration_entry(folder_name, entry.name) and "/node_modules/" not in entry.path)
                or (denies_edits and paths.denial("Edit", Target.of(entry.path, cwd), by_path_only=True) is not None)
            )
            if freeze:
                yield "--ro-bind", Path(entry.path)
            if is_folder and entry.name != ".git":
                pending.append((entry.path, frozen or freeze))
