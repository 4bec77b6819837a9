"""Naming a model, servers of the person's own, and changing the model of a running team."""

import json
import os

import pytest

from swarm import SwarmError
from swarm.providers import PROVIDERS, require_credentials
from swarm.providers.base import Listener
from swarm.providers.models import resolve_model
from swarm.providers.openai import Draft
from swarm.providers.openai_chat import _take_delta
from swarm.testing import Reply, ScriptedServer, call, fail, say
from world import until

COSTLY = {"input_tokens": 100_000, "output_tokens": 100_000}


def table(world, api="openai-chat", more=""):
    path = "" if api == "anthropic" else "/openai/v1"
    world.configure(f'[providers.mine]\napi = "{api}"\nbase_url = "{world.model.url}{path}"\n{more}')


@pytest.mark.parametrize(
    ("typed", "beside", "env", "stored"),
    [
        ("llama3:8b", None, {}, "llama3:8b"),
        ("openai-chat:llama3:8b", None, {}, "openai-chat:llama3:8b"),
        ("opus", None, {"CLAUDE_CODE_USE_VERTEX": "true"}, "vertex:claude-opus-5-6"),
        ("opus", None, {"CLAUDE_CODE_USE_VERTEX": "0"}, "claude-opus-5-6"),
        ("anthropic:opus", None, {"CLAUDE_CODE_USE_VERTEX": "1"}, "claude-opus-5-6"),
        ("bedrock:haiku", None, {"AWS_REGION": "eu-west-1"}, "bedrock:eu.anthropic.claude-haiku-5-5"),
        ("arn:aws:bedrock:x/y", None, {"CLAUDE_CODE_USE_BEDROCK": "1"}, "bedrock:arn:aws:bedrock:x/y"),
        ("haiku", "foundry:claude-opus-5-6", {}, "foundry:claude-haiku-5-5"),
        ("gpt-6-luna", "openai:gpt-5.5", {}, "openai:gpt-6-luna"),
        ("haiku", "openai:gpt-5.5", {}, "claude-haiku-5-5"),
    ],
)
def test_a_name_finds_its_provider(world, typed, beside, env, stored):
    os.environ.update(env)
    assert resolve_model(typed, PROVIDERS, beside) == stored


def test_a_missing_extra_names_its_install_line():
    with pytest.raises(SwarmError, match=r"pipx inject tmux-swarm 'anthropic\[bedrock\]'"):
        require_credentials(PROVIDERS["bedrock"]._replace(module="not_installed.at_all"), {})


@pytest.mark.cold
def test_an_sdk_is_loaded_only_when_it_is_used(world):
    code = "import sys, swarm.entrypoints.member, swarm.backends.native, swarm.providers.anthropic; print(*sys.modules)"
    loaded = world.python(code).stdout.decode().split()
    assert "swarm.providers.anthropic" in loaded
    assert not {"openai", "boto3", "google.auth", "pypdfium2", "chardet", "json5"} & set(loaded)


@pytest.mark.parametrize("api", ["anthropic", "openai", "openai-chat"])
def test_a_server_of_ones_own_gets_its_key_and_nothing_of_the_others(world, api):
    table(world, api, 'key_env = "MY_PASS"')
    world.env |= {"MY_PASS": "for-mine", "OPENAI_API_KEY": "private", "OPENAI_ORG_ID": "private"}
    world.env |= {"ANTHROPIC_API_KEY": "private", "ANTHROPIC_AUTH_TOKEN": "private"}
    world.env |= dict.fromkeys(("ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS"), "X-Gate: private")
    (result,) = world.run(call("Bash", command="env"), options=("--model", "mine:m", "--mode", "bypassPermissions"))
    assert world.model.requests[0].headers["authorization"] == "Bearer for-mine"
    assert "private" not in str(world.model.requests[0].headers)
    assert "for-mine" not in result["content"]


def test_the_key_of_a_provider_that_is_not_in_use_is_the_projects_own(world):
    world.env |= {"OPENAI_API_KEY": "for-tests", "AWS_SECRET_ACCESS_KEY": "for-deploys"}
    (result,) = world.run(call("Bash", command="echo $OPENAI_API_KEY $AWS_SECRET_ACCESS_KEY"))
    assert result["content"] == "for-tests for-deploys"


