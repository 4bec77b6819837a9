"""Listing, stopping and backgrounding tasks, and asking an agent to compact or to break off."""

import math
from collections.abc import Iterator

from swarm.backends import backend_of
from swarm.ops import lifecycle, shutdown
from swarm.ops.authority import require_person, require_power_over
from swarm.ops.mail import deliver
from swarm.state.mail import inbox_of
from swarm.state.members import ENDED, find_member, get_member, is_alive, state_of, stored_state
from swarm.state.tasks import Task, task_store
from swarm_mailbox.message import Message
from swarm_mailbox.watch import changes
from swarm_teamfiles.clock import poll
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store

OUTPUT_PAGE = 1 << 20


def with_progress(store: Store, task: Task) -> Task:
    """With its agent's live progress. One whose agent waits to be started again is pending."""
    if task.agent and not task.is_over:
        task.progress = stored_state(store, task.agent).progress
        task.status = task.status if is_alive(store, task.agent) else "pending"
    return task


def list_tasks(store: Store) -> list[Task]:
    lifecycle.reconcile_all(store)
    return [with_progress(store, task) for task in task_store(store).all_tasks()]


def find_task(store: Store, id_or_name: str) -> Task:
    """By its id, or the latest task of the agent of that name."""
    task_files = task_store(store)
    if task := task_files.find(id_or_name):
        return task
    member = find_member(store, store.read(), id_or_name)
    return task_files.get((member and stored_state(store, member.name).task) or id_or_name)


def read_output(store: Store, id: str, offset: int, *, follow: bool) -> Iterator[tuple[str, int]]:
    """Pages of a task's output, each with the offset to go on from. With `follow`, until the task ends."""
    files = task_store(store)
    for _ in changes(files.output_file(id), files.open_folder, timeout=math.inf if follow else 0):
        task = files.find(id)
        while task and (page := files.read_output(id, offset, OUTPUT_PAGE))[0]:
            offset = page[1]
            yield page
        if not task or task.is_over:
            return


def kill(store: Store, by: Member, id: str) -> Task:
    """Return once it has ended. This is the one operation that all kinds share."""
    task_files, task = task_store(store), find_task(store, id)
    if by.name not in (USER, store.read().lead.name, task.owner):
        raise SwarmError(f"Only the person, the lead or {task.owner} can stop task {task.id}.")
    if task.is_over:
        raise SwarmError(f"Task {task.id} has already ended: it is {task.status}.")
    if task.agent:
        _kill_agent(store, by, get_member(store, store.read(), task.agent))
    else:
        with task_files.edit(task.id) as edited:
            edited.stop_requested = True
        lifecycle.reconcile_all(store)

    def now() -> Task:
        return task_files.find(task.id) or task.model_copy(update={"status": "killed"})  # a foreground one is not kept

    if not poll(lambda: now().is_over, 15):
        raise SwarmError(f"Task {task.id} was told to stop and has not. Is {task.owner} suspended?")
    return now()


def _kill_agent(store: Store, by: Member, agent: Member) -> None:
    shutdown.force_out(store, by, agent)
    team = store.read()
    # The one who asked and the lead hear of it from the member itself.
    for other in () if agent.is_temporary else team.members:
        if other.name not in (agent.name, by.name, team.lead.name) and not other.is_temporary:
            text = f"{agent.name} was stopped by {by.name}."
            deliver(store, Message(sender=agent.name, to=other.name, type="member_left", text=text))


def move_to_background(store: Store, by: Member, id_or_name: str) -> list[str]:
    """One task, or all that the named agent is waiting for. Gives their ids."""
    require_person(by, "move a task to the background")
    task_files, moved = task_store(store), []
    named = task_files.find(id_or_name)
    owner = None if named else get_member(store, store.read(), id_or_name).name
    for found in [named] if named else [task for task in task_files.open_tasks() if task.owner == owner]:
        with task_files.edit(found.id) as task:
            if not (task.is_over or task.background):
                task.background = True
                moved.append(task.id)
    if not moved:
        raise SwarmError(f"{owner} has no task in the foreground." if owner else "It is not running in the foreground.")
    return moved


def interrupt(store: Store, by: Member, name: str) -> str:
    """As Esc does in its pane: the turn ends, and no other begins."""
    require_person(by, "interrupt an agent without a message")
    member = store.read().member(name)
    if not (member.is_agent and backend_of(member).can_interrupt):
        raise SwarmError(f"{member.name} is not an agent that swarm can interrupt.")
    if (state := state_of(store, member).state) not in ("working", "waiting"):
        raise SwarmError(f"{member.name} is {state}, so there is nothing to interrupt.")
    deliver(store, Message(sender=by.name, to=member.name, type="interrupt_request", text="Stop.", interrupt=True))
    return f"Interrupted {member.name}."


def compact(store: Store, by: Member, name: str, *, clear: bool = False, focus: str | None = None) -> str:
    """An idle agent does it now, and this waits for that. Gives what to tell the person."""
    team = store.read()
    member, verb = team.member(name), "clear" if clear else "compact"
    if not (member.is_agent and backend_of(member).calls_provider):
        raise SwarmError(f"{member.name} has no conversation that swarm keeps.")
    require_power_over(team, by, member, verb)
    before = state_of(store, member)
    if clear:
        require_person(by, "clear a conversation")
    if clear and before.state != "idle":
        raise SwarmError(f"{member.name} is {before.state}, and would forget its job. Clear it when it is idle.")
    text = f"{verb.capitalize()} your conversation."
    message = Message(sender=by.name, to=member.name, type="compact_request", text=text)
    message.clear, message.reason = clear or None, focus
    deliver(store, message)
    if before.state != "idle":
        return f"{member.name} will compact {'when it next runs' if before.state in ENDED else 'after this round'}."
    asked_at = inbox_of(store, member.name).size()

    def is_settled() -> bool:
        now = state_of(store, member)
        return now.compactions > before.compactions or now.offset >= asked_at or now.state in (*ENDED, "waiting")

    poll(is_settled, 600)
    if (now := state_of(store, member)).compactions > before.compactions:
        return f"{member.name} has {verb}ed its conversation."
    raise SwarmError(f"{member.name} has not {verb}ed: {now.error or now.activity or f'it is {now.state}'}")
