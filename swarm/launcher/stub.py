"""What a pane runs: it hands its terminal to the launcher, then waits as `cat` until its member ends.

It is run by path, without `site`, and imports only built-in modules, so that it starts in milliseconds.
"""

import _socket
import fcntl
import os
import sys
import termios


def main(address: str, greeting: str) -> None:
    os.write(1, b"\x1b]2;starting\x1b\\")
    connection = _socket.socket(_socket.AF_UNIX)
    connection.connect(address)
    sys.modules["_signal"].signal(1, 1)  # ignore SIGHUP, which giving up a terminal sends
    fcntl.ioctl(0, termios.TIOCNOTTY)
    line = greeting.replace("$TERM", os.environ.get("TERM", "screen")).encode() + b"\n"
    connection.sendmsg([line], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, (0).to_bytes(4, sys.byteorder))])
    os.dup2(connection.fileno(), 0)
    os.execve("/bin/cat", ["cat"], {}) if os.path.exists("/bin/cat") else os.read(0, 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
