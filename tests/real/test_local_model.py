"""A teammate on a server that we did not write. It must work however foolish the replies are."""

import asyncio
import json
import os
import subprocess
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from swarm.providers import PROVIDERS
from swarm.providers.base import Listener, Prompt, calls_of, text_block, text_of
from world import free_port, until

URL, MODEL = os.environ.get("URL"), os.environ.get("MODEL", "local")
SERVER, FOLDER = os.environ.get("SWARM_LLAMA_SERVER"), os.environ.get("SWARM_LOCAL_MODEL")


def start_llama(world):
    port = free_port()
    options = f"--host 127.0.0.1 --port {port} -c 8192 -np 1 -t 1 --temp 0 --jinja".split()
    options += ["-n", "48", "--chat-template-file"]  # left alone, so small a model may never end a summary
    with open(world.root / "llama.log", "w") as log:
        command = [SERVER, "-m", f"{FOLDER}/smol.gguf", *options, Path(__file__).with_name("chatml.jinja")]
        world.own(subprocess.Popen(command, env=world.env, stdout=log, stderr=log))

    def is_up():
        with suppress(OSError):
            return urllib.request.urlopen(f"http://127.0.0.1:{port}/health").status == 200

    until(is_up, 120)
    return f"http://127.0.0.1:{port}"


@pytest.mark.parametrize("api", ["anthropic", "openai-chat", "openai"])
def test_streaming_mail_an_overflow_and_shutdown(world, api):
    def records(kind):
        lines = (world.folder / "transcripts/alice.jsonl").read_text().splitlines()
        return [record for record in map(json.loads, lines) if record["kind"] == kind]

    def exchange(text):
        """A small model may never stop. The person then presses Esc, and that must work too."""
        replies = len(records("reply"))
        world.swarm("send", "alice", "-", input=text)
        if world.swarm("wait", "--timeout", "400", status=None, timeout=450).returncode:
            world.type("alice", "Escape")
            world.settle()
            assert records("spent")[-1]["on"] == "a reply that broke off"
            assert world.member("alice").error == "The person interrupted it."
        else:
            assert len(records("reply")) > replies and "API refused" not in world.member("alice").error
        print(world.mail("user")[-1]["text"][:300])

    url = URL or start_llama(world)
    world.env |= {"ANTHROPIC_BASE_URL": url, "OPENAI_BASE_URL": f"{url}/v1"}
    world.swarm("create", "--model", f"{api}:{MODEL}", "--mode", "dontAsk")
    world.swarm("spawn", "alice")
    exchange("What is the capital of France?")
    said = " ".join(block.get("text", "") for reply in records("reply") for block in reply["content"])
    world.shows("alice", next(word for word in reversed(said.split()) if word.isalpha()))
    exchange("Count these: " + " ".join(map(str, range(140_000))))
    assert len(records("start")) > 1
    exchange("Say goodbye.")
    assert world.json("cost")["output_tokens"] > 0
    assert world.json("cost")["cost_usd"] == 0
    assert world.json("shutdown")["stopped"] == ["alice"]


@pytest.mark.parametrize("api", ["openai-chat", "openai"])
def test_a_tool_call_and_its_result(world, api):
    """A model this small makes a call only with one tool, and after it has been shown some."""
    os.environ["OPENAI_BASE_URL"] = f"{URL or start_llama(world)}/v1"
    schema = {"type": "object", "properties": {"file_path": {"type": "string"}}, "required": ["file_path"]}
    turns = []

    def add(role, block):
        turns.append({"role": role, "content": [block]})

    for name, content in [("a.txt", "apple"), ("b.txt", "pear")]:
        add("user", text_block(f"Read {name}"))
        add("assistant", {"type": "tool_use", "id": content, "name": "Read", "input": {"file_path": name}})
        add("user", {"type": "tool_result", "tool_use_id": content, "content": content})
        add("assistant", text_block(f"It says {content}."))
    add("user", text_block("Read c.txt"))
    prompt = Prompt([text_block("Read files.")], [{"name": "Read", "input_schema": schema}], turns)

    async def converse():
        provider = PROVIDERS[api].load()()
        first = await provider.stream(MODEL, None, prompt, Listener())
        (made,) = calls_of(first.content)
        turns.append({"role": "assistant", "content": first.content})
        add("user", {"type": "tool_result", "tool_use_id": made.id, "content": "plum"})
        return made, await provider.stream(MODEL, None, prompt, Listener()), await provider.window(MODEL)

    made, answer, window = asyncio.run(converse())
    assert (made.name, made.input) == ("Read", {"file_path": "c.txt"})
    assert "plum" in text_of(answer.content)
    assert URL or window == 8192
