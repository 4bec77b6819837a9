"""One run of a member, whatever its backend: it waits for mail, takes turns, reports, and shuts down."""

import asyncio
import math
import os
import threading
from collections.abc import Callable, Coroutine, Mapping
from functools import partial

from swarm.agent.events import Remark, Said, Sink
from swarm.agent.markup import notice
from swarm.agent.transcript import History, Input, TurnEnd
from swarm.backends import backend_of
from swarm.ops import approvals, board, hooks, lifecycle, limits, models, sandboxes
from swarm.ops.lifecycle import ExitReason
from swarm.ops.mail import deliver
from swarm.ops.notifications import abandon_tasks
from swarm.ops.policy import policy_of
from swarm.ops.reports import describe_work
from swarm.ops.shutdown import request_shutdown
from swarm.ops.worktrees import edit_log, worktree_of
from swarm.providers.base import text_block
from swarm.runtime.backend import Backend
from swarm.runtime.context import ToolContext, Toolset
from swarm.runtime.gate import Approvals, Gate
from swarm.runtime.inbox import InboxWatcher, ShutdownHandler
from swarm.runtime.network import HostRequests
from swarm.runtime.prompt import NO_ANSWER
from swarm.runtime.reporter import StateReporter
from swarm.runtime.tasks import TaskRunner
from swarm.state import journal
from swarm.state.mail import inbox_of
from swarm.state.members import INTERRUPTED
from swarm.state.requests import open_requests
from swarm.workspace import environments
from swarm.workspace.base import LocalWorkspace
from swarm.workspace.checkpoints import Checkpoints
from swarm.workspace.processes import MARKER
from swarm.workspace.ssh import SshConnection, SshWorkspace
from swarm_mailbox.inbox import Entry
from swarm_mailbox.message import Message, fit
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import remove_folder, replace_file
from swarm_teamfiles.names import USER
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline

_REDIRECTED = "You were interrupted. The new message takes priority over what you were doing."


def workspace_of(store: Store, name: str, run_id: str, seen: Callable[[], Mapping[str, str]]) -> LocalWorkspace:
    team, paths = store.read(), store.paths
    member = team.agent(name)
    principal = member  # whose changes these count as
    while principal.is_temporary and principal.role != "worker":
        parent = team.find(principal.parent or "")
        if not (parent and parent.is_agent):
            break
        principal = parent
    variables = {"SWARM_HOME": str(paths.home), "SWARM_TEAM": store.name, "SWARM_MEMBER": name, MARKER: run_id}
    if tree := worktree_of(store, member):
        variables |= environments.variables(tree, os.environ)
    roots, log = sandboxes.roots_of(store, member, tree), edit_log(store)
    sandbox = sandboxes.sandbox_for(store, name, roots, tree)
    if member.may_ask and not team.unattended:
        sandbox.how_to_ask = "If the command needs that, run it with dangerouslyDisableSandbox, which asks the person."
    inherited = partial(models.for_commands, store)
    make: Callable[..., LocalWorkspace] = LocalWorkspace
    if member.remote:
        make = partial(SshWorkspace, connection=SshConnection(paths.home, member.remote, inherited))
    return make(
        agent=name,
        roots=roots,
        policy=partial(policy_of, store, name),
        seen=seen,
        log=log,
        variables=variables,
        sandbox=sandbox,
        checkpoints=None if tree or member.remote else Checkpoints(log, roots.cwd),
        on_behalf_of=None if principal is member else principal.name,
        on_change=partial(limits.note_progress, store),
        inherited=inherited,
        has_persons_setup=team.kind != "demo",
    )


