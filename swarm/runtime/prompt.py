"""What an agent is told: its system prompt at birth, then mail and notices, appended."""

import platform
import time
from datetime import date

from swarm.agent.compaction import MailRoom
from swarm.agent.events import MailTaken, Remark
from swarm.agent.markup import bounded, escape, notice, tagged
from swarm.agent.transcript import Input, Start
from swarm.config.agents import definitions
from swarm.ops.board import items_of
from swarm.providers.base import text_block
from swarm.runtime.context import Role, Seat
from swarm.state.requests import open_requests
from swarm.workspace.local import project_instructions
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER, derived_id
from swarm_teamfiles.schema import Member, Mode
from swarm_teamfiles.text import headline, storable

_MODES: dict[Mode, str] = {
    "plan": "Read and think, but change nothing. When you know what to do, submit the plan with ExitPlanMode.",
    "dontAsk": "Reading the project and what the rules allow will run. Anything else is denied without asking.",
    "default": "Reading the project runs at once. Edits and other commands wait for the person's approval.",
    "acceptEdits": "Reading and editing the project run at once. Other commands wait for the person's approval.",
    "bypassPermissions": "Everything runs without asking, unless a rule denies it. Take care accordingly.",
}
_SANDBOX = (
    " Commands run unasked in a sandbox with no network, where only the working folder (but not .git) and scratch"
    " can be written. If a command needs more, set dangerouslyDisableSandbox, and the person is asked."
)
_WORKTREE = (
    "The working folder is a git worktree and branch of your own, so nobody sees your changes until they are "
    "merged for you. You need not commit.\n\n"
)
NO_ANSWER = "You stopped without an answer. If work is left, go on with it. Then give your result."
_MORE_MAIL = "More mail is waiting, and comes with your next round. It may change what this mail asks of you."
_TASK_TAGS = ("task-id", "tool-use-id", "output-file", "status", "summary", "result", "usage")
# These are answers to a tool call, or orders to the runtime. They are not conversation.
_NOT_SHOWN = ("permission_response", "plan_approval_response", "compact_request")


def start_record(seat: Seat, role: Role) -> Start:
    """What is the same for every member of a role comes first, so that they share the prompt cache."""
    roots = seat.roots
    shared = [role.prompt, *([] if seat.link else project_instructions(seat.desk.paths()))]
    if any(tool.name == "Agent" for tool in seat.tools()):
        usable = [one for one in definitions(roots.project or roots.cwd) if not one.error]
        kinds = [f"- {one.name}: {headline(one.description, 200)}" for one in usable[:100]]
        shared.append("\n".join(["# The values of subagent_type\n", *kinds]))
    if seat.extras:
        shared += seat.extras.instructions()
    cached = text_block(storable("\n\n".join(shared))) | {"cache_control": {"type": "ephemeral"}}
    return Start(system=[cached, text_block(identity(seat))], tools=[tool.definition for tool in seat.tools()])


def identity(seat: Seat) -> str:
    member, roots = seat.member, seat.roots
    where = f"{roots.cwd} ({platform.system()})"
    if member.remote:
        where = f"{member.remote.dir}, on the machine {member.remote.host}, where your file and shell tools run"
    lines = [
        f"You are {seat.name}, in team {seat.store.name}. You started on {date.today()}.",
        f"Working folder: {where}",
        f"Scratch folder, which the whole team's file tools can read and write: {roots.scratch}",
        f"\n{_WORKTREE * bool(member.worktree)}{member.instructions}",
    ]
    return storable("\n".join(lines).strip())


def is_conversation(message: Message) -> bool:
    return message.type not in _NOT_SHOWN and (message.type, message.sender) != ("shutdown_response", message.to)


def is_shown(seat: Seat, message: Message) -> bool:
    if message.type == "shutdown_request":
        return any(message.id == request.id for request in seat.leaving.pending)
    if message.task and (task := seat.jobs.task_files.find(message.task.get("task-id", ""))):
        return not task.seen
    return is_conversation(message)


def take_mail(seat: Seat, room: MailRoom | None = None, *, with_notices: bool = True) -> None:
    """One record holds the mail and the new offset, so each message is seen exactly once."""
    count, shown, envelopes = _next_mail(seat, room)
    entries, waiting = seat.feed.unread[:count], len(seat.feed.unread) > count
    news = _news(seat) if with_notices else {}
    bookmark = seat.feed.take(count)
    if not (entries or news or bookmark.offset != seat.history.state.offset):
        return
    texts = [notice(text) for text in news.values()] + envelopes
    if shown and waiting:
        texts.append(notice(_MORE_MAIL))
    record = Input(
        content=[text_block(text) for text in texts],
        offset=bookmark.offset,
        landmarks=bookmark.landmarks,
        mail=[message.id for message in shown],
        from_person=any(message.sender == USER and message.type == "message" for message in shown),
        notices={topic: derived_id("", text) for topic, text in news.items()},
    )
    try:
        seat.history.add(record)
    except SwarmError:
        seat.feed.rewind(seat.history.state.bookmark)
        raise
    for message in shown:
        seat.display.emit(MailTaken(message))
    for problem in filter(None, (entry.problem for entry in entries)):
        seat.display.emit(Remark(problem, is_error=True))


