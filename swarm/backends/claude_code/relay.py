"""What `claude` runs as each hook, and as its mail monitor: a pipe to the process that supervises it.

It is run by path and imports little, since every tool call waits for it.
"""

import os
import socket
import sys
import time


def main(address: str, monitor: str = "") -> None:
    deadline = time.monotonic() + 8
    while not os.path.exists(address) and time.monotonic() < deadline:  # a cleaner took it, and it is being made again
        time.sleep(0.1)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        connection.sendall(b"{}\n" if monitor else sys.stdin.buffer.read().replace(b"\n", b" ") + b"\n")
        answered = False
        for line in connection.makefile("rb"):
            answered = True
            sys.stdout.buffer.write(line)
            sys.stdout.buffer.flush()
    if not (answered or monitor):
        raise ConnectionError("no answer")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        print(f"swarm's gate cannot be reached: {error}", file=sys.stderr)
        sys.exit(2)  # which blocks the call, rather than letting it pass unjudged
