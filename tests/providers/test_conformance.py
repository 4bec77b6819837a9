"""What must work on every provider, each through its real SDK. `make test-clouds` runs this for the clouds."""

import base64
import io
import json
import os
from pathlib import Path

import pytest
from PIL import Image

from swarm.testing import Reply, call, fail, say
from world import until

CLOUDS = {
    "bedrock": "bedrock:us.anthropic.claude-sonnet-5-6",
    "mantle": "bedrock:anthropic.claude-sonnet-5-6",
    "vertex": "vertex:claude-sonnet-5-6",
    "foundry": "foundry:claude-sonnet-5-6",
}
OTHERS = {"anthropic": "claude-sonnet-5-6", "openai": "openai:gpt-5.5", "openai-chat": "openai-chat:gemini-3.5-flash"}
MODELS = CLOUDS if os.environ.get("SWARM_TEST_CLOUDS") else OTHERS
KEY = "scripted-dummy-key"
DANGER = say("I will write.") + call("Write", file_path="danger", content="x" * 400)


@pytest.fixture(params=MODELS)
def api(request, world):
    """The world has this provider's key and no other, and its model is the default one."""
    if request.param in CLOUDS:
        assert not Path("/proc/net/route").read_text().splitlines()[1:], "run only offline: use the make target"
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"):
        del world.env[name], os.environ[name]
    world.env |= world.model.env_for(request.param)
    os.environ.update(world.env)
    world.configure(f'model = "{MODELS[request.param]}"')
    yield request.param
    assert {sent.api for sent in world.model.requests} >= {request.param}


def test_text_and_calls_go_both_ways(world, api):
    world.write({"a.txt": "caf\u00e9\n"})
    calls = say("Looking.") + call("Read", file_path="a.txt") + call("Read", file_path="gone")
    found, missing, made = world.run(calls, call("Write", file_path="b.txt", content='"\u65e5\u672c"\n' * 50))
    assert found["content"] == "     1\tcaf\u00e9"
    assert missing["is_error"]
    assert not made.get("is_error")
    assert (world.project / "b.txt").read_text() == '"\u65e5\u672c"\n' * 50
    assert "Looking." in world.model.requests[-1].text
    assert world.last_run.stdout == "Done.\n"


def test_a_reply_shows_while_it_streams_and_can_be_interrupted(world, api):
    world.model.script("alice", say("The beginning, " + "and more " * 2000).but(pause=0.01))
    world.swarm("create")
    world.team.spawn("alice", "Go")
    world.shows("alice", "and more")
    world.team.send("alice", "Stop that", interrupt=True)
    assert "Stop that" in world.calls("alice", 2).new
    world.settle()
    assert world.member("alice").spend.calls == 2


def test_an_image_reaches_the_model(world, api):
    Image.new("RGB", (4, 4), "red").save(picture := io.BytesIO(), "PNG")
    world.write({"a.png": picture.getvalue()})
    world.run(call("Read", file_path="a.png"))
    assert base64.b64encode(picture.getvalue()).decode() in json.dumps(world.model.requests[-1].raw)


def test_reasoning_goes_back_to_the_model_also_after_a_restart(world, api):
    world.model.script("alice", call("Glob", pattern="a"), say("First"))
    world.swarm("create", "--no-console")
    world.team.spawn("alice", "Go")
    world.settle()
    world.team.shutdown("alice")
    world.swarm("send", "alice", "Again")
    mark = {"openai": '"encrypted_content": "sealed-', "openai-chat": '"thought_signature": "sealed-'}
    for sent in (world.calls("alice", 2), world.calls("alice", 3)):
        assert mark.get(api, '"signature"') in json.dumps(sent.raw)


def test_each_request_extends_the_last_and_is_priced_with_its_cache(world, api):
    world.run(call("Glob", pattern="a"), call("Glob", pattern="b"))
    cost = world.json("cost", "-t", "project-run")
    assert cost["cache_hit_rate"] > 0.6
    assert 0 < cost["cost_usd"] < 0.1
    assert cost["unpriced_calls"] == 0
    assert cost["models"] == [MODELS[api]]
    last = world.model.requests[-1].raw
    if api.startswith("openai"):
        assert last["prompt_cache_key"] == world.model.requests[0].raw["prompt_cache_key"]
    else:
        assert "cache_control" in last or "cache_control" in last["messages"][-1]["content"][-1]


