"""Opening, tiling and closing a team's panes.

Ids restart with the server and names match by prefix, so the session and its panes are found by their
tags each time.
"""

import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from swarm_panes.tmux import Command, Tmux, TmuxError, current_socket

READABLE = (38, 10)
DETACHED_SIZE = (200, 50)
_FIELDS = "session_name session_id window_id window_width window_height pane_id @swarm_team @swarm_member"
# A pane sets its own title to its state, which costs no tmux command.
_BORDER = "#{?@swarm_member, #[fg=#{@swarm_color}#,bold]#{@swarm_member}#[default] #{pane_title} ,}"
_WINDOW_OPTIONS = {
    "remain-on-exit": "off",
    "synchronize-panes": "off",
    "automatic-rename": "off",
    "allow-set-title": "on",
    "pane-border-status": "top",
    "pane-border-format": _BORDER,
}


@dataclass(frozen=True)
class Pane:
    session_name: str
    session: str
    window: str
    window_width: str
    window_height: str
    id: str
    team: str
    member: str


def fits(panes: int, width: int, height: int) -> bool:
    """Whether so many panes are readable in tmux's tiled layout."""
    rows = math.ceil(math.sqrt(panes))
    columns = math.ceil(panes / rows)
    return width // columns >= READABLE[0] and height // rows >= READABLE[1]


def _tile(window: str, panes: int, width: int) -> Command:
    side_by_side = panes == 2 and width // 2 >= READABLE[0]
    return ["select-layout", "-t", window, "even-horizontal" if side_by_side else "tiled"]


class Session:
    def __init__(self, socket: str, team_id: str, team_name: str) -> None:
        self._tmux = Tmux(socket)
        self._team_id = team_id
        self._name = f"swarm-{team_name}"

    def panes(self) -> list[Pane]:
        """The team's own panes: not those that the person opened beside them."""
        return [pane for pane in self._all_panes() if pane.team == self._team_id and pane.member]

    def open(self, member: str, color: str, argv: list[str], size: tuple[int, int] | None = None) -> str:
        """Run a program in a new pane without moving the focus, and give the pane's id."""
        everything = self._all_panes()
        windows = self._windows(everything)
        report = ["-d", "-P", "-F", "#{pane_id}", "-c", "/"]
        roomy = next((w for w in windows if fits(len(w) + 1, int(w[0].window_width), int(w[0].window_height))), None)
        if roomy:
            last = roomy[-1]
            split = ["split-window", *report, "-f", "-t", last.id, *argv]
            pane = self._tmux.run(split, _tile(last.window, len(roomy) + 1, int(last.window_width)))[0]
        elif windows:
            pane = self._tmux.run(["new-window", *report, "-n", "more", "-t", windows[0][0].session + ":", *argv])[0]
        else:
            taken = any(pane.session_name == self._name for pane in everything)
            pane = self._new_session(f"{self._name}-{self._team_id}" if taken else self._name, report, argv, size)
        tags = {"@swarm_team": self._team_id, "@swarm_member": member, "@swarm_color": color}
        self._tmux.run(
            *(["set-option", "-p", "-t", pane, *tag] for tag in tags.items()),
            *(["set-option", "-wq", "-t", pane, *option] for option in _WINDOW_OPTIONS.items() if not roomy),
        )
        return pane

    def close(self, members: set[str] | None = None) -> None:
        """Close some members' panes, or all, and tile what is left."""
        for pane in self.panes():
            if members is None or pane.member in members:
                with suppress(TmuxError):  # it has closed by itself meanwhile
                    self._tmux.run(["kill-pane", "-t", pane.id])
        if members is not None and (windows := self._windows(self._all_panes())):
            with suppress(TmuxError):  # likewise a whole window
                self._tmux.run(*(_tile(w[0].window, len(w), int(w[0].window_width)) for w in windows))

    def attach_argv(self) -> list[str]:
        """The command that shows the session: it switches if this process is in the same server."""
        panes = self.panes()
        if not panes:
            raise TmuxError("The team has no tmux session. Bring it back with `swarm resume`.")
        verb = "switch-client" if self.surrounds_us() else "attach-session"
        return self._tmux.argv([verb, "-t", panes[0].session])

    def surrounds_us(self) -> bool:
        return current_socket() == self._tmux.socket

    def _new_session(self, name: str, report: list[str], argv: list[str], size: tuple[int, int] | None) -> str:
        Path(self._tmux.socket).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        width, height = size or DETACHED_SIZE
        create = ["new-session", *report, "-s", name, "-n", "team", "-x", str(width), "-y", str(height), *argv]
        # In the same batch, or a `destroy-unattached on` of the person's ends the session at once.
        keep = ["set-option", "-t", f"={name}:", "destroy-unattached", "off"]
        try:
            return self._tmux.run(create, keep)[0]
        except TmuxError as error:
            if "server exited" not in str(error):
                raise
            return self._tmux.run(create, keep)[0]  # we met the old server as its last session ended

    def _windows(self, panes: list[Pane]) -> list[list[Pane]]:
        """Every pane of each window that holds one of the team's."""
        windows: dict[str, dict[str, Pane]] = defaultdict(dict)
        for pane in panes:
            windows[pane.window][pane.id] = pane
        return [[*w.values()] for w in windows.values() if any(p.team == self._team_id for p in w.values())]

    def _all_panes(self) -> list[Pane]:
        template = "\t".join(f"#{{{field}}}" for field in _FIELDS.split())
        try:
            lines = self._tmux.run(["list-panes", "-a", "-F", template])
        except TmuxError:
            return []  # no server; if the cause is another, opening a pane reports it
        return [Pane(*line.split("\t")) for line in lines]
