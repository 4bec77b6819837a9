"""The merge queue: landing agents' work one at a time, and sending back what conflicts or fails the check."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from swarm.agent.markup import abridge
from swarm.agent.transcript import History
from swarm.ops import check, limits, worktrees
from swarm.ops.authority import require_person, require_power_over
from swarm.ops.mail import deliver
from swarm.state import journal, merges
from swarm.state.mail import inbox_of
from swarm.state.members import get_member, state_of
from swarm.state.merges import QueuedMerge
from swarm.workspace import checkouts, submodules
from swarm.workspace.check import CheckFailed
from swarm.workspace.checkpoints import Checkpoints
from swarm.workspace.environments import declares_packages
from swarm.workspace.git import current_branch, git, has_commit, is_clean
from swarm.workspace.merge import Branch, Conflict, Merge, check_can_move, is_resolving, target_branch, unresolved_files
from swarm.workspace.replay import Commit, message_from_report
from swarm.workspace.trees import FileChange, diffstat, show_diffstat
from swarm.workspace.work import Work, changed_files, has_landed, passing_files
from swarm_mailbox.message import Message, check_text
from swarm_teamfiles.clock import poll
from swarm_teamfiles.errors import SwarmError, UsageError, explain
from swarm_teamfiles.files import size_of
from swarm_teamfiles.names import derived_id, new_id
from swarm_teamfiles.schema import AgentMember, Member, Worktree
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import headline, some_of, storable, without_colour

MAX_TRIES = 5  # when the branch keeps moving while the check runs
_SHOWN_OUTPUT = 8000
_HOW_TO_RESOLVE = (
    "Edit those files so that both changes hold and no marker is left. For a binary or deleted file, write the "
    "version that should stand, or delete it. No git command is needed."
)


@dataclass(frozen=True)
class MergeOptions:
    message: str | None = None
    squash: bool = False
    into: str | None = None
    check: str | None = None  # in place of the team's
    hooks: bool = True
    resolve_myself: bool = False  # a conflict is not sent to the author
    approved: Mapping[str, str] | None = None  # from `digests`. The merge fails if the work is no longer that
    on_wait: Callable[[list[str]], None] = lambda _: None
    is_cancelled: Callable[[], bool] = lambda: False


@dataclass
class Merged:
    """What became of one agent's work."""

    agent: str
    branch: str
    commits: dict[str, str] = field(default_factory=dict)  # the subject of each
    files: list[FileChange] = field(default_factory=list)
    passed: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    error: str | None = None

    @property
    def public(self) -> dict[str, object]:
        commits = [{"id": id, "subject": subject} for id, subject in self.commits.items()]
        listed = {"commits": commits, "files": [file._asdict() for file in self.files]}
        return {"commit": next(reversed(self.commits), None)} | vars(self) | listed

    def __str__(self) -> str:
        if self.error:
            return self.error
        if not self.commits:
            return " ".join([f"Nothing to merge: {self.agent} has no work that has not landed.", *self.notes])
        passed = f" It passed {' and '.join(self.passed)}." if self.passed else ""
        lines = [f"Merged the work of {self.agent} into {self.branch}.{passed}"]
        lines += [f"  {id[:7]} {subject}" for id, subject in self.commits.items()]
        return "\n".join([*lines, show_diffstat(self.files), *self.notes]).strip()


def digests(patches: Mapping[str, str]) -> dict[str, str]:
    """What an approval covers of each file: its mode and its changed lines, wherever a rebase has moved them."""

    def digest(patch: str) -> str:
        heading, has_lines, body = patch.partition("\n@@")
        lines = [line for line in body.split("\n") if line.startswith(("+", "-")) and line[1:].strip()]
        facts = [line for line in heading.split("\n") if not (has_lines and line.startswith("index "))]
        return derived_id("", facts, lines, length=24)

    return {storable(name): digest(patch) for name, patch in patches.items()}


