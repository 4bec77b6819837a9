import gc
import os
from contextlib import ExitStack

import pytest
from hypothesis import settings

import warm
from swarm.launcher import daemon
from world import World

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


def pytest_configure(config):
    """The workers learn the warm server's address from the environment."""
    if warm.IS_AVAILABLE and not hasattr(config, "workerinput"):
        resources = ExitStack()
        config.add_cleanup(resources.close)
        os.environ["PYTEST_WARM_SERVER"] = resources.enter_context(warm.serving())
    if measurement := warm.measure_coverage():
        config.add_cleanup(measurement.save)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What collecting loads stays to the end, so looking through it for garbage only takes time."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture
def world(monkeypatch, request):
    """This process gets the clean environment too, so the Python API is as isolated as the commands."""
    warm_server = os.environ.get("PYTEST_WARM_SERVER")
    if warm_server and not request.node.get_closest_marker("cold"):
        monkeypatch.setattr(daemon, "subprocess", warm.forking_from(warm_server))
        world = World(warm_server)
    else:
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
