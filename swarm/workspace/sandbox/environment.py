"""What a sandboxed command gets of the person's variables and tool settings: all but the credentials."""

import re
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

_SECRET_NAME = re.compile(
    r"TOKEN(?!IZER)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|APIKEY|ACCESSKEY|PRIVATE|WEBHOOK|COOKIE|^AWS_SESSION|^OP_SESSION"
    r"|(^|_)(KEYS?|PASS|PWD|AUTH|AUTHORIZATION|PAT|DSN|SK|JWT|BEARER|HEADERS?)($|_)|^BW_SESSION|^GIT_CONFIG_(COUNT|VALUE|PARAM)",
    re.IGNORECASE,
)
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s@]+@")
_SECRET_VALUE = re.compile(
    r"://[^/\s@]*(:[^/\s@]*|[^/\s@]{20})@|-----BEGIN|(?i:password|accountkey|token|secret)="
    r"|^(?=.*[0-9])(?=.*[A-Za-z])[\w+=.-]{32,}$|^(?=.*[0-9])(?=.*[A-Z])[A-Za-z0-9][A-Za-z0-9+/]{39,}=*$|^(AKIA|ASIA)[A-Z0-9]{16}$"
)
_SECRET_LINE = re.compile(
    r"(?im)^[^=\n]*(token|password|passwd|_auth|extraheader|secret|api-?_?key|smtppass)[\w-]*[ \t]*=.*\n?"
)
_LEADS_OUTSIDE = re.compile(r"(?i)(https?|all|no|ftp)_proxy|npm_config_(https_)?proxy|XDG_RUNTIME_DIR|TE?MP")
# Package managers find their mirrors in these, and git its user.
SETTINGS = (
    *(".gitconfig", ".config/git/config", ".npmrc", ".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml"),
    *(".cargo/config.toml", ".cargo/config"),
)
_CACHES = {
    "XDG_CACHE_HOME": "",
    "npm_config_cache": "npm",
    "npm_config_store_dir": "pnpm",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "YARN_CACHE_FOLDER": "yarn",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "CARGO_HOME": "cargo",
}


def withheld_variables(env: Mapping[str, str], passed: Collection[str]) -> list[str]:
    """Those whose name or value looks like a credential. `passed` are patterns for those that the person lets in."""
    return [
        name
        for name, value in env.items()
        if (_SECRET_NAME.search(name) or _SECRET_VALUE.search(value))
        and not any(fnmatchcase(name, pattern) for pattern in passed)
    ]


def sandbox_variables(env: Mapping[str, str], passed: Collection[str], proxy_port: int) -> dict[str, str]:
    withheld, proxy = withheld_variables(env, passed), f"http://127.0.0.1:{proxy_port}"
    kept = {name: value for name, value in env.items() if name not in withheld and not _LEADS_OUTSIDE.fullmatch(name)}
    kept |= {name: str(Path.home().resolve() / ".cache" / folder) for name, folder in _CACHES.items()}
    for name, value in {
        "http_proxy": proxy,
        "https_proxy": proxy,
        "no_proxy": "localhost,127.0.0.1,::1,0.0.0.0",
    }.items():
        kept[name] = kept[name.upper()] = value
    return (
        kept
        | {"TMPDIR": "/tmp", "NODE_USE_ENV_PROXY": "1", "UV_LINK_MODE": "copy", "NO_UPDATE_NOTIFIER": "1"}
        | {
            "npm_config_update_notifier": "false",  # each of these would cost the person a question
            "npm_config_audit": "false",
        }
    )


def without_logins(settings: str) -> str:
    return _LOGIN_IN_URL.sub(lambda login: "git@" if login[0] == "git@" else "", _SECRET_LINE.sub("", settings))


def seed_cargo_home(own: Path, persons: Path) -> None:
    """cargo writes to its home, so an agent has its own. It begins with the crates that the person has."""
    own.mkdir()
    with suppress(OSError):
        shutil.copytree(persons / "registry/index", own / "registry/index")
        shutil.copytree(persons / "registry/cache", own / "registry/cache", copy_function=_link)
        shutil.copytree(persons / "git/db", own / "git/db", copy_function=shutil.copy)
    for name in ("config.toml", "config"):
        if (persons / name).exists():
            (own / name).symlink_to(persons / name)


def _link(source: str, destination: str) -> None:
    Path(destination).symlink_to(source)
