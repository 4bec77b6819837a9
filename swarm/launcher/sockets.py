"""The private Unix sockets over which members are started, and what travels on them."""

import json
import os
import socket
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import derived_id


def socket_folder() -> Path:
    # Not $TMPDIR or $XDG_RUNTIME_DIR: they differ between shells, and the latter goes at logout.
    folder = Path(f"/tmp/swarm-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode) or status.st_mode & 0o077:
        raise SwarmError(f"{folder} must be a folder that only you can open. Remove it and try again.")
    return folder


def address(team_root: Path, host: str | None = None) -> Path:
    """The launcher's socket, or that of a member's process. Hashed, because socket paths are short."""
    return socket_folder() / derived_id("", str(team_root), host, length=16)


def peer_address(team_root: Path) -> Path:
    """Where other teams and programs leave mail for the lead."""
    return address(team_root).with_suffix(".sock")


def listen(path: Path) -> socket.socket:
    """Only for whoever holds the lease that goes with the path."""
    path.unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    path.chmod(0o600)
    listener.listen(1024)
    return listener


@dataclass(frozen=True)
class SocketRequest:
    """One line in. A start is answered when the pane is open and when the member is ready."""

    op: Literal["start", "sweep", "refresh", "pane", "resized"]
    name: str = ""
    env: dict[str, str] = field(default_factory=dict)
    from_person: bool = False
    size: tuple[int, int] | None = None


@dataclass(frozen=True)
class SocketReply:
    stage: Literal["opened", "ready", "running", "failed"]
    error: str = ""


def encode(message: SocketRequest | SocketReply) -> bytes:
    return json.dumps(vars(message)).encode() + b"\n"
