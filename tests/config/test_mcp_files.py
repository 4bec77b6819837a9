"""MCP files as people and editors write them."""

import json

import pytest

from swarm import SwarmError
from swarm.config.mcp_servers import expand_variables, load_mcp_servers

SERVER = {"command": "npx", "args": ["-y", "tool"], "env": {"DEBUG": "true"}}
PLAIN = json.dumps({"mcpServers": {"a": SERVER}}, indent=2)


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "mcp.json").write_text(content if isinstance(content, str) else json.dumps(content))
        servers = load_mcp_servers(tmp_path / "mcp.json")
        return {name: server.model_dump(exclude_defaults=True, exclude={"type"}) for name, server in servers.items()}

    return load


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff// Ours\n" + PLAIN.replace('"tool"', '"tool", /* pinned */').replace("\n", "\r\n"),
        {"servers": {"a": SERVER | {"type": "stdio"}}, "inputs": []},
        {"a": SERVER},
        {"mcp": {"servers": {"a": SERVER}}},
        {
            "mcp": {
                "a": {
                    "type": "local",
                    "command": ["npx", "-y", "tool"],
                    "environment": {"DEBUG": True},
                    "enabled": True,
                }
            }
        },
        {"context_servers": {"a": {"command": {"path": "npx", "args": ["-y", "tool"], "env": {"DEBUG": "true"}}}}},
        {"mcpServers": [{"name": "a", "transport": {"type": "stdio", **SERVER}}]},
        {
            "mcpServers": {
                "_comment": "Ours",
                "a": {"command": "npx -y tool", "env": {"DEBUG": True, "X": None}, "url": ""},
            }
        },
        {"mcpServers": {"a": SERVER | {"headers": None, "autoApprove": []}, "b": {"disabled": True}}},
    ],
)
def test_each_editors_form_gives_the_same_server(load, content):
    assert load(content) == {"a": SERVER}


@pytest.mark.parametrize(
    "entry",
    [{"type": "streamableHttp", "url": "u"}, {"serverUrl": "u"}, {"httpUrl": "u"}, {"type": "remote", "url": "u"}],
)
def test_each_name_for_an_address_works(load, entry):
    assert load({"mcpServers": {"a": entry}}) == {"a": {"url": "u"}}


@pytest.mark.parametrize("content", ["", "{}", '{"mcpServers": null}'])
def test_an_empty_file_has_no_servers(load, content):
    assert load(content) == {}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"mcpServers": {', "not valid JSON: line 1"),
        ("[]", "must hold an object"),
        ({"name": "package"}, "has no mcpServers"),
        ({"servers": {"a": {"url": "u", "headers": {"K": "${input:key}"}}}}, "only VS Code can ask"),
        ({"mcpServers": {"a": {"type": "ws", "url": "u"}}}, "mcpServers.a: type"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(load, content, cause):
    with pytest.raises(SwarmError, match=cause):
        load(content)


def test_each_editors_variables_are_filled_in(tmp_path):
    text = "${A} ${env:A} {env:A} ${B:-b} ${workspaceFolder}"
    assert expand_variables(text, {"A": "a"}, tmp_path) == f"a a a b {tmp_path}"
