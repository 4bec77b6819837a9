import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

from swarm.testing import call
from world import free_port, is_running, until

SERVER = str(Path(__file__).with_name("mcp_server.py"))
WHOAMI = call("mcp__local__whoami")


def test_mcp_tools_pass_the_gates_and_a_lost_server_comes_back(world):
    port = free_port()
    subprocess.Popen([sys.executable, SERVER, str(port)], env=world.env, stderr=subprocess.DEVNULL)
    local = {"command": sys.executable, "args": [SERVER], "env": {"GREETING": "${LANG}-${NONE:-default}"}}
    world.write(
        {"mcp.json": json.dumps({"mcpServers": {"local": local, "web": {"url": f"http://127.0.0.1:{port}/mcp"}}})}
    )
    until(lambda: socket.socket().connect_ex(("127.0.0.1", port)) == 0)

    def add(request):
        return call(next(name for name in request.tools if name.startswith("mcp__web__add_up")), a=2, b=40)

    world.model.script("alice", WHOAMI, add)
    world.swarm("create", "--mcp-config", "mcp.json", "--allow", "mcp__local")
    world.team.spawn("alice", "Go")
    pid, *seen = world.calls("alice", 2).new.split()
    assert seen == ["C.UTF-8-default", "None"]
    assert '"b": 40' in world.request().text
    world.team.approve(world.request().id)
    assert world.calls("alice", 3).new == "42"
    world.swarm("wait")  # monitors do not count as work
    assert [task["status"] for task in world.json("tasks", "list") if task["id"][0] == "m"] == ["running"] * 2

    os.kill(int(pid), signal.SIGKILL)
    until(lambda: len(world.mail("user", "notice")) == 2)
    assert ["is lost" in m["text"] for m in world.mail("user", "notice")] == [True, False]
    world.model.script("alice", WHOAMI)
    world.team.send("alice", "Again")
    second = int(world.calls("alice", 5).new.split()[0])
    assert second != int(pid)
    world.swarm("shutdown")
    assert not is_running(second)


def test_a_server_that_cannot_start_fails_the_start(world):
    world.write(
        {
            "mcp.json": '{"mcpServers": {"broken": {"command": "no-such-program"}}}',
            "bad.json": '{"mcpServers": {"x": {}}}',
        }
    )
    assert "MCP server broken did not start" in world.swarm("run", "Go", "--mcp-config", "mcp.json", status=1).stderr
    assert "mcpServers.x" in world.swarm("run", "Go", "--mcp-config", "bad.json", status=1).stderr
    assert world.json("teams") == []
