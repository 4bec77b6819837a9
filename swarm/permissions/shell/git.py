"""Proving that a git command only reads, and running it with everything that starts a program turned off."""

import os
import re
import shlex
import subprocess
from pathlib import Path

from swarm.permissions.access import Target
from swarm.permissions.paths import PathJudge
from swarm.permissions.shell.programs import Invocation, Program, read_arguments
from swarm.permissions.shell.syntax import NotPlain, ReachesGuarded
from swarm.permissions.trust import git_environment, is_repository

_SETTINGS = (
    *("core.fsmonitor=false", "core.hooksPath=/dev/null", "safe.bareRepository=explicit", "protocol.allow=never"),
    *("log.showSignature=false", "diff.submodule=short", "status.submoduleSummary=false", "format.pretty=medium"),
    *("diff.relative=false", "gpg.program=false", "gpg.ssh.program=false", "gpg.x509.program=false"),
)
_GIT = ["git", "--no-pager", "--no-optional-locks", *(word for setting in _SETTINGS for word in ("-c", setting))]
_NO_HELPERS = ["--no-ext-diff", "--no-textconv"]
STAND_IN = "_swarm_git"
# `git diff` rewrites the index whatever it is told, so it gets a copy.
PREAMBLE = (
    f"{STAND_IN}() ( export GIT_NO_LAZY_FETCH=1; "
    f'g() {{ command {shlex.join(_GIT)} "$@"; }}; '
    '[ "$1" = --no-pager ] && shift; if [ "$1" = -C ]; then cd -P -- "$2" || exit; shift 2; fi; '
    'verb=$1; shift; if [ "$verb" = diff ] && copy=$(mktemp -d); then trap \'rm -rf "$copy"\' EXIT; '
    'cp -p "$(g rev-parse --git-path index)" "$copy/index" 2>/dev/null; export GIT_INDEX_FILE=$copy/index; fi; '
    f'case $verb in diff|log|show) g $verb {" ".join(_NO_HELPERS)} "$@";; '
    'blame) g blame --no-textconv "$@";; *) g "$verb" "$@";; esac ); '
)

_SUMMARIES = ("--stat", "--numstat", "--shortstat", "--name-only", "--name-status", "--summary", "--no-patch", "-s")
_PATCHES = ("-p", "-u", "--patch", "-U", "--unified", "--word-diff", "--check", "-W", "-S", "-G")
_DIFF = (
    "-puswbW -UM=? -SG= --patch --no-patch --unified=? --word-diff=? --stat=? --numstat --shortstat --summary "
    "--name-only --name-status --diff-filter= --color=? --no-color --ignore-all-space --ignore-space-change "
    "--no-ext-diff --no-textconv --no-renames"
)
_HISTORY = (
    "-i -n= --oneline --graph --all --decorate=? --no-decorate --format=? --pretty=? --abbrev-commit --date= "
    "--max-count= --skip= --since= --until= --after= --before= --author= --grep= --no-merges --merges --reverse "
    "--first-parent --follow"
)
_VERBS = {
    "status": Program("names", "-sbz -u=? --short --branch --porcelain=? --untracked-files=? --ignored=?"),
    "diff": Program("contents", f"{_DIFF} --cached --staged --check --exit-code --merge-base"),
    "log": Program("contents", f"{_DIFF} {_HISTORY}", counts=True),
    "show": Program("contents", f"{_DIFF} {_HISTORY}", counts=True),
    "blame": Program("contents", "-ewsl -L= --porcelain --line-porcelain --date="),
    "ls-files": Program("names", "-cdmoz --cached --modified --others --deleted --exclude-standard"),
    "rev-parse": Program("names", "--abbrev-ref --short=? --show-toplevel --verify --is-inside-work-tree --git-dir"),
    "merge-base": Program("names", "--is-ancestor"),
    "branch": Program("none", "-arv --all --remotes --verbose --list --show-current --no-color"),
    "tag": Program("none", "-l --list"),
    "remote": Program("none"),
    "worktree": Program("none", "-vz --porcelain --verbose"),  # only `worktree list`
}
_RUNS_OR_REDIRECTS = re.compile(rb"^\s*(\[\s*(filter|include)|(worktree|partialclone|promisor)\s*=)", re.I | re.M)


def prove(arguments: list[str], cwd: Path, paths: PathJudge) -> None:
    arguments = arguments[arguments[:1] == ["--no-pager"] :]
    if arguments[:1] == ["-C"] and len(arguments) > 2:
        cwd, arguments = Target.of(arguments[1], cwd).real, arguments[2:]
    if not arguments or arguments[0] not in _VERBS or not paths.is_inside(cwd):
        raise NotPlain
    verb, *rest = arguments
    if verb == "worktree":
        if rest[:1] != ["list"]:
            raise NotPlain
        rest = rest[1:]
    call = read_arguments(_VERBS[verb], rest)
    top = _repository(cwd)
    for operand in call.operands:
        _check_operand(operand, cwd, top, paths)
    summary_only = verb == "log" or call.has(*_SUMMARIES)
    if verb in ("diff", "show"):
        _check_commits(call, cwd)
    if verb == "blame" or (verb in ("diff", "log", "show") and (call.has(*_PATCHES) or not summary_only)):
        _check_shown_files(verb, rest, call, cwd, top, paths)