class MemberRunner:
    def __init__(self, store: Store, name: str, sink: Sink, pane: str | None, toolset: Toolset | None) -> None:
        history = History(store.paths.of(name).transcript)
        self.reporter = reporter = StateReporter(store, name, history, sink, pane)
        run_id = reporter.current.run_id
        inbox = InboxWatcher(inbox_of(store, name), history.state.bookmark)
        shutdown, tasks = ShutdownHandler(store, name, run_id), TaskRunner(store, inbox)
        tasks.may_have_open = bool(history.state.steps)  # from an earlier run
        workspace = workspace_of(store, name, run_id, lambda: history.state.seen)
        ask = Approvals(store, inbox, shutdown, reporter).ask
        hosts, self._sandbox = HostRequests(store, name, workspace, inbox, reporter), workspace.sandbox
        self._sandbox.decide = hosts.decide
        self.context = ToolContext(
            store,
            name,
            run_id,
            workspace,
            history,
            tasks,
            inbox,
            shutdown,
            ask,
            hosts,
            lambda call: self._backend.run_call(call),
        )
        self._gate = Gate(self.context, reporter)
        self._spec = backend_of(self.context.member)
        self._backend: Backend = self._spec.load()(self.context, reporter, self._gate, toolset)
        self._work: asyncio.Task[None] | None = None
        self._interrupted = False
        inbox.on_arrival = self._on_arrival
        reporter.on_blocked = self._agree_if_blocked
        shutdown.on_decided = self._cancel

    async def start(self) -> None:
        self.reporter.show()
        await self._backend.start()
        if self.context.store.read().sandbox and not self.context.member.remote:
            threading.Thread(target=self._sandbox.warm_up, daemon=True).start()

    async def run(self) -> ExitReason:
        """Until it is decided that the member leaves."""
        history, shutdown = self.context.history, self.context.shutdown
        with self.context.inbox.running():
            while not shutdown.decided:
                if self._interrupted:
                    self._after_interrupt()
                in_turn = history.state.in_turn
                if shutdown.agreed or (shutdown.pending and not in_turn and not self._owes_work()):
                    shutdown.agree()
                elif in_turn or self._has_work():
                    await self._cancellable(self._turn())
                elif self._is_finished():
                    name, offset = self.context.name, history.state.offset
                    shutdown.decide(ExitReason("has finished", name, mark=offset, finished=True))
                else:
                    await self._idle()
        return shutdown.decided

    def interrupt(self) -> None:
        if self._spec.can_interrupt:
            self._interrupted = True
            self._cancel()

    async def close(self) -> None:
        """End all that the member has started."""
        await self._backend.close()
        await self.context.tasks.close()
        await self.context.hosts.close()
        await self.context.workspace.close()

    async def finish(self, reason: ExitReason) -> None:
        """Close, and record how the run ended. All that is left to the caller is to free the lease."""
        await self.close()
        context, store = self.context, self.context.store
        member, agent = context.member, context.history.state  # only now, since it fails if the team is deleted
        if context.tasks.may_have_open:
            for child in store.read().agents:
                if child.parent == member.name and child.is_temporary and reason.is_final_for(member):
                    request_shutdown(store, member, child, force=True)
            abandon_tasks(store, deliver, member.name, context.run_id, "stopped")
        if member.is_temporary and reason.is_final_for(member):
            await asyncio.to_thread(remove_folder, sandboxes.own_folder(store, member.name))
        if member.role == "dream" and reason.finished and agent.answer.strip() and not agent.error:
            replace_file(store.paths.notes, agent.answer)
        if member.worktree and reason.finished:
            result = f"{agent.answer}\n\n{await self._describe_work(agent.answer)}"
            agent = agent.model_copy(update={"answer": result.strip()})
        lifecycle.end_run(store, member, self.reporter.close(), reason, agent, deliver)
        if member.role == "lead" and not store.read().closed:
            self._escalate_plans(set(), remind_first=False)

    async def _cancellable(self, work: Coroutine[None, None, None]) -> None:
        self._work = task = asyncio.create_task(work)
        await asyncio.wait([task])
        self._work = None
        if not task.cancelled():
            task.result()

    def _cancel(self) -> None:
        if self._work and not self._work.cancelling():
            self._work.cancel()
        self.context.inbox.stir()

    async def _idle(self) -> None:
        context, inbox = self.context, self.context.inbox
        wakeups = inbox.wakeups
        await self._cancellable(self._backend.idle())
        if inbox.wakeups != wakeups:
            return
        is_free = self.reporter.current.state != "idle" and self._spec.takes_turns
        wants_item = is_free and context.member.role == "teammate"
        self.reporter.show(activity="")
        if wants_item:  # before it shows as idle, so that the team is never quiet with work to hand out
            board.offer_to_idle(context.store, context.name)
        self.reporter.show("idle")
        if wants_item:  # and again, for an item that came in between
            board.offer_to_idle(context.store, context.name)
        await inbox.changed(math.inf if inbox.unread else None)  # no file event tells that a pause is over

    def _has_work(self) -> bool:
        return self._backend.has_work() and not limits.must_leave_mail(self.context.store, self.context.member)

    def _owes_work(self) -> bool:
        """Whoever sends work and then a shutdown request means the work to be seen."""
        earlier = [entry.message for entry in self.context.inbox.unread if entry.end < self.context.shutdown.asked_at]
        is_owed = any(message and message.type == "message" for message in earlier)
        return is_owed and self._has_work()

    def _is_finished(self) -> bool:
        """A temporary member ends with its turn, unless agents of its own have yet to report."""
        context = self.context
        if not context.member.is_temporary:
            return False
        tasks = context.tasks.files.open_tasks() if context.tasks.may_have_open else []
        if any(task.owner == context.name and task.agent and not task.is_over for task in tasks):
            return False
        context.inbox.refresh()
        return not self._has_work()

    def _on_arrival(self, entry: Entry) -> None:
        self.context.shutdown.hear(entry)
        self._agree_if_blocked()
        if entry.message:
            self._backend.on_mail(entry.message)
            if entry.message.interrupt:
                self.interrupt()

    def _agree_if_blocked(self) -> None:
        """A temporary member has no say either, and goes on where it was if the team is resumed."""
        if self.context.shutdown.pending and (self.reporter.is_blocked or self.context.member.is_temporary):
            self.context.shutdown.agree()

    async def _turn(self) -> None:
        history = self.context.history
        is_new = not history.state.in_turn
        if is_new:
            self._backend.begin_turn()
        self.reporter.show("working", error="")
        try:
            if is_new:
                has_begun = history.state.in_turn  # if not, the person may begin one in its pane meanwhile
                await self._gate.wait_while_paused(unless=lambda: history.state.in_turn != has_begun)
            text = await self._turn_until_accepted()
        except SwarmError as error:
            self._end_turn("", str(error))
        else:
            if text is not None:
                has_report = bool(text or history.state.acted) and not self.context.member.is_temporary
                self._end_turn(text, None, await self._describe_work(text) if has_report else "")

    async def _describe_work(self, report: str) -> str:
        if not (member := self.context.member).worktree:
            return ""
        return await asyncio.to_thread(describe_work, self.context.store, member, report)

    async def _turn_until_accepted(self) -> str | None:
        """A turn goes on if a subagent gave no result, or for as long as the teammate_idle hook may object."""
        text = await self._backend.turn(None)
        if text == "" and self.context.history.state.acted and self._is_finished():
            text = await self._object(NO_ANSWER)
        objections = 0
        while text is not None and (said := await self._run_idle_hook(text)):
            if objections == hooks.MAX_OBJECTIONS:
                return f"{text}\n\n(The teammate_idle hook still objects: {said[-2000:]})".strip()
            objections += 1
            self.reporter.emit(Remark(f"The teammate_idle hook objects:\n{said}"))
            text = await self._object(f"You are not done. The person's check says:\n{said}")
        return text

    async def _object(self, objection: str) -> str | None:
        self.context.history.add(Input(content=[text_block(notice(objection))]))
        return await self._backend.turn(objection)

    async def _run_idle_hook(self, text: str) -> str | None:
        context = self.context
        if context.member.role != "teammate" or context.shutdown.pending:
            return None
        await self._gate.policy()  # which waits while config.toml is broken
        if not hooks.configured(context.store, "teammate_idle"):
            return None
        self.reporter.show(activity="the teammate_idle hook")
        env = context.workspace.environment()
        facts: dict[str, object] = {"text": text}
        return await asyncio.to_thread(hooks.objection, context.store, "teammate_idle", context.member, facts, env)

    def _end_turn(self, text: str, error: str | None, work: str = "") -> None:
        """The report goes first. Its id is derived, so after a crash in between it is not sent twice."""
        history = self.context.history
        result = text if text and history.final_text is None else None  # otherwise it is in the model's last reply
        if result:
            self.reporter.emit(Said(result))
        if error:
            self.reporter.emit(Remark(error, is_error=True))
        if error and error != INTERRUPTED:
            journal.record(self.context.store, "failed", self.context.name, error)
        self.reporter.show(error=error or "")
        if not self.context.member.is_temporary:
            self._report(text, error, work)
        history.add(TurnEnd(error=error, result=result))

    def _report(self, text: str, error: str | None, work: str) -> None:
        context, store, name = self.context, self.context.store, self.context.name
        lead = store.read().lead.name
        if error:
            text = f"{name}'s turn did not finish. {error} The next message starts it again."
        elif not text and context.history.state.acted and not board.waits_for_items(store, name):
            text = f"{name} finished its turn without a closing message."
        if text and work:
            text = f"{text}\n\n{work}"
        recipients = {USER if name == lead else lead}
        if error:
            recipients.add(USER)
        id, reason = context.id_for("m", "idle"), error and headline(error, 500)
        for to in recipients if text else ():
            deliver(store, Message(id=id, sender=name, to=to, type="idle_notification", text=fit(text), reason=reason))
        board.note_report(store, name)
        if error:
            hooks.call_for_attention(store, name, "failed", text)
        if name == lead:
            context.inbox.refresh()
            self._escalate_plans({message.request_id for message in context.inbox.messages}, remind_first=not error)

    def _escalate_plans(self, unread: set[str | None], *, remind_first: bool) -> None:
        for request in open_requests(self.context.store):
            if request.to == self.context.name and request.id not in unread:
                approvals.escalate_plan(self.context.store, request.id, remind_first=remind_first)

    def _after_interrupt(self) -> None:
        context, history = self.context, self.context.history
        self._interrupted = False
        if not history.state.in_turn or history.final_text is not None:
            return
        approvals.withdraw_all(context.store, context.name)
        self._backend.interrupt()
        if any(message.interrupt for message in context.waiting_mail()):
            history.add(Input(content=[text_block(notice(_REDIRECTED))]))
        else:
            history.add(Input(content=[text_block(notice("The person interrupted you here."))]))
            self._end_turn("", INTERRUPTED)
