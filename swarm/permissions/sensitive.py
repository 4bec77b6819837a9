"""Files that hold secrets, and files whose change would make something run later."""

import os
import re
from functools import lru_cache
from itertools import pairwise, product
from pathlib import Path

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
    *(".claude", ".swarm", ".codex", ".gemini", ".cursor", ".vscode", ".idea", ".mcp.json"),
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
    *(".vimrc", ".exrc", ".nvim.lua", ".dir-locals.el", ".zed", ".windsurf"),
)
_CONFIGURATION = frozenset(name.lower() for name in CONFIGURATION)


_CONFIGURATION_WITHIN = {
    **dict.fromkeys((".github", ".gitea", ".forgejo"), ("workflows", "actions", "copilot-instructions.md")),
    ".cargo": ("config", "config.toml"),
    "bin": ("activate", "activate.fish"),
}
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
