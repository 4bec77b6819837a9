import json
import shutil
import sys
from pathlib import Path

import pytest

from sshd import SSHD, start_sshd
from swarm.testing import call
from world import BIN, SILENCE, is_running, until

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not SSHD, reason="needs an OpenSSH server")]


def configure(world, text):
    (world.root / "swarm").mkdir(exist_ok=True)
    (world.root / "swarm/config.toml").write_text(text)


def test_the_bridge_delivers_once_even_if_the_link_is_cut_in_mid_send(world, team):
    far = start_sshd(world)
    world.swarm("create", "there", "--no-console", env=far)
    text = "$(touch pwned) '; é\nsecond line"
    world.swarm("send", "bridge:far/there/lead", text, "--as", "ann")
    (message,) = world.json("inbox", "-t", "there", env=far)
    assert message["text"] == text
    assert message["from"].startswith("bridge:")
    assert message["from"].endswith("/project/ann")
    refusal = world.error("send", "bridge:far/there/ghost", "x")
    assert "no member 'ghost'" in refusal
    assert "again" not in refusal
    assert "a pipe" in world.error("serve", "tools")
    assert "not a host" in world.error("send", "bridge:-oProxyCommand=x/there/lead", "x")
    assert "refused" in world.error("send", "bridge:nowhere/there/lead", "x")

    # The far end of the link is killed: once half-way through the text, and once after it was stored.
    for cut in (f"head -c 99 | {BIN}/swarm $@ >/dev/null", f"{BIN}/swarm $@ >/dev/null"):
        world.write({"cut.sh": f"{cut}\nkill -9 $PPID\n"})
        configure(world, f'hosts.far.swarm = "sh {world.project}/cut.sh"')
        assert "--id once" in world.error("send", "bridge:far/there/lead", "Important " * 50, "--id", "once")
    configure(world, "")
    assert world.json("send", "bridge:far/there/lead", "Important " * 50, "--id", "once")["outcome"] == "duplicate"
    assert len(world.json("inbox", "-t", "there", env=far)) == 1

    (result,) = world.run(call("SendMessage", to="bridge:far/there/lead", message="Without asking"))
    assert "leaves the team" in result["content"]
    assert world.json("inbox", "-t", "there", env=far) == []


def test_a_bad_host_is_a_clear_error_and_leaves_no_member(world, team):
    start_sshd(world)
    world.write({"newer.py": 'print(\'{"swarm": 99, "error": "x"}\')'})
    configure(world, f'hosts.bare.swarm = "no-swarm"\nhosts.newer.swarm = "{sys.executable} {world.project}/newer.py"')
    cases = {
        "nowhere": "refused",
        "bare": "Install it",
        "newer": "protocol 99",
        "far:/no/such": "no folder",
        "-x": "not a host",
    }
    for host, complaint in cases.items():
        assert complaint in world.error("spawn", "alice", f"--on={host}")
    assert world.member("alice") is None
    assert world.panes() == {}


def test_a_remote_teammate_is_judged_there_asks_here_and_reconnects(world):
    there = Path(start_sshd(world)["HOME"], "work")
    there.mkdir()
    (there / ".claude").mkdir()
    files = {"a.txt": "one\n", "AGENTS.md": "Far rules", "../secret": "x", "denied": "x"}
    for name, text in (
        files | {".claude/settings.json": json.dumps({"permissions": {"deny": ["Read(denied)"]}})}
    ).items():
        (there / name).write_text(text)
    (there / "link").symlink_to("../secret")
    looks = [call("Read", file_path="a.txt"), call("Grep", pattern="one"), call("Bash", command="pwd; cat a.txt")]
    looks += [call("Read", file_path="denied"), call("Write", file_path=str(world.folder / "scratch/n"), content="n")]
    world.model.script(
        "alice", sum(looks, SILENCE), call("Read", file_path="link"), call("Write", file_path="a.txt", content="two\n")
    )
    world.swarm("create", "--allow", "Bash(sh *)")
    world.swarm("spawn", "alice", "Go", "--on", "far:work")
    request = world.calls("alice", 2)
    assert [result["content"] for result in request.results[:3]] == ["     1\tone", "a.txt:1:one", f"{there}\none"]
    assert "Read(denied)" in request.results[3]["content"]
    assert "Far rules" in request.system
    assert "secret) on far" in world.request().text
    assert (world.folder / "scratch/n").exists()
    world.team.deny(world.request().id)
    world.calls("alice", 3)
    assert "-one\n+two" in world.request().text
    world.model.script("alice", call("Bash", command="sh -c 'setsid sleep 600 & echo $! > p; mv p pid; wait'"))
    world.model.script("alice", call("Bash", command="sh -c 'cat a.txt; env | grep -c ANTHROPIC'"))
    world.team.approve(world.request().id)

    until((there / "pid").exists)
    next(process for process in world.processes() if process.name() == "ssh").kill()
    assert "interrupted, outcome unknown" in world.calls("alice", 5).new
    assert world.calls("alice", 6).new.startswith("two\n0")
    until(lambda: not is_running(int((there / "pid").read_text())))
    assert [task["id"][0] for task in world.json("tasks", "list") if task["type"] == "remote_agent"] == ["r"]
    assert "on far" in world.error("undo", "alice")
    assert "on far" in world.error("changes", "alice")
    world.swarm("shutdown")
    assert not any(process.name() == "ssh" for process in world.processes())


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_a_sandbox_on_another_machine_keeps_its_tmp_and_has_its_hosts_asked_about(world):
    start_sshd(world)
    world.swarm("create", "--sandbox")
    send = "exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}; "
    send += "printf 'CONNECT 127.0.0.1:9 HTTP/1.0\\r\\n\\r\\n' >&3; head -1 <&3"
    world.model.script(
        "alice", call("Bash", command=f"echo kept > /tmp/a; {send}"), call("Bash", command=f"cat /tmp/a; {send}")
    )
    world.swarm("spawn", "alice", "Go", "--on", f"far:{world.project}")
    world.team.approve(world.request().id)
    assert "has been allowed since" in world.calls("alice", 2).results[0]["content"]
    assert world.calls("alice", 3).results[0]["content"].startswith("kept\nHTTP/1.1 502")
