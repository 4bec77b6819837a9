"""Opening, arranging and closing a team's panes.

Ids restart with the server and names match by prefix, so the session and its panes are found by their
tags each time.
"""

import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from swarm_panes import status_line
from swarm_panes.notifications import notify_clients
from swarm_panes.tmux import TIMEOUT, Command, Tmux, TmuxError, TmuxSilent, current_socket

READABLE = (38, 10)  # a pane with its border
ROOMY = 80  # columns, which the console gives up to no teammate
MOST_IN_A_WINDOW = 9
DETACHED_SIZE = (200, 50)
_FIELDS = (
    "session_name session_id window_id window_width window_height window_active window_zoomed_flag "
    "pane_id pane_active @swarm_team @swarm_member @swarm_size"
)
_WINDOW_OPTIONS = {
    "remain-on-exit": "off",
    "synchronize-panes": "off",
    "automatic-rename": "off",
    "allow-set-title": "on",
    "pane-border-status": "top",
    # A pane sets its own title to its state, which costs no tmux command.
    "pane-border-format": "#{?@swarm_member, #[fg=#{@swarm_color}#,bold]#{@swarm_member}#[default] #{pane_title} ,}",
}
_REPORT = ["-d", "-P", "-F", "#{pane_id}", "-c", "/"]