def author_of(store: Store, by: Member, name: str) -> tuple[AgentMember, Worktree]:
    team = store.read()
    member = get_member(store, team, name)
    if not (member.is_agent and member.worktree):
        raise SwarmError(f"{member.name} has no worktree: its edits are made in place.")
    require_power_over(team, by, member, "merge the work of")
    if not Path(member.worktree.path).is_dir():
        raise SwarmError(f"The worktree {member.worktree.path} is gone. Its commits are on {member.worktree.branch}.")
    worktrees.edit_log(store).recover()  # or what a killed edit left would count as work
    return member, member.worktree


def _is_at_work(store: Store, member: AgentMember) -> bool:
    current, inbox = state_of(store, member), inbox_of(store, member.name)
    if current.state == "idle":
        return bool(inbox.count(inbox.locate(current.bookmark).offset))
    return current.state in ("starting", "working", "waiting")


def require_resolved(store: Store, member: AgentMember, tree: Worktree) -> None:
    """So that nobody is asked to approve conflict markers, and no resolution lands before it has been tested."""
    earlier = merges.find_merge(store, member.name)
    conflicted, is_merging = earlier.conflicts if earlier else [], is_resolving(tree)
    if is_merging and _is_at_work(store, member):
        raise SwarmError(f"{member.name} is still resolving a conflict. Merge when it has reported.")
    if (is_merging or conflicted) and (files := unresolved_files(tree, conflicted)):
        raise SwarmError(f"Nothing was merged. {Conflict(files)} They are in {tree.path}. {_HOW_TO_RESOLVE}")


def _steps(store: Store, member: AgentMember, tree: Worktree, message: str | None) -> Merge:
    if report := merges.find_report(store, member.name):
        reported = report.message
    else:
        reported = message_from_report(History(store.paths.of(member.name).transcript).state.answer)
    return Merge(tree, f"Swarm-Agent: {member.name} (team {store.name})", message, reported)


def merge_work(store: Store, by: Member, names: Sequence[str], options: MergeOptions) -> Iterator[Merged]:
    """All join the queue at once. One that does not land has an `error`, and does not stop the others."""
    check_text(options.message)
    if options.message is not None and (not options.message.strip() or "\0" in options.message):
        raise UsageError("The commit message is empty, or holds a NUL character.")
    if options.check is not None or not options.hooks:
        require_person(by, "change what must pass before work lands")
    authors = {member.name: (member, tree) for member, tree in (author_of(store, by, name) for name in names)}
    with ExitStack() as stack:
        landings = []
        for member, tree in authors.values():
            branch = target_branch(tree, options.into)
            check_can_move(branch)
            queued, place = QueuedMerge(agent=member.name, by=by.name, branch=str(branch)), ExitStack()
            stack.enter_context(place).enter_context(merges.in_queue(store, queued))
            landings.append((_Landing(store, by, member, tree, branch, queued, options), place))
        for landing, place in landings:
            with place:
                result = landing.run()
            yield result


