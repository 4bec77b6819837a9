import base64
import io
import json
import urllib.error
import urllib.request

import pytest
from PIL import Image

from swarm.providers.base import image_block
from swarm.testing import ScriptedServer, call, say

HELLO = {"role": "user", "content": "Hello"}
USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "t1", "name": "Read", "input": {}}]}
RESULT = {"type": "tool_result", "tool_use_id": "t1", "content": "x"}


def image(width):
    Image.new("L", (width, 1)).save(data := io.BytesIO(), "PNG")
    return image_block("image/png", base64.b64encode(data.getvalue()).decode())


def answering(content, **fields):
    return {"messages": [HELLO, USE, {"role": "user", "content": [RESULT | {"content": content} | fields]}]}


@pytest.fixture(scope="module")
def server():
    with ScriptedServer(call("Read"), window=1000) as server:
        yield server


def post(server, **fields):
    body = {"model": "m", "max_tokens": 10, "messages": [HELLO], "thinking": {"type": "adaptive"}} | fields
    request = urllib.request.Request(f"{server.url}/v1/messages", json.dumps(body).encode(), {"x-api-key": "dummy"})
    try:
        return json.load(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request))
    except urllib.error.HTTPError as error:
        return json.load(error)


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"temperature": 0}, "Extra inputs"),
        ({"messages": [HELLO, USE, HELLO]}, "exactly one tool_result"),
        ({"messages": [{"role": "user", "content": [RESULT]}]}, "exactly one tool_result"),
        (
            {"messages": [HELLO, USE, {"role": "user", "content": [{"type": "text", "text": "x"}, RESULT]}]},
            "come first",
        ),
        ({"messages": [{"role": "user", "content": " "}]}, "non-whitespace"),
        ({"messages": [HELLO, {"role": "assistant", "content": "Well"}]}, "prefill"),
        ({"messages": [HELLO, {"role": "assistant", "content": []}, HELLO]}, "must not be empty"),
        ({"messages": [{"role": "user", "content": "x" * 5000}]}, "prompt is too long"),
        ({"tool_choice": {"type": "any"}}, "forced"),
        ({"tools": [{"name": "a.b", "input_schema": {"type": "object"}}]}, "pattern"),
        ({"tools": [{"name": "a", "input_schema": {"type": "object", "anyOf": []}}]}, "at the top"),
        ({"tools": [{"name": "a", "input_schema": {"type": "object", "x-mine": 1}}]}, "keyword"),
        ({"tools": [{"name": "a", "input_schema": {"type": "object", "properties": {"$filter": {}}}}]}, "keys"),
        ({"tools": [{"name": "a", "input_schema": {"type": "object", "required": True}}]}, "2020-12"),
        ({"model": "sonnet"}, "model: sonnet"),
        ({"model": "anthropic/claude-haiku-4.5"}, "adaptive thinking"),
        ({"model": "claude-sonnet-4-6", "output_config": {"effort": "xhigh"}}, "effort"),
        (answering([image(1)], is_error=True), "is_error"),
        (answering([image(9000)]), "8000 pixels"),
        (answering([image(2001)] * 21), "2000 pixels"),
        (answering([image_block("image/png", "AAAA")]), "Could not process"),
    ],
)
def test_it_rejects_what_the_api_rejects(server, fields, complaint):
    assert complaint in post(server, **fields)["error"]["message"]


def test_a_signature_binds_everything_before_it(server):
    messages = [HELLO]
    for _ in range(2):
        content = post(server, system="A", messages=messages)["content"]
        messages += [{"role": "assistant", "content": content}]
        messages += [{"role": "user", "content": [RESULT | {"tool_use_id": content[1]["id"]}]}]
    assert "error" not in post(server, system="A", messages=messages)
    assert "different conversation" in post(server, system="B", messages=messages)["error"]["message"]
    del messages[1]["content"][0]
    assert "different conversation" in post(server, system="A", messages=messages)["error"]["message"]
    del messages[3]["content"][0]
    assert "error" not in post(server, system="B", messages=messages)


def test_a_conversation_that_holds_a_refused_turn_stays_refused():
    with ScriptedServer(say("Fine")) as server:
        server.script("", say("").but(stop_reason="refusal"))
        later = {"role": "user", "content": "Something else"}
        reasons = [post(server, messages=messages)["stop_reason"] for messages in ([HELLO], [HELLO, later], [later])]
    assert reasons == ["refusal", "refusal", "end_turn"]
