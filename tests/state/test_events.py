"""The event log, from which panes and `peek` draw an agent's history."""

import json

import pytest

from swarm.agent.events import Remark, Said
from swarm.state.events import EventLog
from swarm.testing import call, say
from swarm_teamfiles.store import find_team


@pytest.fixture
def log(team):
    log = EventLog(find_team(), "ann")
    log.open_for_writing()
    return log


def test_the_latest_events_come_oldest_first(log):
    for number in range(5):
        log.append(Said(str(number)))
    assert log.latest(2) == [Said("3"), Said("4")]


def test_a_torn_line_costs_no_later_event(team, log):
    (team.path / "events/ann.jsonl").write_text('{"kind":"te')
    log.append(Remark("After"))
    assert log.latest(5) == [Remark("After")]


def test_a_lone_surrogate_is_stored(log):
    log.append(Said("a\udc80"))
    assert log.latest(1) == [Said("a?")]


def test_a_turn_is_stored_as_mail_a_call_and_text(world):
    world.run(call("Write", file_path="a", content="new\n"))
    lines = (world.root / "swarm/teams/project-run/events/lead.jsonl").read_text().splitlines()
    assert [json.loads(line)["kind"] for line in lines] == ["mail", "call", "text"]


def test_peek_shows_the_diff_of_an_edit(world):
    world.run(call("Write", file_path="a", content="new\n"))
    assert "+new" in world.swarm("peek", "lead", "-t", "project-run").stdout


def test_history_outlasts_a_compaction(world):
    world.model.script("alice", say("Before the summary"), say("The summary"))
    world.swarm("create")
    world.team.spawn("alice", "Go")
    world.settle()
    world.swarm("compact", "alice")
    assert "Before the summary" in world.swarm("peek", "alice").stdout
