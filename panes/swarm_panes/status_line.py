"""A team's part of tmux's status line, and the key that opens its popup. What the person has set stays as it is."""

import shlex

from swarm_panes.tmux import Command, Tmux

POPUP_KEY = "C-q"
_WAITING = "#{?@swarm_asks,#[bg=yellow#,fg=black#,bold] #{@swarm_asks} waiting #[default] , }"
_MORE_HINTS = "o pane#{?#{==:#{session_windows},1},,#, n window}#, [ scroll#, "
_HINTS = "#{prefix} then #{?#{e|<:#{window_width},110},," + _MORE_HINTS + "}d detach "
_READ = "prefix prefix2 status status-style status-left status-left-length status-right status-right-length".split()
# Key tables belong to the whole server, so outside a team's panes the key is passed on.
_BINDING = [
    *("bind-key", "-n", POPUP_KEY, "if-shell", "-F", "#{&&:#{@swarm_member},#{@swarm_popup}}"),
    *("run-shell -bC '#{@swarm_popup}'", f"send-keys {POPUP_KEY}"),
]


def popup_command(argv: list[str]) -> str:
    return shlex.join(["display-popup", "-EE", "-d", "/", "-w", "100%", "-h", "100%", *argv])


def commands_for(tmux: Tmux, session: str, popup: list[str]) -> list[Command]:
    """What sets a new session up."""
    lines = tmux.run(*(["display-message", "-p", "-t", session, "=#{" + name + "}"] for name in _READ), ["list-keys"])
    theirs = {name: line.removeprefix("=") for name, line in zip(_READ, lines, strict=False)}
    bound = [line for line in lines[len(_READ) :] if line.split()[1:4] == ["-T", "root", POPUP_KEY]]
    has_key = POPUP_KEY not in (theirs["prefix"], theirs["prefix2"]) and all("@swarm_popup" in line for line in bound)
    hint = f"{POPUP_KEY} review" if has_key else "/queue to review"

    # tmux's own defaults say nothing that a pane's border does not, so they give way to our hints.
    left = "" if theirs["status-left"] in ("[#S] ", "[#{session_name}] ") else theirs["status-left"]
    right = "" if theirs["status-right"].endswith('pane_title}" %H:%M %d-%b-%y') else theirs["status-right"]
    options = {
        "status": "on" if theirs["status"] in ("off", "0") else theirs["status"],
        "status-left": _WAITING + left,
        "status-left-length": str(int(theirs["status-left-length"]) + 15),
        "status-right": f"{hint} {right}" if right else f"{hint} · {_HINTS}",
        "status-right-length": str(int(theirs["status-right-length"]) + 30),
        "@swarm_popup": popup_command(popup),
    }
    if theirs["status-style"] in ("bg=green,fg=black", "fg=black,bg=green"):
        options["status-style"] = "bg=colour236,fg=colour250"
    commands = [["set-option", "-t", session, *option] for option in options.items()]
    return [*commands, _BINDING] if has_key else commands
