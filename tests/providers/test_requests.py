"""The first request works: the model's name, what the model takes, and the way to the server."""

import socket
import ssl
import struct
import subprocess
import threading
from contextlib import suppress
from shutil import which

import pytest

from swarm.testing import fail, say


def first_request(world, *options):
    world.run(options=options)
    return world.model.requests[0].body


@pytest.mark.parametrize(
    ("options", "env", "sent"),
    [
        (("--model", "sonnet"), {}, "claude-sonnet-5-6"),
        ((), {"ANTHROPIC_MODEL": "opus"}, "claude-opus-5-6"),
        (("--model", "Opus[1m]"), {}, "claude-opus-5-6"),
        (("--model", "haiku"), {"ANTHROPIC_DEFAULT_HAIKU_MODEL": "my-small"}, "my-small"),
    ],
)
def test_a_short_name_is_resolved(world, options, env, sent):
    world.env |= env
    assert first_request(world, *options)["model"] == sent


@pytest.mark.parametrize(
    ("model", "effort", "thinks", "most"),
    [
        ("claude-sonnet-5-6", "xhigh", True, 64_000),
        ("claude-sonnet-4-6", "high", True, 64_000),
        ("claude-opus-4-5-20251101", "high", False, 64_000),
        ("claude-opus-4-1", None, False, 32_000),
        ("claude-sonnet-4-20250514", None, False, 64_000),
        ("anthropic/claude-haiku-4.5", None, False, 64_000),
    ],
)
def test_a_model_is_sent_only_what_it_takes(world, model, effort, thinks, most):
    body = first_request(world, "--model", model, "--effort", "xhigh")
    assert body.get("output_config", {}).get("effort") == effort
    assert ("thinking" in body) == thinks
    assert body["max_tokens"] == most
    assert world.json("cost", "-t", "project-run")["cost_usd"] > 0


def test_the_models_api_says_what_an_unknown_model_takes(world):
    world.model.models["house"] = world.model.describe("claude-haiku-4-5") | {"max_tokens": 4096}
    body = first_request(world, "--model", "house", "--effort", "high")
    assert body["max_tokens"] == 4096
    assert not {"thinking", "output_config"} & body.keys()


def test_a_setting_that_a_server_turns_down_is_left_out(world):
    complaints = ["thinking: unknown field", "effort is not supported", "max_tokens: 64000 > 8192, the most allowed"]
    world.run(*(fail(400, "invalid_request_error", text) for text in complaints), options=("--effort", "high"))
    body = world.model.requests[-1].body
    assert body["max_tokens"] == 8192
    assert not {"thinking", "output_config"} & body.keys()


def test_resume_changes_the_model_of_a_live_agent(world):
    world.swarm("create", "--no-console")
    world.team.spawn("alice", "Go")
    world.settle()
    world.swarm("resume", "--model", "opus")
    world.team.send("alice", "Again")
    assert world.calls("alice", 2).body["model"] == world.member("alice").model == "claude-opus-5-6"


def serve(handle):
    """Gives the port on loopback."""
    listener = socket.create_server(("127.0.0.1", 0))

    def accept():
        while True:
            threading.Thread(target=quietly, args=(listener.accept()[0],), daemon=True).start()

    def quietly(connection):
        with connection, suppress(OSError):
            handle(connection)

    threading.Thread(target=accept, daemon=True).start()
    return listener.getsockname()[1]


def test_a_socks_proxy_carries_the_requests(world):
    carried = []

    def copy(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)

    def socks(client):
        client.recv(16)
        client.sendall(b"\5\0")
        carried.append(port := struct.unpack(">H", client.recv(300)[-2:])[0])
        client.sendall(b"\5\0\0\1" + bytes(6))
        with socket.create_connection(("127.0.0.1", port)) as server:
            threading.Thread(target=copy, args=(server, client), daemon=True).start()
            copy(client, server)

    world.env |= {"ALL_PROXY": f"socks5://127.0.0.1:{serve(socks)}", "no_proxy": None}
    world.model.script("lead", say("Through"))
    world.swarm("start", "Go")
    world.calls("lead")
    assert set(carried) == {int(world.model.url.rpartition(":")[2])}


@pytest.mark.parametrize(
    ("env", "complaint"),
    [
        ({"ALL_PROXY": "socks4://127.0.0.1:1"}, "proxy"),
        ({"SSL_CERT_FILE": "/no/such/file"}, "SSL_CERT_FILE"),
        ({"ANTHROPIC_API_KEY": "dummy\r"}, "Copy it again"),
    ],
)
def test_a_bad_setting_of_the_connection_fails_the_start_with_its_cause(world, env, complaint):
    assert complaint in world.error("start", "Go", env=env)


@pytest.mark.skipif(not which("openssl"), reason="needs openssl")
def test_an_untrusted_certificate_is_named_at_once(world):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=x -keyout k -out c"
    subprocess.run(make.split(), cwd=world.root, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(world.root / "c", world.root / "k")
    port = serve(lambda connection: context.wrap_socket(connection, server_side=True).close())
    error = world.error("run", "Go", env={"ANTHROPIC_BASE_URL": f"https://127.0.0.1:{port}"})
    assert "is not trusted: self" in error
    assert "SSL_CERT_FILE" in error
    assert "retrying" not in error
