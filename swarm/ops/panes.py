"""A team's tmux session."""

import sys
from contextlib import suppress

from swarm.launcher.client import SocketRequest, tell_if_running
from swarm.state.members import console_of, is_alive, stored_state
from swarm_panes.session import Session
from swarm_panes.tmux import TIMEOUT, TmuxError, check_version, usual_socket
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER
from swarm_teamfiles.store import Store


def require_tmux() -> None:
    check_version()


def session_of(store: Store, timeout: float = TIMEOUT) -> Session:
    """A team stays on the server where its first pane opened."""
    team = store.read()
    if team.tmux_socket is None:
        with store.edit() as team:
            team.tmux_socket = team.tmux_socket or usual_socket()
    socket, tiled = str(team.tmux_socket), team.layout == "panes"
    settings = [f"SWARM_HOME={store.paths.home}", f"SWARM_TEAM={team.name}", f"SWARM_MEMBER={USER}"]
    review = ["env", *settings, sys.executable, "-P", "-m", "swarm", "review"]
    return Session(socket, team.id, team.name, console_of(team).name, review, tiled=tiled, timeout=timeout)


def open_review(store: Store, name: str) -> None:
    if not (store.read().tmux_socket and session_of(store).open_popup(name)):
        raise SwarmError(f"No terminal is attached through tmux. In another, run: swarm review -t {store.name}")


def notify(store: Store, text: str) -> None:
    if store.read().tmux_socket:
        session_of(store, timeout=0.5).notify(f"swarm {store.name}: {text}")


def restore_socket(store: Store) -> None:
    """Of the tmux server that shows the team, if any member is running in it."""
    team = store.read()
    if team.tmux_socket and any(stored_state(store, m.name).pane and is_alive(store, m.name) for m in team.members):
        session_of(store).restore_socket()


def close_panes(store: Store) -> None:
    if store.read().tmux_socket:
        with suppress(TmuxError):
            session_of(store, timeout=1).close()


def attach_command(store: Store) -> tuple[list[str], bool]:
    session = session_of(store)
    return session.attach_argv(), session.surrounds_us()


def rearrange(store: Store) -> None:
    """After the terminal was resized. The launcher does it, since it is what opens and closes panes."""
    tell_if_running(store.paths, SocketRequest("resized"))
