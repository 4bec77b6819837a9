import os

import pytest
from hypothesis import settings

from world import World, start_warm_server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture
def world(monkeypatch):
    """This process gets the clean environment too, so the Python API is as isolated as the commands."""
    start_warm_server()
    world = World()
    for name in [name for name in os.environ if not name.startswith("PYTEST")]:
        monkeypatch.delenv(name)
    for name, value in world.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(world.project)
    yield world
    log = world.log()
    world.close()
    assert world.model.rejected == []
    assert "Traceback" not in log, log


@pytest.fixture
def team(world):
    """A team of files only, with two scripts in it."""
    from swarm import Team

    team = Team.create()
    team.join("ann")
    team.join("ben")
    return team


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("SWARM_NO_SKIPS") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("\nSWARM_NO_SKIPS is set, and a test was skipped.")
        session.exitstatus = 1
