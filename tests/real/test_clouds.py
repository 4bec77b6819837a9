"""What is particular to Bedrock, Vertex and Foundry. `make test-clouds` runs this, with no network."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from swarm.testing import call


@pytest.fixture(autouse=True)
def _offline(world):
    assert not Path("/proc/net/route").read_text().splitlines()[1:], "run only offline: use the make target"
    world.env |= {"ANTHROPIC_API_KEY": None, "AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}


@pytest.mark.parametrize(
    ("api", "switch", "sent", "small"),
    [
        ("bedrock", "BEDROCK", "us.anthropic.claude-sonnet-5-6", "us.anthropic.claude-haiku-5-5"),
        ("mantle", "MANTLE", "anthropic.claude-sonnet-5-6", "anthropic.claude-haiku-5-5"),
        ("vertex", "VERTEX", "claude-sonnet-5-6", "claude-haiku-5-5"),
        ("foundry", "FOUNDRY", "claude-sonnet-5-6", "claude-haiku-5-5"),
    ],
)
def test_claude_codes_variable_chooses_the_cloud_for_short_names_too(world, api, switch, sent, small):
    world.env |= world.model.env_for(api) | {f"CLAUDE_CODE_USE_{switch}": "1"}
    world.run(call("Agent", prompt="Look", model="haiku"), options=())
    assert {(request.api, request.body["model"]) for request in world.model.requests} == {(api, sent), (api, small)}


@pytest.mark.parametrize("api", ["bedrock", "vertex", "foundry"])
def test_anthropics_own_key_is_not_sent_to_a_cloud(world, api):
    world.env |= world.model.env_for(api) | {"ANTHROPIC_API_KEY": "only-for-anthropic"}
    world.run(options=("--model", f"{api}:sonnet"))
    assert "only-for-anthropic" not in str(world.model.requests[0].headers)


def test_bedrock_takes_a_profile_or_an_api_key(world):
    (world.home / ".aws").mkdir()
    (world.home / ".aws/credentials").write_text(
        "[work]\naws_access_key_id = FROMFILE\naws_secret_access_key = dummy\n"
    )
    world.env |= world.model.env_for("bedrock") | {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
    for env, expected in [
        ({"AWS_PROFILE": "work"}, "Credential=FROMFILE/"),
        ({"AWS_BEARER_TOKEN_BEDROCK": "t"}, "Bearer t"),
    ]:
        world.env |= env
        world.run(options=("--model", "bedrock:sonnet"))
        assert expected in world.model.requests[-1].headers["authorization"]


def test_vertex_logs_in_with_a_key_file_that_no_agent_can_read(world):
    class Tokens(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"access_token": "minted", "expires_in": 3600}')

    server = HTTPServer(("127.0.0.1", 0), Tokens)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    account = {"type": "service_account", "client_email": "a@example.com", "project_id": "scripted"}
    account["private_key"] = rsa.generate_private_key(65537, 2048).private_bytes(*form).decode()
    world.write({"plain-name.json": json.dumps(account | {"token_uri": f"http://127.0.0.1:{server.server_port}"})})
    world.env |= world.model.env_for("vertex") | {"CLOUDSDK_AUTH_ACCESS_TOKEN": None}
    world.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(world.project / "plain-name.json")
    steps = call("Read", file_path="plain-name.json") + call("Grep", pattern="PRIVATE")
    read, searched = world.run(steps, options=("--model", "vertex:sonnet"))
    server.shutdown()
    assert world.model.requests[0].headers["authorization"] == "Bearer minted"
    assert "Permission denied" in read["content"]
    assert searched["content"] == "No matches."


@pytest.mark.parametrize(
    ("api", "unset", "cause"),
    [
        ("bedrock", ["AWS_REGION"], "AWS_REGION"),
        ("bedrock", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "Log in with the AWS CLI"),
        ("vertex", ["ANTHROPIC_VERTEX_PROJECT_ID"], "ANTHROPIC_VERTEX_PROJECT_ID"),
        ("vertex", ["CLOUDSDK_AUTH_ACCESS_TOKEN"], "gcloud auth application-default login"),
        ("foundry", ["ANTHROPIC_FOUNDRY_API_KEY"], "ANTHROPIC_FOUNDRY_API_KEY"),
        ("foundry", ["ANTHROPIC_FOUNDRY_BASE_URL"], "ANTHROPIC_FOUNDRY_RESOURCE"),
    ],
)
def test_what_a_cloud_lacks_is_named_at_once(world, api, unset, cause):
    world.env |= world.model.env_for(api) | dict.fromkeys(unset)
    error = world.error("run", "Go", "--model", f"{api}:sonnet")
    assert cause in error
    assert "retrying" not in error
