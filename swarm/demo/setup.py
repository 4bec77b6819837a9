"""Setting the demo up, following it, and taking it down."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from swarm.demo.story import GOAL, TESTS, THE_END, Story
from swarm.ops import create, shutdown
from swarm.ops.create import Settings
from swarm.providers.registry import without_credentials
from swarm.state.mail import inbox_of
from swarm.state.members import is_alive
from swarm.testing import ScriptedServer
from swarm_teamfiles.names import LEAD, USER
from swarm_teamfiles.schema import DEFAULT_MODEL
from swarm_teamfiles.store import Store


@contextmanager
def demo_team(pause: float) -> Iterator[Store]:
    """A team that is ready to open. Whatever happens, nothing of it is left afterwards."""
    with tempfile.TemporaryDirectory(prefix="swarm-") as folder, ScriptedServer(Story(pause)) as server:
        project = Path(folder, "demo")
        project.mkdir()
        for file in files(__package__).joinpath("sample").iterdir():
            (project / file.name.removesuffix(".txt")).write_bytes(file.read_bytes())
        env = without_credentials(os.environ) | server.env  # the person's own key is never sent, even to us
        env |= {
            "PATH": f"{Path(sys.executable).parent}:{os.environ.get('PATH', os.defpath)}",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        os.environ.clear()
        os.environ.update(env)
        settings = Settings(model=DEFAULT_MODEL, mode="acceptEdits")
        store = create.create_team(None, settings, cwd=project, lead=create.LeadSpec(GOAL), kind="demo")
        try:
            yield store
        finally:
            if store.paths.team_file.exists():
                person = store.read().person
                shutdown.shut_down(store, person, [], timeout=0, force=True)
                shutdown.delete(store, person)


def tests_pass(store: Store) -> bool:
    return subprocess.run(TESTS, shell=True, cwd=store.read().cwd, capture_output=True, check=False).returncode == 0


def is_over(store: Store) -> bool:
    return not is_alive(store, LEAD) or any(THE_END in message.text for message in inbox_of(store, USER).messages())
