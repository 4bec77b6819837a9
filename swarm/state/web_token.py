"""The token that opens the page. It is in SWARM_HOME, which no agent may read unasked."""

import secrets

from swarm_teamfiles.files import locked, make_private_folder, read_file, replace_file, size_of
from swarm_teamfiles.paths import swarm_home


def stored_token() -> str:
    """Empty if there is none."""
    path = swarm_home() / "web-token"
    return read_file(path).decode("utf-8-sig", "replace").strip() if size_of(path) else ""


def make_token(*, renew: bool) -> str:
    make_private_folder(swarm_home())
    with locked(swarm_home() / "web-token.lock"):
        if renew or not stored_token():
            replace_file(swarm_home() / "web-token", secrets.token_urlsafe(24))
        return stored_token()
