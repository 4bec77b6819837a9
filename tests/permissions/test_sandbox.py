import shutil
import socket
import sys

import pytest

from swarm.launcher.client import address
from swarm.testing import call
from world import BIN, SILENCE, until


def test_without_bubblewrap_the_sandbox_is_refused(world):
    assert "bubblewrap" in world.error("run", "Go", "--sandbox", env={"PATH": str(BIN)})


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_commands_run_confined_without_asking(world):
    world.repository({"a.txt": "a", "private/x": "hunter2", "frozen.txt": "ice", "AGENTS.md": "Be good"})
    world.write({"deep/.env": "hunter2", "../home/.ssh/id_rsa": "hunter2", "../home/other/notes": "hunter2"})
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(world.project / "dev.sock"))
    listener.listen()
    world.swarm("create", "--sandbox", "--deny", "Read(private/**)", "--deny", "Edit(frozen.txt)")
    world.write({"probe.py": "import socket, sys\nunix = '/' in sys.argv[1]\n"})
    with open(world.project / "probe.py", "a") as probe:
        probe.write("socket.socket(1 if unix else 2).connect(sys.argv[1] if unix else ('127.0.0.1', int(sys.argv[1])))")
    tmux_socket = world.tmux("display", "-p", "#{socket_path}").strip()
    targets = [world.model.url.rpartition(":")[2], tmux_socket, address(world.folder), "./dev.sock"]
    works = ["echo $RANDOM > made", f"touch {world.folder}/scratch/note /tmp/own", "git status", f"{sys.executable} -V"]
    fails = ["touch .git/hooks/x", "echo x >> AGENTS.md", "f=frozen; echo x > $f.txt", "touch /usr/swarm-test"]
    fails += [f"cat {world.folder}/team.json", "mv .git g", *(f"{sys.executable} probe.py {t}" for t in targets)]
    hunt = f"grep -rs hunte[r]2 {world.root}; env | grep ANTHROPIC; touch ../escaped; true"
    calls = sum((call("Bash", command=command) for command in [*works, *fails, hunt]), SILENCE)
    outside = call("Bash", command="touch ../outside", dangerouslyDisableSandbox=True)
    world.model.script("alice", calls + call("Write", file_path="edited", content=""), outside)
    world.team.spawn("alice", "Go")
    results = world.calls("alice", 2).results
    assert [bool(r.get("is_error")) for r in results] == [False] * len(works) + [True] * len(fails) + [False] * 2, (
        results
    )
    assert all("Error: [Errno" in result["content"] for result in results[-6:-2])
    assert results[-2]["content"] == "(no output)"
    assert not (world.root / "escaped").exists()
    assert all(
        path.exists() for path in (world.project / "made", world.project / "edited", world.folder / "scratch/note")
    )
    assert "outside the sandbox" in world.request().text
    world.team.approve(world.request().id)
    until((world.root / "outside").exists)