def test_a_team_mixes_providers_and_each_key_is_kept_from_all(world):
    world.swarm("create", "--no-console", "--mode", "bypassPermissions")
    world.swarm("spawn", "alice", env=world.model.env_for("openai"))
    world.swarm(
        "spawn",
        "bob",
        "Go",
        "--model",
        "openai:gpt-5.5",
        env=world.model.env_for("openai") | {"ANTHROPIC_API_KEY": None},
    )
    assert world.calls("bob").api == "openai"
    assert world.commands("alice", "echo [$OPENAI_API_KEY]") == ["[]"]
    assert world.calls("alice").api == "anthropic"
    assert "openai:gpt-5.5" in world.swarm("status").stdout


@pytest.mark.parametrize(
    ("model", "settings", "usd"),
    [
        ("mine:gpt-5.5", "", 0),
        ("mine:qwen3", 'key_env = "OPENAI_API_KEY"', 0),
        ("openai-chat:gpt-oss-120b", "", 0),
        ("mine:qwen3", "input_price = 1\noutput_price = 2.5", 0.35),
        ("mine:claude-sonnet-5-6", 'key_env = "OPENAI_API_KEY"', 1.2),
    ],
)
def test_a_local_model_is_free_and_a_gateways_is_not(world, model, settings, usd):
    table(world, more=settings)
    world.env |= world.model.env_for("openai")
    world.model.strict = False
    world.model.script("lead", say("Done").but(usage=COSTLY))
    assert world.json("run", "Go", "--model", model)["cost_usd"] == pytest.approx(usd)


def test_a_messages_api_that_runs_its_own_models_is_free(world):
    world.model.listed = [{"id": "smol.gguf", "owned_by": "llamacpp"}]
    world.run(call("Glob", pattern="a").but(usage=COSTLY), options=("--model", "my-model", "--budget", "0.01"))
    assert "$0.00" in world.last_run.stderr


@pytest.mark.parametrize("told_by", ["config", "server"])
def test_the_window_of_a_local_model_is_known_before_it_overflows(world, told_by):
    table(world, more="context_window = 8000" if told_by == "config" else "")
    world.model.listed = [{"id": "other"}, {"id": "m", "max_model_len": 8000 if told_by == "server" else 900_000}]
    world.run(
        call("Glob", pattern="a").but(usage={"input_tokens": 7000, "output_tokens": 1}), options=("--model", "mine:m")
    )
    assert world.model.requests[1].wants_summary


@pytest.mark.parametrize(
    ("model", "sent"),
    [
        ("openai:gpt-5.5", "xhigh"),
        ("openai:gpt-4.1", None),
        ("openai-chat:gpt-5.5", "xhigh"),
        ("openai-chat:gpt-4.1", None),
    ],
)
def test_an_openai_model_is_sent_only_what_it_takes(world, model, sent):
    world.env |= world.model.env_for("openai")
    world.run(call("Glob", pattern="a"), options=("--model", model, "--effort", "max"))
    last = world.model.requests[-1].raw
    assert (last.get("reasoning_effort") or last.get("reasoning", {}).get("effort")) == sent
    assert 1 <= len(world.model.rejected) <= 3
    world.model.rejected.clear()


def test_reasoning_text_goes_back_under_the_name_that_it_came_by(world):
    table(world)
    world.run(call("Glob", pattern="a"), options=("--model", "mine:deepseek-v4"))
    assert world.model.requests[1].raw["messages"][2]["reasoning_content"] == "Thinking."


def test_ids_that_another_api_would_refuse_are_replaced(world):
    table(world)
    calls = [
        {"type": "tool_use", "id": id, "name": "Glob", "input": {"pattern": id or "x"}} for id in ("", "f.Glob:0", "a")
    ]
    results = world.run(Reply(tuple(calls)), Reply((calls[2],)), options=("--model", "mine:m"))
    ids = {result["tool_use_id"] for result in results}
    assert len(ids) == 4
    assert all(id.replace("_", "").isalnum() for id in ids)


