"""What a sandboxed command gets of the person's variables and tool settings: all but the credentials."""

import re
import shutil
from collections.abc import Collection, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

_SECRET_NAME = re.compile(
    r"""(?<!TIK)TOKEN(?!IZER|S) | SECRET | PASSW | PASSPHRASE | CREDENTIAL | APIKEY | ACCESSKEY | PRIVATEKEY | WEBHOOK
    | COOKIE | (?<!BY)(?<!COM)(?<!ASK)PASS$ | ^(AWS|OP|BW)_SESSION | ^GIT_CONFIG_(COUNT|VALUE|PARAM)
    | (^|_) (KEYS?|PASS|PWD?|AUTH|AUTHORIZATION|PAT|DSN|SK|JWT|BEARER|HEADERS?) ($|_)""",
    re.IGNORECASE | re.VERBOSE,
)
_SWITCH = re.compile(r"|true|false|yes|no|on|off|[0-9]{1,3}", re.IGNORECASE)
_LOGIN_IN_URL = re.compile(r"(?<=://)(?!git@)[^/\s]+@")
_HOLDS_A_SECRET = r"""://[^/\s]*(:[^/\s]*|[^/\s]{20})@ | \w:[^/\s]+@tcp\(
    | -----BEGIN | hooks\.slack\.com/ | /api/webhooks/
    | (?i: \bbearer\ \S | (password|passwd|\bpwd|[a-z]_?key|token|secret|\bsig)"?\ *[=:]\ *\S )"""
_IS_A_KEY = r"""^(?=[\w+=.-]{32,}$) .*(?=[A-Za-z]*[0-9])(?=[0-9]*[A-Za-z])[A-Za-z0-9]{20} | ^(AKIA|ASIA)[A-Z0-9]{16}$
    | ^(?=.*[0-9])(?=.*[A-Z])[A-Za-z0-9][A-Za-z0-9+/]{39,}=*$"""
_SECRET_VALUE = re.compile(f"{_HOLDS_A_SECRET} | {_IS_A_KEY}", re.VERBOSE)
_SECRET_LINE = re.compile(
    rf"(?i:^[^=]*(token|password|passwd|_auth|extraheader|secret|api-?_?key|smtppass)[\w-]*\s*=) | {_HOLDS_A_SECRET}",
    re.VERBOSE,
)
_PROXY_LINE = re.compile(r"\s*(https?[-_.])?proxy\s*[=:]", re.IGNORECASE)  # which would override ours
_NAMES_A_MIRROR = re.compile(r"(?i)(PIP|UV)_\w*INDEX\w*|npm_config_registry|GOPROXY")
_LEADS_OUTSIDE = re.compile(r"(?i)(https?|all|no|ftp|pip|cargo_http|npm_config(_https)?)_proxy|XDG_RUNTIME_DIR|TE?MP")
# Package managers find their mirrors in these, and git its user.
SETTINGS = (
    *(".gitconfig", ".config/git/config", ".npmrc", ".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml"),
    *(".cargo/config.toml", ".cargo/config"),
)
_CACHES = {
    "XDG_CACHE_HOME": "",
    "npm_config_cache": "npm",
    "pnpm_config_store_dir": "pnpm",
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
        if not _SWITCH.fullmatch(value)
        and (_SECRET_NAME.search(name) or (_SECRET_VALUE.search(value) and not name.endswith("PATH")))
        and not any(fnmatchcase(name, pattern) for pattern in passed)
    ]


def _is_mirror(name: str, passed: Collection[str]) -> bool:
    """It loses only its login, or packages would come from the public registry."""
    return bool(_NAMES_A_MIRROR.fullmatch(name)) and not any(fnmatchcase(name, pattern) for pattern in passed)


def sandbox_variables(env: Mapping[str, str], passed: Collection[str], proxy_port: int) -> dict[str, str]:
    env = {name: _LOGIN_IN_URL.sub("", value) if _is_mirror(name, passed) else value for name, value in env.items()}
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
    lines = _LOGIN_IN_URL.sub("", settings).splitlines(keepends=True)
    return "".join(line for line in lines if not (_SECRET_LINE.search(line) or _PROXY_LINE.match(line)))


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
