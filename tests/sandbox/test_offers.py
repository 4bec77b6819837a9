"""One answer is enough: the wider step that a request offers, and switching the sandbox of a running team."""

import sys

import pytest

from swarm.testing import call, say
from world import until

WRITE = call("Write", file_path="a", content="a")
ESCAPE = call("Bash", command="touch made ../escaped; true")


def asks(world, name, *calls):
    world.model.script(name, *calls, say("Done"))
    world.team.spawn(name, "Go")
    return world.request(name)


@pytest.mark.parametrize(
    ("step", "offers"),
    [
        (WRITE, ["accept_edits", "sandbox"]),
        (call("Bash", command="mkdir x"), ["accept_edits", "sandbox"]),
        (ESCAPE, ["sandbox"]),
        (call("Write", file_path=".mcp.json", content=""), []),
        (call("Write", file_path="../outside", content=""), []),
        (call("Bash", command="git push"), []),
    ],
)
def test_a_request_offers_only_what_would_settle_it(world, step, offers):
    world.swarm("create", "--ask", "Bash(git push *)")
    request = asks(world, "alice", step)
    assert request.offers == offers
    if "accept_edits" not in offers:
        assert "does not offer" in world.error("approve", request.id, "--accept-edits")
        assert world.team.requests() == [request]


def test_accepting_all_edits_settles_everyones_and_leaves_commands_asking(world):
    world.swarm("create")
    first, _ = asks(world, "alice", WRITE, ESCAPE), asks(world, "bob", call("Write", file_path="b", content=""))
    assert "--accept-edits: accept all edits in the working folder" in world.swarm("requests").stdout
    assert "acceptEdits" in world.swarm("approve", first.id, "--accept-edits").stdout
    world.calls("bob", 2)
    assert "touch made" in world.request("alice").text
    assert world.team.rules() == []


@pytest.mark.parametrize("how", ["approve", "command", "key"])
def test_turning_the_sandbox_on_runs_the_waiting_commands_in_it(world, how):
    world.swarm("create")
    request, _ = asks(world, "alice", ESCAPE), asks(world, "bob", WRITE)
    if how == "key":
        world.shows("user", "b: turn the sandbox on")
        world.type("user", "b", "Enter")
    else:
        world.swarm(*(("sandbox", "on") if how == "command" else ("approve", request.id, "--sandbox")))
    assert "in a sandbox" in world.calls("alice", 2).text
    world.calls("bob", 2)
    assert sorted(path.name for path in world.project.iterdir()) == ["a", "made"]
    assert not (world.root / "escaped").exists()
    assert world.json("sandbox") == {"sandbox": True}
    assert "mode default, sandboxed" in world.swarm("status").stdout
    world.swarm("sandbox", "off")
    assert asks(world, "carol", ESCAPE)


def test_the_config_key_is_the_default_for_new_teams(world):
    world.write({"../swarm/config.toml": "sandbox = true"})
    assert "sandboxed" in world.swarm("create").stdout
    assert "sandboxed" not in world.swarm("create", "other", "--no-sandbox").stdout


def test_an_agents_command_cannot_switch_the_sandbox(world):
    world.swarm("create", "--mode", "bypassPermissions")
    assert world.commands("alice", "swarm sandbox on")[0].failed
    assert not world.team.info.sandbox


def test_it_is_not_offered_where_it_does_not_work(world, monkeypatch):
    world.write({"../bin/bwrap": "#!/bin/sh\necho 'No permissions' >&2; exit 1"})
    (world.root / "bin/bwrap").chmod(0o755)
    world.env["PATH"] = f"{world.root}/bin:{world.env['PATH']}"
    monkeypatch.setenv("PATH", world.env["PATH"])
    world.swarm("create")
    assert asks(world, "alice", ESCAPE).offers == []
    assert "No permissions" in world.error("sandbox", "on")


def connect(world):
    """To the scripted server, which is on the machine's own loopback."""
    ask = f"import urllib.request as u; u.urlopen('{world.model.url}/x')"
    return call("Bash", command=f'no_proxy= NO_PROXY= {sys.executable} -c "{ask}" 2>&1 | tail -1', timeout=1500)


def test_a_command_waits_for_the_answer_about_a_host_for_longer_than_its_time_limit(world):
    world.swarm("create", "--sandbox", "--allow", "Network", "--mode", "bypassPermissions")
    request, address = asks(world, "alice", connect(world), connect(world)), world.model.url.removeprefix("http://")
    assert request.rules == [f"Network({address})"]
    world.reaches("alice", "waiting")
    world.error("wait", "--timeout", "2", status=124)
    world.team.approve(request.id)
    assert ["404" in world.calls("alice", count).results[0]["content"] for count in (2, 3)] == [True, True]
    world.team.deny(asks(world, "bob", connect(world), connect(world)).id, "Use the mock")
    assert f"The connection to {address} was refused" in world.calls("bob", 3).results[0]["content"]
    assert "Use the mock" in world.calls("bob", 2).new
    assert [rule.rule for rule in world.team.rules()] == ["Network"]


def test_a_command_that_gave_up_before_the_answer_is_told_to_run_again(world):
    world.swarm("create", "--sandbox")
    send = "exec 3<>/dev/tcp/127.0.0.1/${http_proxy##*:}; printf 'CONNECT 127.0.0.1:9 HTTP/1.0\\r\\n\\r\\n' >&3"
    request = asks(world, "alice", call("Bash", command=f"{send}; until [ -e go ]; do sleep 0.02; done; touch ended"))
    world.write({"go": ""})
    until(
        lambda: (
            (world.project / "ended").exists()
            and all(task.is_over for task in world.team.tasks() if task.type == "local_bash")
        )
    )
    world.team.approve(request.id, always=True)
    assert "127.0.0.1:9 has been allowed since" in world.calls("alice", 2).results[0]["content"]


def test_where_nobody_can_be_asked_a_host_is_refused_with_the_rule_that_would_allow_it(world):
    (result,) = world.run(connect(world), options=["--sandbox"], status=None)
    assert f"The rule Network({world.model.url.removeprefix('http://')}) would allow it" in result["content"]


def test_a_question_from_the_background_does_not_hold_up_a_command_that_has_ended(world):
    world.swarm("create", "--sandbox")
    retry = "until [ -e go ]; do sleep 0.02; done; while :; do curl -m 0.1 --noproxy '' http://127.0.0.1:9/; done"
    world.commands("alice", f"({retry}) &>/dev/null &")
    world.write({"go": ""})
    world.request()
    assert world.commands("alice", "sleep 0.5; echo done") == ["done"]
