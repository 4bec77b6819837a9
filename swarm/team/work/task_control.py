"""Listing, stopping and backgrounding tasks."""

from swarm.tasks.record import Task
from swarm.team import shutdown
from swarm.team.authority import require_person
from swarm.team.mail.routing import deliver
from swarm.team.members import deaths
from swarm.team.members.presence import is_alive, stored_presence
from swarm.team.members.retirees import anyone, find_anyone
from swarm.team.work.task_ends import shelf_of
from swarm_mailbox.message import Message
from swarm_teamfiles.clock import poll
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER
from swarm_teamfiles.schema import Member
from swarm_teamfiles.store import Store


def as_it_stands(store: Store, task: Task) -> Task:
    """With its agent's live progress. One whose agent waits to be started again is pending."""
    if task.agent and not task.is_over:
        task.progress = stored_presence(store, task.agent).progress
        task.status = task.status if is_alive(store, task.agent) else "pending"
    return task


def list_tasks(store: Store) -> list[Task]:
    deaths.settle_all(store)
    return [as_it_stands(store, task) for task in shelf_of(store).all_tasks()]


def find_task(store: Store, id_or_name: str) -> Task:
    """By its id, or the latest task of the agent of that name."""
    shelf = shelf_of(store)
    if task := shelf.find(id_or_name):
        return task
    member = find_anyone(store, store.read(), id_or_name)
    return shelf.get((member and stored_presence(store, member.name).task) or id_or_name)


def kill(store: Store, by: Member, id: str) -> Task:
    """Return once it has ended. This is the one operation that all kinds share."""
    shelf, task = shelf_of(store), find_task(store, id)
    if by.name not in (USER, store.read().lead.name, task.owner):
        raise SwarmError(f"Only the person, the lead or {task.owner} can stop task {task.id}.")
    if task.is_over:
        raise SwarmError(f"Task {task.id} has already ended: it is {task.status}.")
    if task.agent:
        _kill_agent(store, by, anyone(store, store.read(), task.agent))
    else:
        with shelf.edit(task.id) as edited:
            edited.stop_requested = True
        deaths.settle_all(store)

    def now() -> Task:
        return shelf.find(task.id) or task.model_copy(update={"status": "killed"})  # a foreground one is not kept

    if not poll(lambda: now().is_over, 15):
        raise SwarmError(f"Task {task.id} was told to stop and has not. Is {task.owner} suspended?")
    return now()


def _kill_agent(store: Store, by: Member, agent: Member) -> None:
    shutdown.force_out(store, by, agent)
    team = store.read()
    # The one who asked and the lead hear of it from the member itself.
    for other in () if agent.is_temporary else team.members:
        if other.name not in (agent.name, by.name, team.lead.name) and not other.is_temporary:
            deliver(
                store,
                Message(
                    sender=agent.name, to=other.name, type="member_left", text=f"{agent.name} was stopped by {by.name}."
                ),
            )


def move_to_background(store: Store, by: Member, id_or_name: str) -> list[str]:
    """One task, or all that the named agent is waiting for. Gives their ids."""
    require_person(by, "move a task to the background")
    shelf, moved = shelf_of(store), []
    named = shelf.find(id_or_name)
    owner = None if named else anyone(store, store.read(), id_or_name).name
    for found in [named] if named else [task for task in shelf.open_tasks() if task.owner == owner]:
        with shelf.edit(found.id) as task:
            if not (task.is_over or task.background):
                task.background = True
                moved.append(task.id)
    if not moved:
        raise SwarmError(f"{owner} has no task in the foreground." if owner else "It is not running in the foreground.")
    return moved
