"""Judging a read or a write of one path, and which paths hold secrets or configuration."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import pairwise, product
from pathlib import Path

from wcmatch import glob

from swarm.permissions.access import Policy, Roots, Target, Verdict
from swarm.permissions.rules import READERS, WRITERS, Rule, composed, parse_rule

CREDENTIAL_FOLDERS = (
    *(".ssh", ".aws", ".gnupg", ".kube", ".docker", ".azure", ".password-store"),
    *(".config/gcloud", ".config/anthropic", ".config/gh", ".local/share/keyrings"),
)
# What editors, tools and people add to the name of a copy.
_COPY = r"""(?: [._\ -] (?:bak|bk|backup|old|orig|original|saved?|copy|prev|te?mp|local|rej|sw[a-p]|[0-9]++|\([0-9]+\))
    | \.?~[0-9]*+ | \# )*"""
SECRET_NAME = re.compile(
    rf"""(?! .*\.(example|sample|template|dist|pub)$ | cacert\.pem$ ) (?: \# | \.(?=.*\.sw[a-p]$) )?
    ( \.env(rc)?([._-].*)? | .*\.env | id_(rsa|dsa|ecdsa|ed25519).* | ssh_host_.*_key
    | .*\.(pem|key|p12|p8|pfx|ppk|jks|keystore|kdbx|tfvars|tfvars\.json|tfstate)
    | \.(netrc|npmrc|pypirc|pgpass|git-credentials|htpasswd|vault-token) | \.claude\.json
    | \.?credentials{_COPY}(\.(json|toml|ya?ml|xml))? | secrets?{_COPY}\.(json|toml|ya?ml)
    | service[-_]account.*\.json ) {_COPY}""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_SECRET_PLACE = re.compile(
    rf"/({'|'.join(map(re.escape, CREDENTIAL_FOLDERS))}){_COPY}(/|$) | ^/proc/.*/environ$", re.IGNORECASE | re.VERBOSE
)

CONFIGURATION = (
    *(".git", ".gitconfig", ".gitmodules", ".githooks", ".husky", ".pre-commit-config.yaml"),
    *(".claude", ".agents", ".swarm", ".codex", ".gemini", ".cursor", ".vscode", ".idea", ".mcp.json"),
    *("AGENTS.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md", ".cursorrules"),
    *(".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile", "config.fish"),
    *(".zshrc", ".zshenv", ".zprofile", ".zlogin", ".tmux.conf", ".ripgreprc"),
    *(
        f"{dot}lefthook{local}{ending}"
        for dot, local, ending in product(("", "."), ("", "-local"), (".yml", ".yaml", ".toml", ".json"))
    ),
    *(".lefthook", ".overcommit.yml", ".huskyrc", ".lintstagedrc", ".lintstagedrc.json", "lint-staged.config.js"),
    *(".gitlab-ci.yml", ".circleci", ".travis.yml", ".buildkite", ".drone.yml", ".woodpecker", ".woodpecker.yml"),
    *("Jenkinsfile", "azure-pipelines.yml", "bitbucket-pipelines.yml", ".devcontainer", ".devcontainer.json"),
    *("sitecustomize.py", "usercustomize.py", "pyvenv.cfg", ".pdbrc", ".gdbinit", ".yarnrc", ".yarnrc.yml"),
    *(".pnpmfile.cjs", "bunfig.toml", ".mvn", "mise.toml", ".mise.toml", ".direnv", "opencode.json", ".opencode"),
    *(".vimrc", ".exrc", ".nvim.lua", ".dir-locals.el", ".zed", ".windsurf", ".worktreeinclude"),
)
_CONFIGURATION = frozenset(name.lower() for name in CONFIGURATION)


_CONFIGURATION_WITHIN = {
    **dict.fromkeys((".github", ".gitea", ".forgejo"), ("workflows", "actions", "copilot-instructions.md")),
    ".cargo": ("config", "config.toml"),
    "bin": ("activate", "activate.fish"),
}
# Installed packages are code, as the project's own is. The sandbox leaves package managers free to replace them.
PACKAGE_FOLDERS = ("node_modules", "site-packages", "dist-packages")
HOLDS_CONFIGURATION = tuple(name for name in _CONFIGURATION_WITHIN if name.startswith("."))
_in_secret_folder = lru_cache(maxsize=256)(_SECRET_PLACE.search)
_LAST_NAMES = {"environ", *(folder.rpartition("/")[2] for folder in CREDENTIAL_FOLDERS)}


def is_secret(path: str | Path) -> bool:
    """It is asked of every file that a search could reach, so the folder's part of the answer is kept."""
    folder, _, name = (text := str(path)).rpartition("/")
    if _in_secret_folder(folder) or (name.casefold() in _LAST_NAMES and _SECRET_PLACE.search(text)):
        return True
    return bool(SECRET_NAME.fullmatch(name)) and not os.path.isdir(text)  # a virtualenv is often called .env


def is_configuration_entry(folder_name: str, name: str) -> bool:
    """Python runs the `.pth` files in site-packages whenever it starts."""
    folder_name, name = folder_name.lower(), name.lower()
    is_start_up_file = name.endswith(".pth") and folder_name in ("site-packages", "dist-packages")
    return name in _CONFIGURATION or name in _CONFIGURATION_WITHIN.get(folder_name, ()) or is_start_up_file


def is_configuration(path: Path, cwd: Path) -> bool:
    parts = (cwd.name, *path.relative_to(cwd).parts) if path.is_relative_to(cwd) else path.parts
    return path.suffix.lower() == ".pth" or any(is_configuration_entry(*pair) for pair in pairwise(parts))


def _within(path: Path | str, folder: Path) -> bool:
    return f"{path}/".startswith(f"{folder}/".replace("//", "/"))


class PathJudge:
    """Verdicts here are those of `default` and `acceptEdits`; the other modes are applied on top."""

    def __init__(self, policy: Policy, roots: Roots) -> None:
        self.policy, self.roots = policy, roots
        self.allow = [parse_rule(rule) for rule in policy.allow]
        self.deny = [parse_rule(rule) for rule in policy.deny]
        self._swarm_home = str(roots.swarm_home).casefold()
        self.hides_files = any(parse_rule(rule).names("Read") for rule in policy.deny + policy.ask)

    @cached_property
    def with_ask_rules_denying(self) -> "PathJudge":
        """An ask rule covers whatever it would as a deny rule."""
        return PathJudge(replace(self.policy, deny=self.policy.ask, ask=()), self.roots)

    def once_approved(self, tool: str, target: Target) -> "PathJudge":
        """For a search of a folder that an ask rule covers, which would otherwise pass over all that is in it."""
        covering = [
            rule for rule in self.policy.ask if PathJudge(Policy(deny=(rule,)), self.roots).denial(tool, target)
        ]
        return PathJudge(replace(self.policy, ask=tuple(r for r in self.policy.ask if r not in covering)), self.roots)

    def _must_ask(self, tool: str, target: Target) -> bool:
        return bool(self.policy.ask and self.with_ask_rules_denying.denial(tool, target, by_path_only=True))

    def is_in_working_folder(self, path: Path) -> bool:
        return _within(path, self.roots.cwd) and not self.is_swarms(path) and not _within(path, self.roots.scratch)

    def is_inside(self, path: Path) -> bool:
        """In the working folder or in scratch, and none of swarm's own files."""
        return _within(path, self.roots.scratch) or self.is_in_working_folder(path)

    def is_swarms(self, path: Path | str) -> bool:
        roots = self.roots
        # In any case, which is all one on a Mac.
        if not _within(str(path).casefold(), Path(self._swarm_home)) or _within(path, roots.scratch):
            return False
        return not (_within(roots.cwd, roots.swarm_home / "worktrees") and _within(path, roots.cwd))

    def may_read(self, path: Path, cwd: Path | None = None) -> bool:
        return self.read("Read", Target.of(path, cwd or self.roots.cwd)).outcome == "allow"

    def is_guarded(self, path: Path | str, tool: str = "Read") -> bool:
        """Whether a file met inside a folder that may be searched must be passed over. It is not a link."""
        if not (self.hides_files or is_secret(path) or str(path).casefold().startswith(self._swarm_home)):
            return False
        target = Target(Path(path), Path(path))
        if self.denial(tool, target) or self._must_ask(tool, target):
            return True
        return (is_secret(path) or self.is_swarms(path)) and self.read(tool, target).outcome != "allow"

    def denial(self, tool: str, target: Target, *, by_path_only: bool = False) -> Verdict | None:
        for rule in self.deny:
            if not rule.names(tool):
                continue
            matches = (self.denied_by[rule].match(composed(str(path))) for path in (target.given, target.real))
            if any(matches) if rule.pattern else not by_path_only:
                return Verdict("deny", f"the rule {rule.text}", f"{target.given} is off limits.")
        return None

    @cached_property
    def denied_by(self) -> dict[Rule, re.Pattern[str]]:
        """The paths that each deny rule for files covers."""
        folders = (self.roots.cwd, self.roots.project or self.roots.cwd)
        return {
            rule: rule.denied_paths(folders) for rule in self.deny if rule.pattern and rule.tool in READERS + WRITERS
        }

    @property
    def is_held_read_only(self) -> bool:
        """The sandbox then lets this agent change nothing that it could not without one."""
        is_denied = any(rule.pattern is None and rule.names("Edit") for rule in self.deny)
        is_limited = any(parse_rule(rule).tool in WRITERS for limit in self.policy.limits for rule in limit)
        return self.policy.mode in ("plan", "dontAsk") or not self.policy.has_edit_tools or is_denied or is_limited

    def read(self, tool: str, target: Target) -> Verdict:
        if denial := self.denial(tool, target):
            return denial
        if self._must_ask(tool, target):
            return Verdict("ask", "", "an ask rule covers it")
        path = target.real
        if is_secret(path) or is_secret(target.given):
            return self._by_rule(tool, target, "it may hold secrets", is_secret)
        if self.is_inside(path) or any(_within(path, folder) for folder in self.roots.readable + self.roots.skills):
            return Verdict("allow", "the project's bounds")
        return self._by_rule(tool, target, "it is outside the project")

    def write_denial(self, tool: str, target: Target) -> Verdict | None:
        # An edit would show the file's content in its errors, so what may not be read may not be written.
        return self.denial(tool, target) or self.denial("Read", target, by_path_only=True)

    def write(self, tool: str, target: Target) -> Verdict:
        path, cwd = target.real, self.roots.cwd
        for worktree, name in self.policy.conflicts:
            if path == Path(worktree, name):
                as_its_owner = PathJudge(replace(self.policy, conflicts=()), replace(self.roots, cwd=Path(worktree)))
                return as_its_owner.write(tool, target)
        if self.is_swarms(path):
            return Verdict("deny", "swarm", f"The team's own files are not for editing. Use {self.roots.scratch}.")
        if denial := self.write_denial(tool, target):
            return denial
        if _within(path, self.roots.scratch):
            return Verdict("allow", "scratch")

        def is_delicate(path: Path) -> bool:
            return is_configuration(path, cwd) or is_secret(path)

        if is_delicate(path) or is_delicate(target.given):
            return self._by_rule(tool, target, "it is configuration or may hold secrets", is_delicate)
        if not _within(path, cwd):
            return self._by_rule(tool, target, "it is outside the working folder", lambda start: start != cwd)
        if self.policy.mode == "acceptEdits":
            return Verdict("allow", "mode acceptEdits")
        if self.policy.sandbox and self.policy.mode != "dontAsk":
            return Verdict("allow", "the sandbox")
        return self._by_rule(tool, target, "it changes a file")

    def _by_rule(
        self, tool: str, target: Target, why: str, is_special: Callable[[Path], bool] | None = None
    ) -> Verdict:
        """A special path is opened only by a rule that spells its special part out, not by a wildcard."""
        cwd = self.roots.cwd

        def opens(rule: Rule) -> bool:
            if not rule.opens(tool) or (rule.pattern and not rule.matches_path(target.real, cwd)):
                return False
            return is_special is None or is_special(rule.fixed_start(cwd)) or rule.pattern == target.real.name

        if rule := next(filter(opens, self.allow), None):
            return Verdict("allow", f"the rule {rule.text}")
        inside = _within(target.real, cwd) and target.real != cwd
        spelt = f"./{target.real.relative_to(cwd)}" if inside else f"/{target.real}"
        # A rule for a folder covers all that is in it, which only a search has shown to the person.
        if (target.real.is_dir() and tool not in ("Glob", "Grep")) or spelt != spelt.strip():
            return Verdict("ask", "", why)
        family = "Edit" if tool == "Write" else tool
        pattern = "".join(glob.escape(c) if c in "*?[]{}\\" else c for c in spelt)
        return Verdict("ask", "", why, rules=(f"{family}({pattern})",))
