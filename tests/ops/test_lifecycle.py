"""How a run is recorded when its process dies. No process is started: a run is its lease."""

import os
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from swarm import SpawnSpec, SwarmError
from swarm.ops import board, lifecycle, shutdown, spawn
from swarm.state.board import Item, edit_board
from swarm.state.members import stored_state
from swarm_teamfiles.store import find_team


@pytest.fixture
def store(team):
    return find_team()


def add(store, name="eve", prompt=None, by="user", **options):
    return spawn.add_member(store, store.read().member(by), SpawnSpec(name, prompt, **options))


def crash(store, name="eve"):
    lifecycle.begin_run(store, name, os.environ).release()
    lifecycle.reconcile_all(store, exit_cause=lambda _: "it was killed")
    return stored_state(store, name)


def test_a_member_that_runs_is_not_begun_twice(store):
    add(store)
    lease = lifecycle.begin_run(store, "eve", os.environ)
    assert lifecycle.begin_run(store, "eve", os.environ) is None
    lease.release()


def test_a_crash_with_unread_mail_restarts(store):
    add(store, prompt="Go")
    assert crash(store).restart


def test_a_crash_with_no_work_waits_for_a_message(store):
    add(store)
    assert not crash(store).restart


def test_the_fourth_crash_in_ten_minutes_does_not_restart(store):
    add(store, prompt="Go")
    assert [crash(store).restart for _ in range(4)] == [True, True, True, False]


def test_a_crash_is_told_once_however_often_it_is_reconciled(world, store):
    add(store)
    crash(store)
    lifecycle.reconcile_all(store)
    told = [message["text"] for message in world.mail("user")]
    assert told == ["eve crashed: it was killed. A message restarts it."]


def test_the_items_of_a_member_that_has_stopped_restarting_go_back_on_the_board(team, store):
    add(store)
    team.add_item("A job", owner="eve")
    for _ in range(4):
        crash(store)
    assert team.board().item("1").owner is None


def test_a_death_after_a_forced_shutdown_request_is_no_crash(store):
    eve = add(store, prompt="Go")
    lease = lifecycle.begin_run(store, "eve", os.environ)
    shutdown.request_shutdown(store, store.read().person, eve, force=True)
    lease.release()
    lifecycle.reconcile_all(store)
    assert stored_state(store, "eve").state == "stopped"


def test_a_subagent_has_no_tool_that_its_parent_lacks(store):
    add(store, tools=["Read", "Agent"])
    assert add(store, None, by="eve", role="subagent", tools=["Read", "Bash"]).tools == ["Read"]


def test_an_agent_cannot_give_a_wider_mode_than_its_own(store):
    add(store, mode="plan")
    with pytest.raises(SwarmError, match="wider than your own"):
        add(store, None, by="eve", role="subagent", mode="default")


@pytest.mark.parametrize(
    ("options", "refusal"),
    [({"cli": "other"}, "The choices are: claude"), ({"cli": "claude", "on": "far"}, "--on cannot be honoured")],
)
def test_what_a_backend_cannot_do_is_refused_before_there_is_a_member(store, options, refusal):
    with pytest.raises(SwarmError, match=refusal):
        add(store, **options)
    assert store.read().find("eve") is None


def test_a_member_that_is_stopped_before_its_first_start_stays_stopped(world, team, store):
    add(store, prompt="Go")
    team.shutdown("eve")
    assert world.member("eve").state == "stopped"


def test_an_item_that_is_being_added_is_offered_to_a_teammate_who_goes_idle_meanwhile(world, store):
    add(store)
    lease = lifecycle.begin_run(store, "eve", os.environ)
    with ThreadPoolExecutor() as pool, edit_board(store) as unsaved:
        unsaved.items.append(Item(id="1", subject="New", author="user"))
        wait([pool.submit(board.offer_to_idle, store, "eve")], timeout=0.1)  # which must not end before the save
    lease.release()
    assert len(world.mail("eve", "board_item")) == 1
