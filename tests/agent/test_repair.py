"""No content ends an agent for good."""

import base64
import io
import json

import pytest
from PIL import Image

from swarm.testing import call, fail, say
from world import SILENCE

REFUSAL = SILENCE.but(stop_reason="refusal")


def refuses_forbidden(request):
    return REFUSAL if "FORBIDDEN" in json.dumps(request.body["messages"]) else say("Answered")


@pytest.fixture
def alice(world):
    world.model.default = refuses_forbidden
    world.swarm("create", "--no-console")
    world.team.join("ci")
    world.team.spawn("alice", "Remember this")
    world.settle()
    return lambda: world.model.seen("alice")[-1].text


def test_a_refused_message_is_withdrawn_and_the_model_and_its_sender_are_told(world, alice):
    receipt = world.team.send("alice", "FORBIDDEN", sender="ci")
    world.settle()
    (told,) = world.mail("ci", "notice")
    assert receipt.id in told["text"]
    assert "FORBIDDEN" not in told["text"]
    world.kill("alice")
    world.team.send("alice", "Harmless")
    world.settle()
    assert all(text in alice() for text in ("Remember this", "withdrawn", "Harmless"))
    assert "FORBIDDEN" not in alice()
    assert world.member("alice").error == ""


def test_only_the_refused_one_of_several_messages_is_withdrawn(world, alice):
    with open(world.folder / "inboxes/alice.jsonl", "a") as file:
        file.write("".join(f'{{"from":"ci","text":"{text}"}}\n' for text in ("Before", "FORBIDDEN", "After")))
    world.settle()
    assert [alice().count(text) for text in ("Before", "FORBIDDEN", "After")] == [1, 0, 1]
    assert len(world.mail("ci", "notice")) == 1


@pytest.mark.parametrize(("in_file", "in_mail"), [("FORBIDDEN", "Harmless"), ("Harmless", "FORBIDDEN")])
def test_a_result_and_mail_in_one_request_are_told_apart(world, alice, in_file, in_mail):
    def read_while_mail_comes(_):
        world.team.send("alice", in_mail, sender="ci")
        return call("Read", file_path="a")

    world.write({"a": in_file})
    world.model.script("alice", read_while_mail_comes)
    world.team.send("alice", "Read it")
    world.settle()
    world.team.send("alice", "Still there?")
    world.settle()
    assert alice().count("Harmless") == 1
    assert "FORBIDDEN" not in alice()
    assert "Remember this" in alice()
    assert len(world.mail("ci", "notice")) == (in_mail == "FORBIDDEN")


def test_something_older_that_is_refused_costs_the_conversation_and_not_the_agent(world, alice):
    world.model.script("alice", say("FORBIDDEN"))
    for text in ("Say it", "One", "Two"):
        world.team.send("alice", text)
        world.settle()
    assert "whole conversation was withdrawn" in world.mail("user")[-1]["text"]
    world.team.send("alice", "Begin again")
    world.settle()
    assert world.mail("user")[-1]["text"] == "Answered"


def test_refused_instructions_are_named_and_read_again_once_they_are_changed(world):
    world.write({"AGENTS.md": "FORBIDDEN"})
    world.model.default = lambda request: REFUSAL if "FORBIDDEN" in request.system else say("Answered")
    world.swarm("create", "--no-console")
    world.team.spawn("alice", "One")
    world.settle()
    world.team.send("alice", "Two")
    world.settle()
    assert "AGENTS.md" in world.member("alice").error
    world.write({"AGENTS.md": "Harmless"})
    world.team.send("alice", "Three")
    world.settle()
    assert world.mail("user")[-1]["text"] == "Answered"
    assert "Three" in world.model.seen("alice")[-1].text


def test_a_refused_goal_fails_the_run(world):
    world.model.script("lead", REFUSAL)
    assert "refused it" in world.error("run", "Go")
    assert len(world.model.requests) == 1


def image_in(result):
    return Image.open(io.BytesIO(base64.b64decode(result["content"][0]["source"]["data"])))


def test_large_images_are_scaled_and_the_model_is_told(world):
    Image.new("RGB", (9000, 900), "red").save(world.project / "wide.png")
    Image.new("RGB", (2400, 30)).save(world.project / "many.jpg")
    many = sum((call("Read", file_path="many.jpg", limit=n + 1) for n in range(21)), SILENCE)
    wide, *_ = world.run(call("Read", file_path="wide.png"), many)
    assert image_in(wide).size == (2000, 200)
    assert image_in(wide).getpixel((0, 0))[:3] == (255, 0, 0)
    assert "scaled from 9000 by 900" in wide["content"][1]["text"]
    assert not any(request.wants_summary for request in world.model.requests)


def test_sixteen_bits_of_grey_stay_grey(world):
    Image.new("I;16", (3000, 30), 0x8000).save(world.project / "deep.png")
    (result,) = world.run(call("Read", file_path="deep.png"))
    assert image_in(result).getpixel((0, 0))[0] == 128


def test_a_damaged_image_is_an_error_of_the_read(world):
    Image.effect_noise((200, 200), 50).save(whole := io.BytesIO(), "PNG")
    world.write({"cut.png": whole.getvalue()[:5000]})
    (result,) = world.run(call("Read", file_path="cut.png"))
    assert result["is_error"]
    assert "damaged" in result["content"]


def test_an_image_that_the_api_refuses_is_the_only_thing_removed(world):
    for name in ("a.png", "b.png"):
        Image.new("L", (1, 1)).save(world.project / name)
    refusal = fail(400, "invalid_request_error", "Could not process image", code="media_processing_failed")
    refusal.error["details"]["paths"] = ["messages.2.content.1.content.0"]
    kept, removed = world.run(call("Read", file_path="a.png") + call("Read", file_path="b.png"), refusal)
    assert image_in(kept).size == (1, 1)
    assert "Could not process image" in removed["content"][0]["text"]
    assert not any(request.wants_summary for request in world.model.requests)


def test_an_error_that_only_mentions_an_image_compacts_nothing(world):
    world.run(call("Glob", pattern="*"), fail(400, "invalid_request_error", "the image service is off"), status=1)
    assert "image service" in world.last_run.stderr
    assert len(world.model.requests) == 2


def test_a_tool_whose_schema_is_refused_is_loosened_and_then_removed(world):
    refusal = fail(400, "invalid_request_error", "tools.0.custom.input_schema: unknown keyword")
    world.run(refusal, refusal)
    _, second, third = world.model.requests
    assert second.body["tools"][0]["input_schema"] == {"type": "object"}
    assert "file_path" in second.body["tools"][0]["description"]
    assert "Read" not in third.tools
    assert third.text.count("\nGo\n") == 1
