"""Setting the demo up, following it, and taking it down."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from swarm import LeadSpec, Settings, Team
from swarm.demo.story import GOAL, TESTS, THE_END, Story
from swarm.providers.registry import without_credentials
from swarm.testing import ScriptedServer
from swarm_teamfiles.names import LEAD, USER
from swarm_teamfiles.schema import DEFAULT_MODEL


@contextmanager
def demo_team(pause: float) -> Iterator[Team]:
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
        team = Team.create_with(settings, None, LeadSpec(GOAL), cwd=project, kind="demo").acting_as(USER)
        try:
            yield team
        finally:
            if team.path.exists():
                team.delete(force=True)


def tests_pass(team: Team) -> bool:
    return subprocess.run(TESTS, shell=True, cwd=team.info.cwd, capture_output=True, check=False).returncode == 0


def is_over(team: Team) -> bool:
    if team.member_status(LEAD).state in ("stopped", "crashed"):
        return True
    return any(entry.inbox == USER and THE_END in entry.message.text for entry in team.mail_log().fresh())