def _least_console_width(width: int) -> int:
    return max(READABLE[0], min(width // 2, ROOMY))


def window_capacity(width: int, height: int, *, with_console: bool) -> int:
    """Counting the console."""
    beside = width - _least_console_width(width) if with_console else width
    tiles = min(max(beside, 0) // READABLE[0] * (height // READABLE[1]), MOST_IN_A_WINDOW)
    return tiles + 1 if with_console else max(tiles, 1)


def _shares(start: int, length: int, count: int) -> list[tuple[int, int]]:
    """Equal parts with a border between them, each as its start and its length."""
    edges = [start + (length + 1) * part // count for part in range(count + 1)]
    return [(edges[part], edges[part + 1] - edges[part] - 1) for part in range(count)]


def _cell(x: int, y: int, width: int, height: int, parts: list[str] | None = None, brackets: str = "{}") -> str:
    if parts and len(parts) == 1:
        return parts[0]
    return f"{width}x{height},{x},{y}" + (brackets[0] + ",".join(parts) + brackets[1] if parts else ",0")


def _column_count(width: int, height: int, panes: int) -> int:
    """As few columns as will do, since text wants width more than height."""
    return min(math.ceil(panes / max(min(height // READABLE[1], 3), 1)), max(width // READABLE[0], 1))


def _console_width(width: int, height: int, others: int) -> int:
    """Three fifths beside one column and half beside more, as far as that leaves them readable."""
    count = _column_count(width - _least_console_width(width), height, others)
    wanted = width * 3 // 5 if count == 1 else width // 2
    return max(min(wanted, width - count * READABLE[0]), min(READABLE[0], width // 2))


def _columns(x: int, width: int, height: int, panes: int, count: int) -> list[str]:
    columns = []
    for number, (left, across) in enumerate(_shares(x, width, count)):
        rows = _shares(0, height, panes // count + (number < panes % count))
        columns.append(_cell(left, 0, across, height, [_cell(left, top, across, down) for top, down in rows], "[]"))
    return columns


def describe_layout(width: int, height: int, panes: int, *, with_console: bool) -> str:
    """The argument of select-layout: the console on the left, and the others tiled beside it."""
    if with_console and panes > 1:
        left = _console_width(width, height, panes - 1)
        count = _column_count(width - left, height, panes - 1)
        parts = [_cell(0, 0, left, height), *_columns(left + 1, width - left - 1, height, panes - 1, count)]
    else:
        parts = _columns(0, width, height, panes, _column_count(width, height, panes))
    layout, checksum = _cell(0, 0, width, height, parts), 0
    for byte in layout.encode():
        checksum = ((checksum >> 1) + ((checksum & 1) << 15) + byte) & 0xFFFF
    return f"{checksum:04x},{layout}"


@dataclass(frozen=True)
class Pane:
    session_name: str
    session: str
    window: str
    window_width: str
    window_height: str
    window_active: str
    window_zoomed: str
    id: str
    active: str
    team: str
    member: str
    arranged_for: str


Window = list[Pane]


def _size(window: Window) -> tuple[int, int]:
    return int(window[0].window_width), int(window[0].window_height)


class Session:
    def __init__(
        self,
        socket: str,
        team_id: str,
        team_name: str,
        console: str,
        popup: list[str],
        *,
        tiled: bool = True,
        timeout: float = TIMEOUT,
    ) -> None:
        self._popup = popup
        self._tmux = Tmux(socket, timeout)
        self.restore_socket = self._tmux.restore_socket
        self._team_id, self._console, self._tiled = team_id, console, tiled
        self._name = f"swarm-{team_name}"

    def panes(self) -> list[Pane]:
        """The team's own panes: not those that the person opened beside them."""
        return [pane for pane in self._all_panes() if pane.team == self._team_id and pane.member]

    def open(self, member: str, color: str, argv: list[str], size: tuple[int, int] | None = None) -> str:
        """Run a program in a new pane without moving the focus, and give the pane's id."""
        everything = self._all_panes()
        windows = self._windows(everything)
        returning = member == self._console and bool(windows) and self._tiled
        roomy = windows[0] if returning else next((w for w in windows if len(w) < self._capacity(w)), None)
        tags = {"@swarm_team": self._team_id, "@swarm_member": member, "@swarm_color": color}

        def tagging(target: str) -> list[Command]:
            return [["set-option", "-p", "-t", target, *tag] for tag in tags.items()]

        if roomy and not returning:  # the usual case, in one batch
            split = ["split-window", *_REPORT, "-f", "-t", roomy[-1].id, *argv]
            tiling = self._tiling(roomy, len(roomy) + 1)
            return self._tmux.run(split, *tagging(roomy[0].window + ".{bottom}"), *tiling)[0]
        if roomy:
            pane = self._tmux.run(["split-window", *_REPORT, "-f", "-b", "-t", roomy[0].id, *argv])[0]
        elif windows:
            where = ["-n", "more" if self._tiled else member, "-t", windows[0][0].session + ":"]
            pane = self._tmux.run(["new-window", *_REPORT, *where, *argv])[0]
        else:
            taken = any(pane.session_name == self._name for pane in everything)
            pane = self._new_session(f"{self._name}-{self._team_id}" if taken else self._name, argv, size)
            self._tmux.run(*status_line.commands_for(self._tmux, pane, self._popup))
        self._tmux.run(*tagging(pane), *_dressing(pane))
        if returning:
            self.arrange()
        return pane

    def close(self, members: set[str] | None = None) -> None:
        """Close some members' panes, or all, and arrange what is left."""
        with suppress(TmuxSilent):  # a pane closes by itself once the server goes on
            for pane in self.panes():
                if members is None or pane.member in members:
                    with suppress(TmuxError):  # it has closed by itself meanwhile
                        self._tmux.run(["kill-pane", "-t", pane.id])
        if members is not None:
            self.arrange()

    def arrange(self, *, only_if_resized: bool = False) -> None:
        """Move panes out of windows that are too full and into earlier ones with room, then tile."""
        with suppress(TmuxError):  # a pane has closed meanwhile, after which this is done again
            windows = self._windows(self._all_panes())
            if only_if_resized and all(w[0].arranged_for == str(_size(w)) for w in windows[:1]):
                return  # the person has zoomed a pane or dragged a border, and that is theirs to keep
            for _ in range(2 * sum(map(len, windows))):
                if not (move := self._next_move(windows)):
                    break
                self._tmux.run(*move)
                windows = self._windows(self._all_panes())
            if windows:
                self._tmux.run(*(command for window in windows for command in self._tiling(window, len(window))))

    def show_waiting(self, count: int) -> None:
        with suppress(TmuxError):  # the session is closing
            for pane in self.panes()[:1]:
                self._tmux.run(["set-option", "-t", pane.session, "@swarm_asks", str(count)])

    def open_popup(self, member: str) -> bool:
        """False if there is no terminal to show it on."""
        for pane in self.panes():
            if pane.member == member and self._tmux.run(["list-clients", "-t", pane.session]):
                self._tmux.run(
                    ["run-shell", "-bC", "-t", pane.id, status_line.popup_command(self._popup).replace("#", "##")]
                )
                return True
        return False

    def notify(self, text: str) -> None:
        with suppress(TmuxError):  # with no server, nobody is attached
            console = next((pane.window for pane in self.panes() if pane.member == self._console), None)
            notify_clients(self._tmux, text, console)

    def attach_argv(self) -> list[str]:
        """The command that shows the session: it switches if this process is in the same server."""
        panes = self.panes()
        if not panes:
            raise TmuxError(
                f"The tmux server on {self._tmux.socket} has none of the team's panes. If that socket was removed and "
                "another server took its place, `swarm shutdown` and `swarm resume` move the team there."
            )
        verb = "switch-client" if self.surrounds_us() else "attach-session"
        return self._tmux.argv([verb, "-t", panes[0].session])

    def surrounds_us(self) -> bool:
        return current_socket() == self._tmux.socket

    def _has_console(self, window: Window) -> bool:
        return window[0].member == self._console

    def _capacity(self, window: Window) -> int:
        return window_capacity(*_size(window), with_console=self._has_console(window)) if self._tiled else 1

    def _tiling(self, window: Window, panes: int) -> list[Command]:
        described = describe_layout(*_size(window), panes, with_console=self._has_console(window))
        shape = described if panes <= self._capacity(window) else "tiled"
        target = ["-t", window[0].window]
        commands = [["select-layout", *target, shape], ["set-option", "-w", *target, "@swarm_size", str(_size(window))]]
        return [*commands, ["resize-pane", "-Z", *target]] if window[0].window_zoomed == "1" else commands

    def _next_move(self, windows: list[Window]) -> list[Command] | None:
        """Never the pane that the person may be typing in."""
        for number, window in reversed(list(enumerate(windows))):
            focused = window[0].window_active == "1"
            movable = [p for p in window if p.member not in ("", self._console) and not (focused and p.active == "1")]
            too_full = len(window) > self._capacity(window)
            others = [w for w in (windows if too_full else windows[:number]) if len(w) < self._capacity(w)]
            if movable and others and (too_full or not focused):
                join = ["join-pane", "-d", "-f", "-s", movable[-1].id, "-t", others[0][-1].id]
                return [join, *self._tiling(others[0], len(others[0]) + 1)]
            if movable and too_full:
                name = ["-n", "more" if self._tiled else movable[-1].member, "-t", window[0].session + ":"]
                return [["break-pane", "-d", "-s", movable[-1].id, *name], *_dressing(movable[-1].id)]
        return None

    def _new_session(self, name: str, argv: list[str], size: tuple[int, int] | None) -> str:
        Path(self._tmux.socket).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        width, height = size or DETACHED_SIZE
        sized, target = ["-x", str(width), "-y", str(height)], ["-t", f"={name}:"]
        create = ["new-session", *_REPORT, "-s", name, "-n", "team", *sized, *argv]
        # In the same batch, or a `destroy-unattached on` of the person's ends the session at once.
        options = [["set-option", *target, "destroy-unattached", "off"]]
        # tmux 3.2 ignores the size for the first window. Resizing would pin it, so that is undone.
        options += [["resize-window", *target, *sized], ["set-option", "-wu", *target, "window-size"]]
        try:
            return self._tmux.run(create, *options)[0]
        except TmuxError as error:
            if "server exited" not in str(error):
                raise
            return self._tmux.run(create, *options)[0]  # we met the old server as its last session ended

    def _windows(self, panes: list[Pane]) -> list[Window]:
        """Every pane of each window that holds one of the team's, in the team's own session."""
        ours = [pane for pane in panes if pane.team == self._team_id]
        home = next((pane.session for pane in ours if pane.session_name.startswith(self._name)), None)
        windows: dict[str, dict[str, Pane]] = defaultdict(dict)
        for pane in panes:
            if pane.session == (home or (ours and ours[0].session)):
                windows[pane.window][pane.id] = pane
        return [[*w.values()] for w in windows.values() if any(p.team == self._team_id for p in w.values())]

    def _all_panes(self) -> list[Pane]:
        template = "\t".join(f"#{{{field}}}" for field in _FIELDS.split())
        try:
            lines = self._tmux.run(["list-panes", "-a", "-F", template])
        except TmuxSilent:
            raise
        except TmuxError:
            return []  # no server; if the cause is another, opening a pane reports it
        return [Pane(*line.split("\t")) for line in lines]


def _dressing(pane: str) -> list[Command]:
    return [["set-option", "-wq", "-t", pane, *option] for option in _WINDOW_OPTIONS.items()]
