"""Files that hold secrets, and files whose change would make something run later."""

import os
import re
from functools import lru_cache
from pathlib import Path

CREDENTIAL_FOLDERS = (
    *(".ssh", ".aws", ".gnupg", ".kube", ".docker", ".azure", ".password-store"),
    *(".config/gcloud", ".config/anthropic", ".config/gh", ".local/share/keyrings"),
)
SECRET_NAME = re.compile(
    r"""(?! .*\.(example|sample|template|dist|pub)$ | cacert\.pem$ )
    ( \.env([._-].*)? | .*\.env | \.envrc | id_(rsa|dsa|ecdsa|ed25519).* | ssh_host_.*_key
    | .*\.(pem|key|p12|p8|pfx|ppk|jks|keystore|kdbx|tfvars|tfstate)
    | \.(netrc|npmrc|pypirc|pgpass|git-credentials|htpasswd|vault-token) | \.claude\.json
    | \.?credentials(\.(json|toml|ya?ml|xml))? | secrets?\.(json|toml|ya?ml) | service[-_]account.*\.json )""",
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_SECRET_PLACE = re.compile(rf"/({'|'.join(map(re.escape, CREDENTIAL_FOLDERS))})(/|$)|^/proc/.*/environ$", re.I)
CONFIGURATION = (
    *(".git", ".gitconfig", ".gitmodules", ".githooks", ".husky", ".pre-commit-config.yaml"),
    *(".claude", ".swarm", ".codex", ".gemini", ".cursor", ".vscode", ".idea", ".mcp.json"),
    *("AGENTS.md", "CLAUDE.md", "CLAUDE.local.md", "GEMINI.md", ".cursorrules"),
    *(".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".profile", "config.fish"),
    *(".zshrc", ".zshenv", ".zprofile", ".zlogin", ".tmux.conf", ".ripgreprc"),
)
_CONFIGURATION = frozenset(name.lower() for name in CONFIGURATION)


_in_secret_folder = lru_cache(maxsize=256)(_SECRET_PLACE.search)
_LAST_NAMES = {"environ", *(folder.rpartition("/")[2] for folder in CREDENTIAL_FOLDERS)}


def is_secret(path: str | Path) -> bool:
    """It is asked of every file that a search could reach, so the folder's part of the answer is kept."""
    folder, _, name = (text := str(path)).rpartition("/")
    if _in_secret_folder(folder) or (name.casefold() in _LAST_NAMES and _SECRET_PLACE.search(text)):
        return True
    return bool(SECRET_NAME.fullmatch(name)) and not os.path.isdir(text)  # a virtualenv is often called .env


def is_configuration_name(name: str) -> bool:
    return name.lower() in _CONFIGURATION


def is_configuration(path: Path, cwd: Path) -> bool:
    parts = path.relative_to(cwd).parts if path.is_relative_to(cwd) else path.parts
    return any(map(is_configuration_name, parts))
