"""`Team`: the one way into a team for Python programs, the command line, the panes, the page and the MCP server.

docs/python.md lists the methods that programs can rely on. The others may change with swarm's own front ends.
"""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from swarm import ops, state
from swarm.ops.authority import actor, in_agents_command, require_person
from swarm_mailbox import watch
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER, is_everyone
from swarm_teamfiles.schema import AgentMember, Effort, Member, Mode, TeamFile, TeamKind
from swarm_teamfiles.store import Store, all_teams, find_team, is_live, teams_here

if TYPE_CHECKING:
    from swarm.agent.events import StoredEvent
    from swarm.config.skills import Skill
    from swarm.ops import changes, digest, doctor, shell  # noqa: F401  (for mypy, which nothing else leads to them)
    from swarm.providers.usage import Usage
    from swarm.state import mail_search, web_token  # noqa: F401
    from swarm.tools.outside_members import OutsideMemberTools
    from swarm_mailbox.inbox import Follower

Size = tuple[int, int] | None  # of the person's terminal
OnWait = Callable[[list[str]], None]  # told whom a long wait is for
Topic = Literal["mail", "own_mail", "members", "requests", "board", "settings", "disk", "merges", "events"]


class Team:
    """A handle on a team's files. It holds nothing open, and threads and processes may share it.

    Every method raises `SwarmError` when it is refused.
    """

    def __init__(self, store: Store, member: str | None = None) -> None:
        self._store, self._member = store, member
        self.name = store.name
        self.path = store.paths.root

    # Finding and making teams

    @classmethod
    def open(cls, name: str | None = None) -> Team:
        """The named team, else the one that a command would choose."""
        store = find_team(name)
        store.read()
        return cls(store)

    @classmethod
    def all(cls) -> list[Team]:
        return [cls(store) for store in all_teams()]

    @classmethod
    def in_this_folder(cls) -> list[Team]:
        return [cls(store) for store in teams_here(Path.cwd())[0]]

    @classmethod
    def create(
        cls,
        name: str | None = None,
        *,
        cwd: str | Path | None = None,
        model: str | None = None,
        mode: Mode | None = None,
        allow: Sequence[str] = (),
        deny: Sequence[str] = (),
        sandbox: bool | None = None,
        budget: float | None = None,
        max_agents: int | None = None,
    ) -> Team:
        """A team that the person leads. Only files are made: tmux is needed from the first `spawn`."""
        settings = ops.create.Settings(model, None, mode, allow, deny, sandbox, budget, max_agents)
        return cls.create_with(settings, name, cwd=Path(cwd) if cwd else None)

    @classmethod
    def create_with(
        cls,
        settings: ops.create.Settings,
        name: str | None = None,
        lead: ops.create.LeadSpec | None = None,
        *,
        template: str | None = None,
        cwd: Path | None = None,
        kind: TeamKind = "team",
        unattended: bool = False,
    ) -> Team:
        if template and lead:
            return cls(ops.create.create_from(template, name, settings, lead))
        return cls(ops.create.create_team(name, settings, cwd=cwd, lead=lead, kind=kind, unattended=unattended))

    @classmethod
    def create_for_workflow(
        cls, settings: ops.create.Settings, name: str | None, file: Path, *, fresh: bool, unattended: bool
    ) -> Team:
        return cls(ops.create.create_for_workflow(file, name, settings, fresh=fresh, unattended=unattended))

    def acting_as(self, name: str | None) -> Team:
        """The same team, for that member. With None, for whoever the environment says that this process is."""
        return Team(self._store, actor(self.info, name).name)

    def _by(self, name: str | None = None) -> Member:
        return actor(self._store.read(), name or self._member)

    # The machine

    @staticmethod
    def overview() -> list[ops.status.Overview]:
        return ops.status.overview()

    @staticmethod
    def peers() -> list[ops.outside.Peer]:
        return ops.outside.list_peers()

    @staticmethod
    def doctor() -> list[ops.doctor.Finding]:
        return list(ops.doctor.findings())

    @staticmethod
    def grants(folder: Path) -> list[ops.trust.Grants]:
        return ops.trust.grants_in(folder.resolve())

    @staticmethod
    def trust(shown: list[ops.trust.Grants]) -> None:
        ops.trust.give(shown)

    @staticmethod
    def revoke_trust(folder: Path) -> list[Path]:
        return ops.trust.revoke(folder.resolve())

    @staticmethod
    def make_web_token(*, renew: bool = False) -> str:
        if in_agents_command():
            raise SwarmError("Only the person can serve the page, which acts as them.")
        return state.web_token.make_token(renew=renew)

    @staticmethod
    def web_token() -> str:
        return state.web_token.stored_token()

    @staticmethod
    def require_tmux() -> None:
        ops.panes.require_tmux()

    @staticmethod
    def answer_bridge(line: bytes) -> bytes:
        return ops.outside.answer_bridge(line)

    # Looking

    @property
    def info(self) -> TeamFile:
        """The team's settings and members, as they are now. Do not change the result."""
        return self._store.read()

    @property
    def is_live(self) -> bool:
        return is_live(self._store)

    def member(self, name: str | None = None) -> Member:
        """By its name or a task's id, also if it has finished. With None, the member who is acting."""
        return state.members.get_member(self._store, self.info, name) if name is not None else self._by()

    def inbox_path(self, name: str) -> Path:
        return self._store.paths.of(name).inbox

    def status(self) -> ops.status.Status:
        return ops.status.status(self._store)

    def member_status(self, name: str) -> ops.status.MemberStatus:
        return ops.status.member_status(self._store, self.info, self.member(name))

    def state_of(self, agent: AgentMember) -> state.members.StateName:
        return state.members.state_of(self._store, agent).state

    def disk_pause(self) -> str:
        """What to tell the person while the team waits for room on a disk."""
        return ops.status.disk_pause(self._store)

    def usage(self) -> dict[str, Usage]:
        return state.usage.usage_by_agent(self._store)

    def events(self, name: str, count: int) -> list[StoredEvent]:
        """The latest things that an agent has done."""
        return state.events.EventLog(self._store, name).latest(count)

    def digest(self, since: str | None = None) -> ops.digest.Digest:
        """What has happened since a timestamp, or since the last digest that was noted as seen."""
        return ops.digest.digest(self._store, since)

    def note_seen(self, until: str) -> None:
        if self._by().name == USER:
            ops.digest.note_look(self._store, until)

    def spent_at(self, moments: list[str]) -> list[dict[str, Decimal]]:
        """By agent, as the budget counts it."""
        return state.usage.totals_at(self._store, self.usage(), moments)

    def streamed(self, name: str) -> str:
        """What an agent has written so far of the reply that is under way."""
        return state.events.EventLog(self._store, name).streamed()

    @staticmethod
    def trouble_of(member: ops.status.MemberStatus) -> str:
        return ops.status.trouble_of(member)

    def wait(self, timeout: float = math.inf, on_wait: OnWait = lambda _: None) -> None:
        ops.status.wait_until_done(self._store, timeout, on_wait)

    def watch(self, *topics: Topic, timeout: float, rescan: float = watch.SLOW_RESCAN) -> Iterator[None]:
        """Yield at once, then whenever one of the topics may have changed, until the time is up."""
        return watch.changes(*self._paths_of(topics), timeout=timeout, rescan=rescan)

    def wakeups(self, *topics: Topic) -> AbstractContextManager[Callable[[float], Awaitable[None]]]:
        """`watch` for an event loop."""
        return watch.wakeups(*self._paths_of(topics))

    @staticmethod
    def wakeups_of(
        topics: dict[Team, Sequence[Topic]],
    ) -> AbstractContextManager[Callable[[float], Awaitable[None]]]:
        """The same for several teams."""
        return watch.wakeups(*(path for team, own in topics.items() for path in team._paths_of(own)))

    def _paths_of(self, topics: Sequence[Topic]) -> list[Path]:
        paths = self._store.paths
        where = {"mail": paths.inboxes, "settings": paths.team_file, "disk": paths.pause_lease, "events": paths.events}
        where |= {"members": paths.members, "requests": paths.requests, "board": paths.board, "merges": paths.merges}
        return [self.inbox_path(self._by().name) if topic == "own_mail" else where[topic] for topic in topics]

    # Members

    def join(self, name: str) -> None:
        ops.spawn.join(self._store, name)

    def join_as_mcp_client(self, name: str) -> OutsideMemberTools:
        from swarm.tools.outside_members import OutsideMemberTools  # here, since it brings the whole runtime

        return OutsideMemberTools(self._store, ops.spawn.join_through_mcp(self._store, name))

    def spawn(
        self,
        name: str,
        prompt: str | None = None,
        *,
        model: str | None = None,
        effort: Effort | None = None,
        mode: Mode | None = None,
        worktree: bool = False,
    ) -> None:
        self.spawn_with(ops.spawn.SpawnSpec(name, prompt, model=model, effort=effort, mode=mode, worktree=worktree))

    def spawn_with(self, spec: ops.spawn.SpawnSpec) -> AgentMember:
        return ops.spawn.spawn(self._store, self._by(), spec)

    @staticmethod
    def describe_place(member: AgentMember) -> str:
        return ops.worktrees.describe_place(member)

    def compact(self, name: str, *, clear: bool = False, focus: str | None = None) -> str:
        return ops.tasks.compact(self._store, self._by(), name, clear=clear, focus=focus)

    def interrupt(self, name: str) -> str:
        return ops.tasks.interrupt(self._store, self._by(), name)

    def shutdown(
        self, *names: str, timeout: float = 30, force: bool = False, on_wait: OnWait = lambda _: None
    ) -> ops.shutdown.Shutdown:
        return ops.shutdown.shut_down(
            self._store, self._by(), list(names), timeout=timeout, force=force, on_wait=on_wait
        )

    def resume(
        self, settings: ops.create.Settings, *, from_summary: bool = False, size: Size = None
    ) -> ops.create.Resumed:
        return ops.create.resume(self._store, self._by(), settings, from_summary=from_summary, size=size)

    def other_resumable_teams(self) -> list[str]:
        return ops.create.other_resumable_teams(self._store)

    def delete(self, *, force: bool = False, keep_branches: bool = False) -> list[str]:
        """Gives the branches that were kept."""
        return ops.shutdown.delete(self._store, self._by(), force=force, keep_branches=keep_branches)

    # Mail

    def send(
        self,
        to: str,
        text: str,
        *,
        sender: str | None = None,
        summary: str | None = None,
        id: str | None = None,
        interrupt: bool = False,
    ) -> ops.mail.Receipt:
        """When this returns the message is on disk. A repeat with the same `id` is dropped."""
        if is_everyone(to):
            raise SwarmError("Use broadcast() to write to everyone.")
        return self.route(to, text, sender, summary, id, interrupt)[0]

    def broadcast(
        self, text: str, *, sender: str | None = None, summary: str | None = None, id: str | None = None
    ) -> list[ops.mail.Receipt]:
        return self.route("*", text, sender, summary, id)

    def route(
        self,
        to: str,
        text: str,
        sender: str | None = None,
        summary: str | None = None,
        id: str | None = None,
        interrupt: bool = False,
    ) -> list[ops.mail.Receipt]:
        """Send to a member, to everyone, or to an address outside the team."""
        team = self._store.read()
        by = actor(team, sender or self._member)
        if ops.mail.is_outside(to):
            return ops.outside.send(self._store, by, to, text, summary=summary, id=id, interrupt=interrupt)
        return ops.mail.send(self._store, by, to, text, summary=summary, id=id, interrupt=interrupt, team=team)

    def refresh_environment(self) -> None:
        ops.restart.refresh_environment(self._store, self._by().name)

    def receive(
        self, name: str | None = None, timeout: float | None = 0, *, follow: bool = False, from_start: bool = False
    ) -> Iterator[Message]:
        """Wait up to `timeout` (None: for ever) for the first message, yield what is there, and end.

        A message counts as read once the loop moves past it.
        """
        timeout = math.inf if timeout is None else timeout
        return ops.mail.receive(self._store, self._by(name), timeout, follow=follow, from_start=from_start)

    def follow_own_mail(self) -> Follower:
        """What is unread, and what comes later, without marking it read."""
        return state.mail.follow_unread(self._store, self._by())

    def mail_log(self) -> state.mail.MailLog:
        return state.mail.MailLog(self._store)

    def search_mail(self, query: state.mail_search.MailQuery, count: int) -> state.mail_search.MailPage:
        return state.mail_search.search_mail(self._store, query, count)

    @cached_property
    def timeline(self) -> state.mail.Timeline:
        return state.mail.Timeline(self._store)

    # Requests, modes and rules

    def requests(self) -> list[state.requests.Request]:
        return state.requests.open_requests(self._store)

    def request_from(self, name: str) -> state.requests.Request:
        """That member's one open request."""
        return ops.approvals.only_request_of(self._store, name)

    def outcome_of(self, request: state.requests.Request) -> str:
        return ops.approvals.outcome_of(self._store, request.id, request.sender)

    def is_settled(self, message: Message) -> bool:
        return state.requests.is_settled(self._store, message)

    def approve(self, id: str, *, always: bool = False, offer: state.requests.Offer | None = None) -> None:
        self.answer(id, approve=True, always=always, offer=offer)

    def deny(self, id: str, reason: str | None = None) -> None:
        self.answer(id, approve=False, reason=reason)

    def answer(
        self,
        id: str,
        *,
        approve: bool,
        always: bool = False,
        reason: str | None = None,
        offer: state.requests.Offer | None = None,
    ) -> ops.approvals.Answered:
        return ops.approvals.answer(
            self._store, self._by(), id, approve=approve, reason=reason, always=always, offer=offer
        )

    @staticmethod
    def refuse_answers_from_agents() -> None:
        if in_agents_command():
            raise SwarmError("An agent's command cannot answer requests. Only the person can, from their own shell.")

    def require_person(self, deed: str) -> None:
        require_person(self._by(), deed)

    def set_mode(self, mode: Mode, name: str | None = None) -> None:
        ops.policy.set_mode(self._store, self._by(), mode, name)

    def set_model(self, model: str, name: str | None = None, *, effort: Effort | None = None) -> ops.models.Switched:
        return ops.models.set_model(self._store, self._by(), model, name, effort)

    def set_sandbox(self, is_on: bool) -> None:
        ops.sandboxes.set_sandbox(self._store, self._by(), is_on)

    def rules(self) -> list[ops.policy.SourcedRule]:
        return ops.policy.rules_in_force(self.info, self._store.paths.home)

    def change_rules(self, add: dict[ops.policy.Effect, list[str]], remove: list[str]) -> None:
        ops.policy.change_rules(self._store, self._by(), add, remove)

    def unapplied_restrictions(self) -> list[str]:
        """What Claude Code would enforce here and swarm does not, to be said at the start."""
        return ops.setup.unapplied_restrictions(self._setup) + self.sandbox_warnings()

    def setup_summary(self) -> str:
        return ops.setup.summary(self._setup)

    @cached_property
    def _setup(self) -> list[ops.setup.SetupFile]:
        return ops.setup.survey(ops.setup.project_of_team(self._store))

    def skills(self, name: str | None = None) -> list[Skill]:
        """Those of the team's project, or of the one that a member works in."""
        member = self.member(name)
        return ops.setup.skills_of(self._store, member.project if member.is_agent else None)

    def sandbox_warnings(self) -> list[str]:
        return ops.sandboxes.sandbox_warnings(self._store) if self.info.sandbox else []

    # The board

    def board(self) -> state.board.Board:
        return state.board.read_board(self._store)

    def add_item(
        self, subject: str, description: str = "", *, after: Sequence[str] = (), owner: str | None = None
    ) -> state.board.Item:
        return ops.board.add(self._store, self._by(), subject, description, after=after, owner=owner)

    def update_item(
        self, id: str, *, status: state.board.ItemStatus | None = None, owner: str | None = None
    ) -> state.board.Item:
        return ops.board.update(self._store, self._by(), id, status=status, owner=owner)

    # Tasks

    def tasks(self) -> list[state.tasks.Task]:
        return ops.tasks.list_tasks(self._store)

    def task(self, id_or_name: str) -> state.tasks.Task:
        return ops.tasks.with_progress(self._store, ops.tasks.find_task(self._store, id_or_name))

    def task_output_path(self, id: str) -> Path:
        return state.tasks.task_store(self._store).output_file(id)

    def task_output(self, id: str, offset: int, *, follow: bool = False) -> Iterator[tuple[str, int]]:
        return ops.tasks.read_output(self._store, id, offset, follow=follow)

    def stop_task(self, id_or_name: str) -> state.tasks.Task:
        return ops.tasks.kill(self._store, self._by(), id_or_name)

    def move_to_background(self, id_or_name: str) -> list[str]:
        return ops.tasks.move_to_background(self._store, self._by(), id_or_name)

    # The agents' changes

    def changes(self, name: str | None = None) -> list[ops.changes.Change]:
        return ops.changes.changes(self._store, name)

    def left_behind(self, name: str | None = None) -> list[str]:
        """What worktrees hold that no merge brings in."""
        return ops.worktrees.all_left_behind(self._store, name)

    def untracked_folders(self) -> list[str]:
        """Why what commands do in some folder is not recorded."""
        return ops.changes.without_checkpoints(self._store)

    def undo(self, name: str, *, force: bool = False) -> ops.changes.Undone:
        return ops.changes.undo(self._store, self._by(), name, force=force)

    def redo(self, name: str) -> ops.changes.Undone:
        return ops.changes.redo(self._store, self._by(), name)

    def merge(self, names: Sequence[str], options: ops.merge.MergeOptions) -> Iterator[ops.merge.Merged]:
        return ops.merge.merge_work(self._store, self._by(), names, options)

    def merge_queue(self) -> list[state.merges.QueuedMerge]:
        return state.merges.all_merges(self._store)

    @staticmethod
    def check_output(merge: state.merges.QueuedMerge) -> str:
        return ops.merge.check_output(merge)

    # Panes

    def folder_of(self, name: str) -> Path:
        """Where a member works, or the team's folder if that is on another machine."""
        member = self.member(name)
        return Path(self.info.cwd if member.is_agent and member.remote else self.info.cwd_of(member))

    @staticmethod
    def is_shell_command(word: str) -> bool:
        return ops.shell.is_command(word)

    def run_shell(
        self, command: str, cwd: Path, show: Callable[[str], None], is_cancelled: Callable[[], bool]
    ) -> int | None:
        return ops.shell.run(self._store, self._by(), command, cwd, show, is_cancelled)

    def open_review(self, name: str) -> None:
        """In a popup over a member's pane."""
        ops.panes.open_review(self._store, name)

    def opening_panes(self, size: Size) -> AbstractContextManager[None]:
        return ops.create.opening_panes(self._store, size)

    def reopen_console(self, size: Size) -> str:
        return ops.create.reopen_console(self._store, self._by(), size)

    def attach_command(self) -> tuple[list[str], bool]:
        """The tmux command that shows the team, and whether this process is already inside the team's server."""
        return ops.panes.attach_command(self._store)

    def show_waiting(self, count: int) -> None:
        ops.panes.session_of(self._store).show_waiting(count)

    def rearrange_panes(self) -> None:
        ops.panes.rearrange(self._store)
