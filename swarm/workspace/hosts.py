"""Reaching `swarm` on another machine: through the system's ssh, or a launch command from config.toml."""

import json
import re
import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from swarm.config.settings import HostConfig, load_config
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.programs import trusted_environment
from swarm_teamfiles.text import headline

PROTOCOL = 3

_SSH = ["ssh", "-T", "-oBatchMode=yes", "-oConnectTimeout=6", "-oServerAliveInterval=10", "-oServerAliveCountMax=3"]


class RemoteError(SwarmError):
    """The other side has answered, so nothing is in doubt."""


def host_config(home: Path, host: str) -> HostConfig:
    if not re.fullmatch(r"\w[\w.@-]{0,250}", host, re.ASCII):
        raise SwarmError(f"{headline(host, 60)!r} is not a host. Give a name as you would to ssh.")
    return load_config(home).hosts.get(host, HostConfig())


def command_for(home: Path, host: str, service: str) -> list[str]:
    """Nothing of a message or a call is ever in it: those travel on standard input."""
    config = host_config(home, host)
    if config.launch:
        launch = shlex.split(config.launch) if isinstance(config.launch, str) else config.launch
        return [*launch, *shlex.split(config.swarm), "serve", service]
    # A command over ssh gets no login PATH, and ~/.local/bin is where pipx and uv put programs.
    return [*_SSH, "--", host, f'env PATH="$PATH:$HOME/.local/bin" {config.swarm} serve {service}']


def is_reply(line: bytes) -> bool:
    """A shell's start-up files may print things first."""
    return line.startswith(b'{"swarm":')


def failure(host: str, status: int | None, complaint: str) -> SwarmError:
    said = headline(" ".join(complaint.split()[-40:]), 300)
    if status in (126, 127) or "No such file" in said:
        return SwarmError(
            f"swarm could not be run on {host} ({said}). Install it, or set hosts.{host}.swarm in config.toml."
        )
    return SwarmError(f"The link to {host} failed: {said or f'exit status {status}'}")


def result_of(host: str, line: bytes) -> Any:
    reply = json.loads(line)
    if reply["swarm"] != PROTOCOL:
        raise SwarmError(
            f"swarm on {host} speaks protocol {reply['swarm']}, and this one {PROTOCOL}. Install one version on both."
        )
    if "error" in reply:
        raise RemoteError(f"On {host}: {reply['error']}")
    return reply["result"]


def frame(**fields: object) -> bytes:
    return json.dumps({"swarm": PROTOCOL, **fields}).encode() + b"\n"


def ask_once(home: Path, host: str, service: str, env: Mapping[str, str], **request: object) -> Any:
    timeout = host_config(home, host).timeout
    try:
        done = subprocess.run(
            command_for(home, host, service),
            input=frame(**request),
            env=trusted_environment(env),
            capture_output=True,
            timeout=timeout,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise SwarmError(f"{host} did not answer within {timeout:g} s.") from None
    except OSError as error:
        raise SwarmError(f"{error.filename} could not be run: {error.strerror}.") from None
    for line in filter(is_reply, done.stdout.splitlines(keepends=True)):
        if line.endswith(b"\n"):
            return result_of(host, line)
    raise failure(host, done.returncode, done.stderr.decode(errors="replace"))
