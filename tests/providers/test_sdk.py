import subprocess
import sys

import pytest


def printed(world, code, **env):
    return subprocess.check_output([sys.executable, "-c", code], env=world.environment(env), text=True).strip()


NAMES = """
import importlib
for package in ("anthropic.types", "anthropic.types.beta", "anthropic.resources", "anthropic"):
    module = importlib.import_module(package)
    for name in sorted(NAMES[package]):
        print(package, name, getattr(getattr(module, name), "__qualname__", ""))
"""


@pytest.mark.slow
def test_every_name_of_the_sdk_is_there_when_it_is_loaded_on_demand(world):
    listing = "import anthropic, sys\nNAMES = {p: [n for n in vars(sys.modules[p]) if n[0] != '_'] for p in %r}"
    listing %= ["anthropic.types", "anthropic.types.beta", "anthropic.resources", "anthropic"]
    names, *expected = printed(world, f"{listing}\nprint(NAMES){NAMES}").split("\n")
    (world.project / "lazily.py").write_text(f"import swarm.providers.anthropic_sdk\nNAMES = {names}{NAMES}")
    assert printed(world, "import lazily").split("\n") == expected
    assert len(expected) > 2000


def test_a_call_loads_no_cloud_client(world):
    code = "import asyncio, sys, swarm.providers.anthropic as w\n"
    code += "asyncio.run(w.AnthropicProvider.warm_up()); print(*sys.modules)"
    loaded = printed(world, code).split()
    assert "anthropic.resources.messages" in loaded
    assert [name for name in loaded if name.startswith(("anthropic.resources.beta", "anthropic._cloud"))] == []


def test_the_sdks_own_logging_still_works(world):
    code = "import logging, swarm.providers.anthropic_sdk; print(logging.getLogger('anthropic').level)"
    assert printed(world, code, ANTHROPIC_LOG="debug") == "10"
