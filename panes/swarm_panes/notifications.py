"""The terminal's own notifications. They are escape sequences, so they cross SSH."""

import os
import time
from contextlib import suppress

from swarm_panes.tmux import Tmux

_FIELDS = "client_tty client_termname client_termtype client_flags client_activity client_control_mode window_id"
_WATCHING = 30  # seconds since the last key, within which someone who has the window before them needs no telling


def sequence_for(terminal: str, text: str) -> str:
    """One kind only, since a terminal that knows two would show both."""
    text = "".join(character for character in text if character.isprintable() and character != ";")
    if "kitty" in terminal:
        return f"\x1b]99;;{text}\x1b\\"
    if any(name in terminal for name in ("rxvt", "foot", "vte", "konsole")):
        return f"\x1b]777;notify;swarm;{text}\x1b\\"
    return f"\x1b]9;{text}\x1b\\"


def notify_clients(tmux: Tmux, text: str, shown_in: str | None) -> None:
    """Every terminal that is attached to the server, but one at which the person is using that window."""
    template = "\t".join(f"#{{{field}}}" for field in _FIELDS.split())
    for line in tmux.run(["list-clients", "-F", template]):
        tty, name, kind, flags, activity, is_control, window = line.split("\t")
        is_watching = window == shown_in and "focused" in flags and time.time() - int(activity) < _WATCHING
        if is_watching or is_control == "1":
            continue
        # Straight to the terminal: tmux passes on only what a visible pane writes, and by default not even that.
        with suppress(OSError), open(os.open(tty, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK), "wb", 0) as terminal:
            terminal.write(f"{sequence_for(f'{name} {kind}'.lower(), text)}\a".encode())
