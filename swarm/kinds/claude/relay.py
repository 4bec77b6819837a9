"""What `claude` runs as each hook, and as its mail monitor: a pipe to the process that supervises it.

It is run by path and imports little, since every tool call waits for it.
"""

import socket
import sys


def main(address: str, monitor: str = "") -> None:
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