def _next_mail(seat: Seat, room: MailRoom | None) -> tuple[int, list[Message], list[str]]:
    """How many entries to take, the messages among them that the model is shown, and those as it sees them.

    A request has room for its first message however long that is. What does not fit behind it waits.
    """
    in_hand = seat.history.unanswered_messages if seat.history.state.in_turn else []
    used = sum(map(len, in_hand))
    shown: list[Message] = []
    envelopes: list[str] = []
    for count, entry in enumerate(seat.feed.unread):
        if not (entry.message and is_shown(seat, entry.message)):
            continue
        message = entry.message
        is_too_long = room and used and used + len(message.text) > room.characters
        if is_too_long or (room and len(in_hand) + len(shown) >= room.most_messages):
            return count, shown, envelopes
        shown.append(message)
        if room and room.may_cut:
            message = message.model_copy(
                update={"text": bounded(message.text, seat.store.paths.outputs, room.characters)}
            )
        envelopes.append(envelope(message))
        used += len(envelopes[-1])
    return len(seat.feed.unread), shown, envelopes


def envelope(message: Message) -> str:
    if message.task:
        fields = "".join(f"<{tag}>{escape(text)}</{tag}>\n" for tag, text in message.task.items() if tag in _TASK_TAGS)
        return f"<task-notification>\n{fields}</task-notification>"
    attributes = {
        "from": message.sender,
        "outside_the_team": message.origin,
        "type": None if message.type == "message" else message.type,
        "request_id": message.request_id,
        "to": "all" if message.broadcast else None,
        "summary": message.summary,
    }
    return tagged("message", message.text, attributes)


def _news(seat: Seat) -> dict[str, str]:
    """The notices that differ from what the agent was last told. After a compaction, that is all of them."""
    team, told = seat.store.read(), seat.history.notices
    member, mode = seat.member, team.mode_of(seat.member)
    meaning = "Read and think, but change nothing." if mode == "plan" and member.is_temporary else _MODES[mode]
    topics = {"mode": f"Your permission mode is {mode}. {meaning}{_SANDBOX * (team.sandbox and mode != 'plan')}"}
    if not member.is_temporary:
        others = [_introduce(m, team.lead) for m in team.members if m.name != seat.name and not m.is_temporary]
        topics["roster"] = "\n".join(["The other members of the team:", *others])
        if team.dream and (notes := seat.store.paths.notes).exists():
            topics["notes"] = (
                f"While the team was idle, a reviewer left notes in {notes} ({time.ctime(notes.stat().st_mtime)})."
            )
    elif f"You are {seat.name}," not in seat.history.system[-1]["text"]:
        topics["fork"] = (
            f"You are {seat.name}, in team {team.name}: a fork of {member.parent}, whose conversation this has been. "
            "Do only the job in the next message. The text that ends your turn is your result. "
            f"Of the tools, you have only {', '.join(tool.name for tool in seat.tools())}."
        )
    if seat.extras:
        topics["extras"] = seat.extras.news()
    if seat.revived:
        topics["life"] = (
            f"You were restarted (run {seat.display.member_state.run_id}). Processes that you had started are gone, "
            "and any earlier shutdown request no longer applies."
        )
    if not told and seat.history.state.steps:
        waiting = [r for r in open_requests(seat.store) if r.to == seat.name]
        lines = [f'A plan of {r.sender} waits for your answer, request_id="{r.id}":\n{r.text}' for r in waiting]
        lines += [
            f"Board item #{item.id} is yours ({item.status}): {item.subject}"
            for item in items_of(seat.store, seat.name)
        ]
        lines += [f'{m.sender} has asked you to shut down, request_id="{m.request_id}".' for m in seat.leaving.pending]
        topics |= {"requests": "\n\n".join(lines)} if lines else {}
    return {topic: text for topic, text in topics.items() if told.get(topic) != derived_id("", text)}


def _introduce(member: Member, lead: Member) -> str:
    what = {"person": "the person", "script": "a program", "lead": "the lead"}.get(member.role, member.role)
    if member.role == "person" and member is lead:
        what += ', who leads; "lead" reaches them too'
    return f"- {member.name} ({what})" + (f": {member.description}" if member.description else "")