def test_the_budget_stops_the_work(world, api):
    world.model.default = call("Glob", pattern="a").but(usage={"input_tokens": 100_000, "output_tokens": 10_000})
    assert "its budget is $0.01" in world.error("run", "Go", "--budget", "0.01").replace("0100", "01")
    assert len(world.model.requests) == 1


@pytest.mark.parametrize(
    "error",
    [
        fail(429, "rate_limit_error").but(headers={"retry-after": "0.1"}),
        fail(503, "api_error"),
        *(DANGER.but(fault=kind) for kind in ("drop", "overloaded", "early_end", "empty", "garbled")),
    ],
    ids=lambda error: error.fault or error.status,
)
def test_a_passing_fault_is_retried_and_its_calls_never_run(world, api, error):
    assert world.run(error) == []
    first, second = world.model.requests
    assert first.raw == second.raw
    assert "retrying" in world.last_run.stderr


def test_a_cut_or_malformed_call_never_runs(world, api):
    malformed = Reply(({"type": "tool_use", "name": "Write", "input": '{"file_path": oops}'},))
    assert world.run(DANGER.but(stop_reason="max_tokens"), malformed) == []
    assert "cut off at the output limit" in world.model.requests[1].new
    assert "malformed" in world.model.requests[2].new


def test_a_lasting_fault_is_named_and_not_retried(world, api):
    world.model.default = fail(401, "authentication_error", "That key is revoked")
    assert "That key is revoked Export a valid" in world.error("run", "Go")
    assert len(world.model.requests) == 1


def test_a_refused_result_is_withdrawn(world, api):
    (result,) = world.run(call("Glob", pattern="a"), say("No").but(stop_reason="refusal"))
    assert "withdrawn" in result["content"]


def test_a_conversation_that_outgrows_the_window_is_compacted(world, api):
    world.model.window = 20_000
    world.write({"big": "some words here\n" * 900})
    world.run(*[call("Read", file_path="big")] * 4)
    assert any(sent.wants_summary for sent in world.model.requests)
    assert "A summary of the conversation" in world.model.requests[-1].text
    assert world.last_run.stdout == "Done.\n"


def test_the_key_is_kept_from_commands_hooks_files_and_argument_lists(world, api):
    world.repository({"a": "a"})
    world.env |= {"UNRELATED_TOKEN": "kept"}
    hook = f'[hooks]\nteammate_idle = "env > {world.root}/hook.env"'
    world.configure(f'model = "{MODELS[api]}"\nworktree_setup = "env > {world.root}/setup.env"\n{hook}')
    world.model.script("alice", call("Bash", command="env; tmux show-environment -g; cat /proc/$PPID/environ"))
    world.swarm("create", "--mode", "bypassPermissions")
    world.swarm("spawn", "alice", "Go", "--worktree")
    printed = world.calls("alice", 2).new
    until((world.root / "hook.env").exists)
    world.settle()
    assert "UNRELATED_TOKEN=kept" in printed
    assert KEY not in printed
    assert [path for path in world.root.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()] == []
    assert [process for process in world.processes() if KEY in " ".join(process.cmdline())] == []


@pytest.mark.parametrize("other", ["openai:gpt-5.6-luna", "openai-chat:gemini-3.1-pro", "anthropic:haiku"])
def test_a_conversation_moves_to_another_provider_in_mid_turn_and_back(world, api, other):
    def switch(model, **env):
        def step(_request):
            world.swarm("model", model, "alice", env=env)
            return call("Glob", pattern=model)

        return step

    keys = world.model.env_for(other.partition(":")[0])  # which alice was started without
    world.model.script("alice", call("Glob", pattern="first"), switch(other, **keys), switch("inherit"), say("Done"))
    world.swarm("create", "--no-console")
    world.swarm("spawn", "alice", "Remember the plum")
    world.settle()
    assert [sent.api for sent in world.model.requests] == [api, api, other.partition(":")[0], api]
    assert all("Remember the plum" in sent.text for sent in world.model.requests)
    assert len(world.results("alice")) == 3
    assert len(world.json("cost")["members"][0]["models"]) == 2
