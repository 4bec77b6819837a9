"""The real `claude`, from $SWARM_PEERS, set up in a world's throwaway HOME."""

import json
import os
import shutil
from pathlib import Path

PEERS = Path(os.environ.get("SWARM_PEERS", "/nonexistent"))
NODE = shutil.which("node")


def install_claude(world):
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert not routes, "claude is only run offline: use the make target"
    world.model.strict = False  # it uses beta fields
    world.env["PATH"] = f"{PEERS}/cc/node_modules/.bin:{world.env['PATH']}:{Path(NODE).parent}"
    settings = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [world.env["ANTHROPIC_API_KEY"][-20:]], "rejected": []},
        "projects": {str(world.project): {"hasTrustDialogAccepted": True}},
    }
    (world.home / ".claude.json").write_text(json.dumps(settings))