@dataclass
class _Landing:
    store: Store
    by: Member
    member: AgentMember
    tree: Worktree
    branch: Branch
    queued: QueuedMerge
    options: MergeOptions

    def __post_init__(self) -> None:
        self._result = Merged(self.member.name, str(self.branch))
        self._log = self.store.paths.outputs / f"{new_id('check-')}.txt"

    def run(self) -> Merged:
        try:
            self._wait_for_turn()
            require_resolved(self.store, self.member, self.tree)
            self.queued.conflicts = []
            if not any(self._try_to_land() for _ in range(MAX_TRIES)):
                raise SwarmError(
                    f"{self.branch} moved during each of {MAX_TRIES} checks. Merge again when it is quiet."
                )
            merges.forget_merge(self.store, self.member.name)
        except Conflict as conflict:
            self.queued.conflicts = list(map(storable, conflict.files))
            merges.set_state(self.store, self.queued, "conflict", some_of(conflict.files))
            self._result.error = self._send_back_conflict(conflict)
        except CheckFailed as failure:
            merges.set_state(self.store, self.queued, "failed", storable(str(failure)))
            journal.record(self.store, "failed", self.member.name, f"Not merged. {failure}")
            self._result.error = self._send_back_failure(failure)
        except (SwarmError, OSError) as error:
            self._result.error = explain(error)
            state: merges.MergeState = "conflict" if self.queued.conflicts else "failed"
            merges.set_state(self.store, self.queued, state, storable(headline(explain(error), 300)))
        return self._result

    def _wait_for_turn(self) -> None:
        def is_first() -> bool:
            if self.options.is_cancelled():
                raise SwarmError("The merge was interrupted, and nothing has landed.")
            ahead = merges.ahead_of(self.store, self.queued)
            self.options.on_wait([f"the merge of {name}" for name in ahead])
            return not ahead

        poll(is_first, math.inf)

    def _try_to_land(self) -> bool:
        """False if the branch has moved on since the work was put on top of it."""
        options, result, onto = self.options, self._result, self.branch.tip()
        merges.set_state(self.store, self.queued, "merging")
        checkouts.recover(self.branch.checkout)
        steps = _steps(self.store, self.member, self.tree, options.message and options.message.strip())
        work = steps.commit_work()
        result.notes = [f"Left out, as copies from the checkout: {some_of(work.left_out)}."] if work.left_out else []
        if has_landed(work):
            if not (work.commits or _is_at_work(self.store, self.member)) and steps.catch_up(work, onto):
                result.notes.append(f"Its worktree is now up to date with {self.branch}.")
            return True
        self._note_approval(work)
        line = steps.rebase(work, onto)
        ids = steps.write(line, onto)
        steps.adopt(ids[-1] if ids else onto)
        if not ids:
            return True
        if options.squash:  # the author keeps its commits unless this lands
            ids = steps.write(line := steps.squash(line), onto)
        if (checked := self._check(line, onto, ids[-1])) != line:
            ids = steps.write(line := checked, onto)
        with worktrees.git_lock(self.store):
            if self.branch.tip() != onto:
                return False
            with Checkpoints(worktrees.edit_log(self.store), self.branch.checkout).leaving_out():
                steps.land(self.branch, onto, ids[-1])
        steps.adopt(ids[-1])
        result.commits = {id: storable(commit.subject) for id, commit in zip(ids, line, strict=True)}
        for id, subject in result.commits.items():
            journal.record(self.store, "landed", self.member.name, f"{id[:7]} {subject} (on {self.branch})")
        result.files = diffstat(self.branch.checkout, onto, ids[-1])
        if declares_packages(file.path for file in result.files) and worktrees.note_new_packages(self.store, self.tree):
            result.notes.append("It has changed the dependencies. Install them in the checkout too.")
        if options.message and not any(commit.is_draft for commit in line):
            result.notes.append("The message was not used: all the work was committed, with messages of its own.")
        limits.note_progress(self.store)
        return True

    def _note_approval(self, work: Work) -> None:
        changed = changed_files(work)
        now = digests(changed | passing_files(work, changed))
        if self.options.approved is not None and not now.items() <= self.options.approved.items():
            raise SwarmError(f"{self.member.name} has changed more since this was asked. Ask again.")
        self.queued.approved = now

    def _check(self, line: list[Commit], onto: str, commit: str) -> list[Commit]:
        """Gives the commits with their messages as the hooks left them."""
        store, options = self.store, self.options
        required = check.requirements(store, self.tree, options.into, options.check, hooks=options.hooks)
        if not required.names:
            return line
        self.queued.log = str(self._log)
        merges.set_state(store, self.queued, "checking", " and ".join(required.names))
        options.on_wait([f"the check of {self.member.name}'s work"])
        with check.checker_at(store, self.member, self.tree, onto, commit, self._log, options.is_cancelled) as checker:
            if required.hooks:
                line = checker.run_hooks(required.hooks, line, self.branch.name, onto, commit)
            if required.command:
                checker.run_check(required.command)
                last_lines = [headline(text, 200) for text in _excerpt(self._log).split("\n") if text.strip()][-1:]
                if size_of(self._log):
                    self._result.notes.append(f"The check's output is in {self._log}, and ends: {''.join(last_lines)}")
                self._result.notes += checker.doubts
        self._result.passed = required.names
        return line

    def _tell_author(self, text: str) -> str:
        """Gives why it cannot act on that, if it cannot."""
        message = Message(sender=self.by.name, to=self.member.name, text=storable(text), generated=True)
        return deliver(self.store, message).note

    def _send_back_conflict(self, conflict: Conflict) -> str:
        name, path = self.member.name, self.tree.path
        yourself = f"The markers are in {path}. {_HOW_TO_RESOLVE} Then merge again."
        told = (
            f"Your work could not be merged into {self.branch}. {conflict} The changes of {self.branch} are now in "
            f"your worktree, with conflict markers. {_HOW_TO_RESOLVE} Then run the tests, and report."
        )
        if self.options.resolve_myself:
            sequel = yourself
        elif why_not := self._tell_author(told):
            sequel = f"{yourself} {name} cannot now: {why_not}."
        else:
            sequel = f"{name} has been told to resolve them, in {path}. Merge again when it has reported."
        return f"The work of {name} was not merged, and the checkout is as it was. {conflict} {sequel}"

    def _send_back_failure(self, failure: CheckFailed) -> str:
        name, output = self.member.name, _excerpt(self._log)
        told = (
            f"Your work was not merged into {self.branch}. {failure} That was on a fresh checkout of {self.branch} "
            "with your work on top, without the files that git ignores. Your worktree now has the same commits. Mend "
            f"the cause, and report. If it is not in your work, change nothing, and say so.\n\n{output}"
        )
        sequel = f"{name} has been sent the output. Merge again when it has reported."
        if why_not := self._tell_author(told):
            sequel = f"Mend it in {self.tree.path}, and merge again. {name} cannot now: {why_not}."
        return f"The work of {name} was not merged, and the checkout is as it was. {failure} {sequel}\n\n{output}"


