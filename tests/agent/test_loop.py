"""The loop by itself: no team, no server and no SDK."""

import asyncio

import pytest

from fakes import ListedProvider
from swarm.agent import retry
from swarm.agent.compaction import Compactor
from swarm.agent.dispatch import Arguments, Dispatcher, Tool
from swarm.agent.loop import MAX_CUT_REPLIES, Agent
from swarm.agent.repair import Repairer
from swarm.agent.retry import ModelCaller
from swarm.agent.transcript import Decision, History, Input, Reply, Start
from swarm.permissions.access import Uses, Verdict
from swarm.providers.base import Model, ProviderError, TransientError, text_block
from swarm.providers.usage import Usage
from swarm.workspace.base import Action, Output

USE = {"type": "tool_use", "id": "t1", "name": "Note", "input": {"text": "a"}}
CALL, DONE = ([USE], "tool_use"), ([text_block("Done")], "end_turn")


class Note(Arguments):
    text: str


class Harness:
    def __init__(self, folder):
        self.folder, self.notes, self.outcome = folder, [], "allow"
        self.history = History(folder / "transcript.jsonl")
        self.history.add(Start(system=[], tools=[]))
        self.history.add(Input(content=[text_block("Go")]))

    def turn(self, *replies):
        """From the transcript on disk, as after a restart."""
        self.provider, history = ListedProvider(*replies), History(self.history.path)

        async def prepare(arguments, _context, _id):
            async def perform(_):
                self.notes.append(arguments.text)
                return Output("Noted")

            return Action("Note", Uses("Note"), perform)

        async def gate(_call, _action):
            return Verdict(self.outcome, "the test")

        def ignore(*_):
            return None

        caller = ModelCaller(Model(self.provider, "any"), history, ignore, lambda: asyncio.sleep(0))
        dispatcher = Dispatcher(lambda: [Tool(Note, prepare)], None, gate, history, ignore, self.folder)
        dispatcher.recover()
        compactor, repairer = Compactor(caller, self.folder, ignore), Repairer(history, *[ignore] * 4)
        return asyncio.run(Agent(history, caller, dispatcher, compactor, repairer, ignore).turn())

    @property
    def last_result(self):
        return self.provider.prompts[-1][-1]["content"][0]["content"]


@pytest.fixture
def agent(tmp_path):
    return Harness(tmp_path)


def test_a_turn_gives_the_text_of_its_last_reply(agent):
    assert agent.turn(CALL, DONE) == "Done"


def test_the_result_of_a_call_is_in_the_next_request(agent):
    agent.turn(CALL, DONE)
    assert agent.last_result == "Noted"


def test_a_denied_call_does_not_run(agent):
    agent.outcome = "deny"
    agent.turn(CALL, DONE)
    assert agent.notes == []


def test_wrong_arguments_are_told_to_the_model(agent):
    agent.turn(([USE | {"input": {}}], "tool_use"), DONE)
    assert agent.last_result == "Wrong arguments for Note: text: Field required."


def test_a_call_in_a_reply_that_was_cut_off_does_not_run(agent):
    agent.turn(([USE], "max_tokens"), DONE)
    assert agent.notes == []


def test_replies_that_are_all_cut_off_end_the_turn(agent):
    with pytest.raises(ProviderError, match="cut off"):
        agent.turn(*[([text_block("And")], "max_tokens")] * MAX_CUT_REPLIES)


def test_a_transient_error_is_tried_again(agent, monkeypatch):
    monkeypatch.setattr(retry, "pause_before", lambda *_: 0)
    assert agent.turn(TransientError("overloaded"), DONE) == "Done"


def test_after_a_restart_a_call_that_had_not_begun_runs(agent):
    agent.history.add(Reply(content=[USE], stop_reason="tool_use", model="any", spend=Usage()))
    agent.turn(DONE)
    assert agent.notes == ["a"]


def test_after_a_restart_a_call_that_had_begun_does_not_run_again(agent):
    agent.history.add(Reply(content=[USE], stop_reason="tool_use", model="any", spend=Usage()))
    agent.history.add(Decision(call="t1", action="Note", allowed=True, by="the test"))
    agent.turn(DONE)
    assert agent.notes == []
