"""A team's tmux session."""

from collections.abc import Iterator
from contextlib import contextmanager

from swarm_panes.session import Session
from swarm_panes.tmux import TmuxError, check_version, usual_socket
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.store import Store


@contextmanager
def tmux_errors() -> Iterator[None]:
    try:
        yield
    except TmuxError as error:
        raise SwarmError(str(error)) from error


def require_tmux() -> None:
    with tmux_errors():
        check_version()


def session_of(store: Store) -> Session:
    """A team stays on the server where its first pane opened."""
    team = store.read()
    if team.tmux_socket is None:
        with store.edit() as team:
            team.tmux_socket = team.tmux_socket or usual_socket()
    return Session(str(team.tmux_socket), team.id, team.name, team.console.name, tiled=team.layout == "panes")