def check_output(merge: QueuedMerge) -> str:
    """What its latest check has printed so far."""
    return _excerpt(Path(merge.log)) if merge.log and Path(merge.log).exists() else ""


def _excerpt(log: Path) -> str:
    with open(log, "rb") as file:
        start = file.read(2 * _SHOWN_OUTPUT)
        file.seek(max(file.tell(), log.stat().st_size - 2 * _SHOWN_OUTPUT))
        text = without_colour((start + file.read()).decode(errors="replace")).strip()
    if len(text) > _SHOWN_OUTPUT or log.stat().st_size > 4 * _SHOWN_OUTPUT:
        return abridge(text, log, min(_SHOWN_OUTPUT, len(text)))
    return text or "It printed nothing."


def keep_branches(store: Store) -> list[str]:
    """Commit all work that has not landed on its own branch, and give those branches."""
    kept = []
    for name, tree in worktrees.with_unmerged_work(store).items():
        folder, checkout = Path(tree.path), Path(tree.checkout)
        if not checkout.is_dir():
            raise SwarmError(f"The repository {checkout} is gone, so no branch can keep the work in {folder}.")
        if folder.is_dir() and (own := current_branch(folder)) not in ("", tree.branch) and is_clean(folder):
            kept.append(own)  # the agent has made it, and it stays anyway
        elif folder.is_dir():
            member = get_member(store, store.read(), name)
            assert member.is_agent
            work = _steps(store, member, tree, None).commit_work(allow_markers=True)
            submodules.hand_over(folder, checkout, work.base, git(folder, "rev-parse", "HEAD"), tree.branch)
        if has_commit(checkout, f"refs/heads/{tree.branch}"):
            kept.append(tree.branch)
    return kept