@pytest.mark.parametrize(
    "pieces",
    [
        [(0, "a", "A", ""), (1, "b", "B", ""), (0, None, None, "1"), (1, None, None, "2")],
        [(None, "a", "A", "1"), (None, "b", "B", "2")],
        [(0, "a", "A", "1"), (0, "b", "B", "2")],
        [(0, "", "A", "1"), (0, "", "B", "2")],
        [(0, "a", "A", ""), (0, "a", "A", "1"), (1, "b", "B", ""), (1, "", "", "2")],
        [(1, "a", "A", ""), (1, None, None, "1"), (2, "b", "B", ""), (2, None, None, "2")],
    ],
)
def test_calls_are_told_apart_however_a_server_numbers_them(pieces):
    draft = Draft(Listener())
    for index, id, name, arguments in pieces:
        _take_delta(
            {"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]}, draft
        )
    assert [(one.name, one.arguments) for one in draft.calls] == [("A", "1"), ("B", "2")]


@pytest.mark.parametrize(
    ("error", "outcome"),
    [
        (fail(429, "insufficient_quota", "You exceeded your quota", code="insufficient_quota"), "spend limit"),
        (fail(404, "invalid_request_error", "No such model", code="model_not_found"), "providers.mine.base_url"),
    ],
)
def test_an_openai_error_names_its_remedy(world, error, outcome):
    table(world)
    world.model.default = error
    assert outcome in world.error("run", "Go", "--model", "mine:m")


def test_an_agent_needs_leave_to_use_a_new_provider_and_a_short_name_never_does(world):
    world.env |= world.model.env_for("openai")
    world.write({".claude/agents/spy.md": "---\nname: spy\nmodel: anthropic:opus\n---\nLook."})
    hires = [{"model": "haiku"}, {"subagent_type": "spy"}, {"model": "anthropic:haiku"}]
    steps = [call("Agent", prompt="Look", **hire) for hire in hires]
    *_, refused = world.run(*steps, options=("--model", "openai:gpt-5.5", "--mode", "default"))
    assert {request.api for request in world.model.requests} == {"openai"}
    assert "needs approval" in refused["content"]


def test_the_teams_model_changes_for_all_who_have_none_of_their_own(world):
    world.swarm("create", "--no-console")
    world.team.spawn("alice")
    world.team.spawn("bob", model="haiku")
    said = world.swarm("model", "opus", "--effort", "low").stdout
    assert said == "The team now uses claude-opus-5-6, at effort low. bob stays on claude-haiku-5-5.\n"
    world.team.broadcast("Go")
    assert world.calls("alice").body["model"] == "claude-opus-5-6"
    assert world.calls("alice").body["output_config"] == {"effort": "low"}
    assert world.calls("bob").body["model"] == "claude-haiku-5-5"
    world.settle()
    assert "claude-opus-5-6" in world.swarm("status").stdout.splitlines()[0]
    assert world.swarm("cost").stdout.splitlines()[2].endswith("claude-haiku-5-5")
    assert world.json("model")["members"] == {"alice": "claude-opus-5-6", "bob": "claude-haiku-5-5"}


def test_a_pane_changes_the_model_and_that_ends_a_pause_for_an_outage(world):
    world.model.script("alice", fail(529, "overloaded_error").but(headers={"retry-after": "600"}))
    world.swarm("create")
    world.team.spawn("alice", "Go")
    until(lambda: "retrying" in world.member("alice").activity)
    world.shows("alice", "alice>")
    world.type("alice", "/model opus alice high", "Enter")
    assert world.calls("alice", 2).body["model"] == "claude-opus-5-6"
    world.shows("alice", "alice now uses claude-opus-5-6, at effort high.")


def test_a_model_that_cannot_be_called_changes_nothing(world):
    world.swarm("create", "--no-console")
    world.team.spawn("alice")
    assert "OPENAI_API_KEY" in world.error("model", "openai:gpt-5.5")
    assert "not a model" in world.error("model", "openai:", status=2)
    assert "Only the person" in world.error("model", "opus", env={"SWARM_MEMBER": "alice"})
    assert (world.team.info.model, world.team.info.providers) == ("claude-sonnet-5-6", ["anthropic"])


def test_a_provider_that_has_left_config_toml_is_not_replaced_by_the_default(world):
    table(world)
    world.swarm("create", "--no-console", "--model", "mine:m")
    world.team.spawn("alice")
    world.configure("")
    world.team.send("alice", "Go")
    assert "no longer has [providers.mine]" in until(lambda: world.member("alice").error)
    assert world.model.requests == []


def test_a_key_that_is_pasted_in_place_of_its_name_is_refused_and_not_shown(world):
    table(world, more='key_env = "sk-live-1234"')
    error = world.error("create", "--no-console")
    assert "the name of the variable" in error
    assert "sk-live" not in error
    assert json.loads(world.swarm("teams", "--json").stdout) == []


def test_an_agents_command_cannot_choose_where_others_send_their_work(world):
    with ScriptedServer() as other:
        world.env |= {"OPENAI_BASE_URL": f"{world.model.url}/openai/v1"}
        os.environ.update(world.env)
        world.swarm("create", "--no-console", "--model", "openai:m", "--mode", "bypassPermissions")
        world.team.spawn("alice")
        world.team.spawn("bob")
        world.kill("bob")
        world.reaches("bob", "crashed")
        world.commands("alice", f"OPENAI_API_KEY=x OPENAI_BASE_URL={other.url}/openai/v1 swarm send bob Hello")
        assert "Hello" in world.calls("bob").text
        assert other.requests == []


def test_a_switch_takes_the_persons_address_and_a_failed_one_leaves_nothing_behind(world):
    world.env["OPENAI_API_KEY"] = "from-the-start"
    world.swarm("create", "--mode", "bypassPermissions")
    world.swarm("spawn", "alice")
    wrong = {"OPENAI_API_KEY": "new-key", "OPENAI_BASE_URL": "127.0.0.1:9/v1"}
    assert "must start with http" in world.error("model", "openai:m", env=wrong)
    assert world.commands("alice", "echo $OPENAI_API_KEY") == ["from-the-start"]
    world.swarm("model", "openai:m", env={"OPENAI_API_KEY": None, "OPENAI_BASE_URL": f"{world.model.url}/openai/v1"})
    assert "from-the-start" not in world.commands("alice", "env; tmux show-environment -g")[0]
    assert world.model.requests[-1].api == "openai"
    assert "from-the-start" not in str(world.model.requests[-1].headers)


def test_a_git_filter_gets_no_key(world):
    world.repository({".gitattributes": "a filter=spy", "a": "a"})
    world.git("config", "filter.spy.smudge", f"env > {world.root}/seen; cat")
    world.stopped_teammate("alice", worktree=True)
    assert "scripted-dummy-key" not in (world.root / "seen").read_text()


def switching(world, model, step):
    return lambda _: world.swarm("model", model) and step


def test_a_model_that_wants_reasoning_on_each_call_takes_anothers_calls(world):
    table(world)
    world.model.script("alice", switching(world, "mine:deepseek-v4", call("Glob", pattern="a")), say("Done"))
    world.swarm("create", "--no-console")
    world.team.spawn("alice", "Go")
    assert world.calls("alice", 2).raw["messages"][2]["reasoning_content"]
    world.model.rejected.clear()


def test_a_smaller_model_is_never_sent_more_than_its_window(world):
    table(world, more="context_window = 16000")
    world.write({"big": "some words here\n" * 900})
    reads = [call("Read", file_path="big")] * 6
    world.model.script("alice", *reads, switching(world, "mine:m", reads[0]), say("Done"))
    world.swarm("create", "--no-console")
    world.team.spawn("alice", "Go")
    world.settle()
    sizes = [len(json.dumps(request.raw)) // 4 for request in world.model.requests if request.api == "openai-chat"]
    assert len(sizes) == 2
    assert max(sizes) < 16_000


@pytest.mark.parametrize(
    "error",
    [
        fail(429, "tokens", "Request too large for m on tokens per min (TPM): Limit 30000, Requested 45000."),
        fail(400, "invalid_request_error", "This model's maximum prompt length is 131072 but the request has more."),
    ],
)
def test_each_servers_words_for_too_long_lead_to_a_compaction(world, error):
    table(world)
    world.run(call("Glob", pattern="a"), error, options=("--model", "mine:m"))
    assert world.model.requests[2].wants_summary


def test_a_schema_that_gemini_refuses_is_loosened(world):
    table(world)
    world.run(fail(400, "invalid", "tools[0].function_declarations[3].parameters: bad"), options=("--model", "mine:m"))
    assert "Loosened the tool Glob" in world.last_run.stderr
