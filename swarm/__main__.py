"""The `swarm` command's entry point, and the one place where an error is printed."""

import gc
import os
import sys

from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.text import visible


def main() -> None:
    wanted = next(iter(sys.argv[1:]), None)
    gc.set_threshold(100_000)  # loading makes no garbage, and looking for it is a tenth of a short command's time
    if wanted in ("start", "create"):  # first, so that the launcher loads on another core while this does
        from swarm.launcher.daemon import start_daemon

        start_daemon()
    from swarm.cli import build

    app = build(wanted)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    status: object = 0
    try:
        app(prog_name="swarm")
    except SystemExit as ending:
        status = ending.code
    except BrokenPipeError:
        status = 1
    except (SwarmError, OSError) as error:
        print(f"swarm: {visible(explain(error))}", file=sys.stderr)
        status = error.exit_status if isinstance(error, SwarmError) else 1
    try:
        sys.stdout.flush()
    except OSError:
        status = 1
    os._exit(status if isinstance(status, int) else 0)  # unloading takes as long as the work, or far longer


if __name__ == "__main__":
    main()
