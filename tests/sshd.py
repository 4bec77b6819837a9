"""A real sshd on loopback with throwaway keys. Its far side has a HOME and a SWARM_HOME of its own."""

import os
import shutil
import socket
import subprocess
from pathlib import Path

from world import BIN, free_port, until

SSHD = shutil.which("sshd", path="/usr/sbin:/usr/local/sbin:/usr/bin")


def start_sshd(world):
    """Makes `far` a host for this world's ssh, and `nowhere` one that refuses. Gives the far side's environment."""
    folder, port = world.root / "ssh", free_port()
    for part in (folder / "bin", folder / "home/.local/bin"):
        part.mkdir(parents=True)
    (folder / "home/.local/bin/swarm").symlink_to(BIN / "swarm")
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    far = {"HOME": str(folder / "home"), "SWARM_HOME": str(folder / "swarm"), "TMUX_TMPDIR": world.env["TMUX_TMPDIR"]}
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nPidFile none\n"
        f"StrictModes no\nUsePAM no\nPasswordAuthentication no\nSetEnv {' '.join(f'{k}={v}' for k, v in far.items())}\n"
    )
    (folder / "config").write_text(
        f"Host nowhere\n Port {free_port()}\nHost *\n HostName 127.0.0.1\n Port {port}\n IdentityFile {folder}/user\n"
        f" IdentitiesOnly yes\n UserKnownHostsFile {folder}/known\n StrictHostKeyChecking accept-new\n LogLevel error\n"
    )
    # ssh finds its configuration by the account's home, not by $HOME.
    (folder / "bin/ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/config "$@"\n')
    (folder / "bin/ssh").chmod(0o755)
    world.env["PATH"] = f"{folder}/bin:{world.env['PATH']}"
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    world.own(
        subprocess.Popen([SSHD, "-D", "-e", "-f", folder / "sshd_config"], env=world.env, stderr=subprocess.DEVNULL)
    )
    until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)
    return far
