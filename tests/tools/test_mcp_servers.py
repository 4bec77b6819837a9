"""Real MCP servers are slow, loose with schemas, and need their environment."""

import asyncio
import json
import sys
from pathlib import Path

import pytest

from swarm.config.mcp_servers import McpServer
from swarm.testing import call

ODD = str(Path(__file__).with_name("odd_mcp_server.py"))


@pytest.fixture
def run(world):
    servers = {"odd": {"command": sys.executable, "args": [ODD]}}
    servers["bare"] = {"command": sys.executable, "args": [ODD, "--no-tools"]}
    world.write({"mcp.json": json.dumps({"mcpServers": servers})})
    return lambda *steps: world.run(*steps, options=("--mcp-config", "mcp.json", "--allow", "mcp__odd"))


def test_keys_that_the_api_rejects_are_renamed_and_reach_the_server_as_they_were(run):
    def query(request):
        schema = next(tool for tool in request.body["tools"] if tool["name"] == "mcp__odd__query")["input_schema"]
        (required,), inner = schema["required"], next(iter(schema["properties"]["page"]["properties"]))
        assert schema["$defs"][schema["properties"]["same"]["$ref"].removeprefix("#/$defs/")] == {"type": "string"}
        return call("mcp__odd__query", **{required: "a eq 1", "page": {inner: 3}})

    (result,) = run(query)
    assert json.loads(result["content"]) == {"$filter": "a eq 1", "page": {"ids[]": 3}}


def test_an_error_with_images_is_told_as_one(run):
    (result,) = run(call("mcp__odd__fails"))
    said, image, text = result["content"]
    assert said["text"] == "The call failed."
    assert image["type"] == "image"
    assert "No such button" in text["text"]
    assert "left out" in text["text"]


def test_instructions_and_structured_content_reach_the_model(world, run):
    (result,) = run(call("mcp__odd__rows"))
    assert result["content"] == 'Found 1 row.\n{"rows": [{"id": 7}]}'
    assert "Always query before you count." in world.model.requests[0].system


def test_a_server_gets_what_it_needs_of_the_environment_and_no_token(world, run):
    needed = {"https_proxy": "http://127.0.0.1:9", "NODE_EXTRA_CA_CERTS": "/ca", "LC_TIME": "C", "VIRTUAL_ENV": "/env"}
    world.env |= needed | {"GITHUB_TOKEN": "hunter2"}
    (result,) = run(call("mcp__odd__env"))
    env = json.loads(result["content"])
    assert needed.items() <= env.items()
    assert not {"GITHUB_TOKEN", "ANTHROPIC_API_KEY"} & env.keys()


def test_a_server_that_is_busy_with_a_long_call_is_not_taken_for_lost(world, monkeypatch):
    from swarm.tools import mcp_client  # here, since every worker would take a second to load it

    reports = []

    async def session():
        server = McpServer(command=sys.executable, args=[ODD])
        setting = mcp_client.ServerSetting(lambda: world.project, {}, {"SWARM_LIFE": "test"}, is_required=True)
        watched = mcp_client.McpConnection("odd", server, setting, reports.append)
        monkeypatch.setattr(mcp_client, "PING_EVERY", 0.05)
        running = asyncio.create_task(watched.run())
        await watched.tried.wait()
        monkeypatch.setattr(mcp_client, "SERVER_TIMEOUT", 1)
        results = [await watched.call("slow", {"seconds": seconds}) for seconds in (2.5, 0)]
        running.cancel()
        await asyncio.wait([running])
        return {result.content[0].text for result in results}

    assert len(asyncio.run(session())) == 1
    assert reports == []