def _repository(cwd: Path) -> Path:
    """The top folder, if the repository's own settings name no filter, which git has no switch to turn off."""
    top = next((folder for folder in (cwd, *cwd.parents) if (folder / ".git").exists()), None)
    if top is None or not is_repository(top) or any(name in os.environ for name in ("GIT_DIR", "GIT_WORK_TREE")):
        raise NotPlain
    try:
        own = top / ".git"
        if own.is_file():
            own = top / own.read_text().removeprefix("gitdir:").strip()
        common = own / (own / "commondir").read_text().strip() if (own / "commondir").exists() else own
        configs = [common / "config", *own.glob("config.worktree")]
        if any(_RUNS_OR_REDIRECTS.search(config.read_bytes()) for config in configs):
            raise NotPlain
        if (common / "modules").is_dir() and any(
            re.search(rb"\[\s*(filter|include)", config.read_bytes(), re.I)
            for pattern in ("*/config", "*/*/config", "*/*/*/config")
            for config in (common / "modules").glob(pattern)
        ):
            raise NotPlain
    except (OSError, ValueError):
        raise NotPlain from None
    return top


def _check_operand(operand: str, cwd: Path, top: Path, paths: PathJudge) -> None:
    # Pathspec magic, a stage of the index, or a search or a date, in which a colon starts no path.
    if operand.startswith(":") or operand.count(":") > 1 or "{" in operand:
        raise NotPlain
    _, colon, path = operand.partition(":")
    base = top if colon and not path.startswith(("./", "../")) else cwd
    target = Target.of(path if colon else operand, base)
    if not paths.is_inside(target.real) or not paths.may_read(target.given):
        raise NotPlain


def _git(arguments: list[str], cwd: Path, stdin: str = "") -> str:
    command = [*_GIT, "-c", "diff.autoRefreshIndex=false", "-c", "log.follow=false", *arguments]
    try:
        top = _repository(cwd)  # git is not left to find it, since a command may make a nearer one at any time
        env = git_environment(top) | {"GIT_DIR": str(top / ".git"), "GIT_WORK_TREE": str(top)}
        done = subprocess.run(
            command, cwd=cwd, env=env, input=stdin.encode(), capture_output=True, timeout=5, check=True
        )
    except (OSError, subprocess.SubprocessError):
        raise NotPlain from None
    return os.fsdecode(done.stdout)


def _check_commits(call: Invocation, cwd: Path) -> None:
    """A blob named by its hash or by a tag has no path to judge."""
    unclear = [
        f"{revision}^{{}}"
        for operand in call.operands
        if ":" not in operand
        for revision in re.split(r"\.\.\.?", operand)
        if not re.fullmatch(r"(HEAD([~^][0-9]*)*)?", revision)
    ]
    if unclear and re.search(
        "^(blob|tree)$", _git(["cat-file", "--batch-check=%(objecttype)"], cwd, "\n".join(unclear)), re.M
    ):
        raise NotPlain


def _check_shown_files(verb: str, rest: list[str], call: Invocation, cwd: Path, top: Path, paths: PathJudge) -> None:
    """A patch shows files that the command does not name, so ask git which."""
    named = [":" in operand for operand in call.operands]
    if verb == "blame" or (verb == "show" and named and all(named)):
        return
    # Filters that depend on how renames are paired could hide a file from the listing.
    if any(named) or call.has("--follow", "--diff-filter", "-S", "-G"):
        raise NotPlain
    keep = ("--cached", "--staged", "--merge-base", "--all", "--no-merges", "--merges", "--first-parent", "-i")
    valued = ("-n", "--max-count", "--skip", "--since", "--until", "--after", "--before", "--author", "--grep")
    choosers = [flag for flag, _ in call.flags if flag in keep]
    choosers += [f"{flag}{'' if flag == '-n' else '='}{value}" for flag, value in call.flags if flag in valued]
    choosers += [word for word in rest if re.fullmatch("-[0-9]+", word)]
    if len([word for word in choosers if re.match("-[0-9n]|--max-count", word)]) > 1:
        raise NotPlain
    after_dashes = rest[rest.index("--") :] if "--" in rest else []
    operands = call.operands[: len(call.operands) - len(after_dashes[1:])] + after_dashes
    listing = ["--name-only", "-z", "--no-renames", *_NO_HELPERS, *([] if verb == "diff" else ["--format="])]
    for name in set(_git([verb, *listing, *choosers, *operands], cwd).split("\0")):
        path = top / name.lstrip("\n")
        if name.strip() and (not paths.is_inside(path) or paths.is_guarded(path)):
            raise ReachesGuarded
