"""MemberRunner with a backend that has no model and no pane. Whatever holds here holds for every backend."""

import asyncio
import os
from decimal import Decimal

import pytest

from swarm import SpawnSpec
from swarm.backends import BACKENDS, BackendSpec
from swarm.ops import lifecycle, spawn
from swarm.runtime.reporter import StateReporter
from swarm.runtime.runner import MemberRunner
from swarm.state.members import stored_state
from swarm.state.usage import record_total
from swarm_teamfiles.store import find_team


@pytest.fixture
def store(team, monkeypatch):
    monkeypatch.setitem(BACKENDS, "echo", BackendSpec("fakes:EchoBackend"))
    store = find_team()
    spawn.add_member(store, store.read().person, SpawnSpec("eve", cli="echo"))
    return store


def with_eve(store, scenario, *, she_leaves=False):
    """Run a scenario while eve runs in this process, and give the reason for which she left."""

    async def main():
        lease = lifecycle.begin_run(store, "eve", os.environ)
        runner = MemberRunner(store, "eve", lambda _: None, None, None)
        await runner.start()
        running = asyncio.create_task(runner.run())
        try:
            await asyncio.to_thread(scenario)
            if she_leaves:
                await asyncio.wait([running], timeout=30)
        finally:
            runner.context.shutdown.decide(lifecycle.hung_up())
            await runner.finish(reason := await running)
            lease.release()
        return reason

    return asyncio.run(main())


def reports(world):
    return [message["text"] for message in world.mail("user", "idle_notification")]


def hook(world, command):
    (world.root / "swarm/config.toml").write_text(f"[hooks]\nteammate_idle = '{command}'")


def test_the_last_text_of_a_turn_is_reported(world, team, store):
    with_eve(store, lambda: (team.send("eve", "Hello"), world.settle()))
    assert reports(world) == ["Echo: Hello"]


def test_a_failed_turn_is_reported_with_its_cause(world, team, store):
    with_eve(store, lambda: (team.send("eve", "Fail"), world.settle()))
    assert reports(world) == ["eve's turn did not finish. It broke. The next message starts it again."]


def test_the_next_message_after_a_failure_clears_the_error(world, team, store):
    def scenario():
        for text in ("Fail", "Hello"):
            team.send("eve", text)
            world.settle()

    with_eve(store, scenario)
    assert world.member("eve").error == ""


def test_an_interrupt_cancels_the_turn_and_goes_on_with_the_new_message(world, team, store):
    def scenario():
        team.send("eve", "Hang")
        world.reaches("eve", "working")
        team.send("eve", "Instead", interrupt=True)
        world.settle()

    with_eve(store, scenario)
    assert reports(world) == ["Echo: Instead"]


def test_the_idle_hook_keeps_a_turn_open_three_times(world, team, store):
    hook(world, "echo Run the tests; exit 2")
    with_eve(store, lambda: (team.send("eve", "Hello"), world.settle()))
    assert reports(world) == ["Objection 3\n\n(The teammate_idle hook still objects: Run the tests)"]


def test_no_turn_begins_while_the_team_is_over_its_budget(world, team, store):
    record_total(store, "someone", Decimal(26))

    def scenario():
        team.send("eve", "Hello")
        request = world.request("eve")
        assert reports(world) == []
        team.approve(request.id)
        world.settle()

    with_eve(store, scenario)
    assert reports(world) == ["Echo: Hello"]


def test_a_member_that_waits_on_a_pause_agrees_to_shut_down(world, team, store):
    record_total(store, "someone", Decimal(26))

    def scenario():
        team.send("eve", "Hello")
        world.request("eve")
        team.shutdown("eve", timeout=0)

    assert with_eve(store, scenario, she_leaves=True).how == "has shut down, as user asked"


def test_work_that_was_sent_before_a_shutdown_request_is_done_first(world, team, store):
    def scenario():
        team.send("eve", "Hello")
        team.shutdown("eve", timeout=0)

    with_eve(store, scenario, she_leaves=True)
    assert reports(world) == ["Echo: Hello"]


def test_a_ready_item_is_offered_before_the_member_shows_as_idle(world, team, store, monkeypatch):
    team.add_item("Unowned")
    offers_when_idle, show = [], StateReporter.show

    def spy(reporter, state=None, **changes):
        if state == "idle":
            offers_when_idle.append(len(world.mail("eve", "board_item")))
        show(reporter, state, **changes)

    monkeypatch.setattr(StateReporter, "show", spy)
    with_eve(store, world.settle)
    assert offers_when_idle[0] == 1


def test_mail_and_text_are_stored_as_events(world, team, store):
    with_eve(store, lambda: (team.send("eve", "Hello"), world.settle()))
    assert [event.kind for event in team.events("eve", 10)] == ["mail", "text"]


def test_a_hang_up_leaves_the_member_for_a_resume_to_start(world, store):
    with_eve(store, world.settle)
    assert not stored_state(store, "eve").stopped_by_name


def test_a_backend_that_takes_no_turns_is_offered_no_item(world, team, store, monkeypatch):
    monkeypatch.setitem(BACKENDS, "echo", BackendSpec("fakes:EchoBackend", takes_turns=False))
    team.add_item("Unowned")
    with_eve(store, world.settle)
    assert world.mail("eve") == []
