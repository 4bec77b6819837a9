"""The Backend interface: one kind of agent, as MemberRunner drives it. swarm/backends/__init__.py lists them."""

from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass, field

from swarm.agent.compaction import MailRoom
from swarm.agent.events import MailTaken, Remark
from swarm.agent.markup import bounded, notice
from swarm.agent.transcript import Input
from swarm.providers.base import ToolCall, text_block
from swarm.runtime.context import ToolContext, Toolset
from swarm.runtime.gate import Gate
from swarm.runtime.prompt import envelope
from swarm.runtime.reporter import StateReporter
from swarm.workspace.base import Output
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER, derived_id

_MORE_MAIL = "More mail is waiting, and comes with your next round. It may change what this mail asks of you."


@dataclass
class Backend(ABC):
    """Only `turn` must be written. By default, mail is put in the transcript before each turn."""

    context: ToolContext
    reporter: StateReporter
    gate: Gate
    toolset: Toolset | None
    # Mail that goes back to the inbox, as in a compaction, is taken twice, and must be shown once.
    _last_shown: deque[int] = field(default_factory=lambda: deque(maxlen=200), init=False)

    async def start(self) -> None:
        """Return once the agent can work. An error fails the start."""

    @abstractmethod
    async def turn(self, objection: str | None) -> str | None:
        """Carry the turn to its end, and give its last text, or None if the agent never began one.

        With an objection, the runner did not accept the last ending, and the same turn goes on.
        A SwarmError fails the turn. The runner cancels this to interrupt it.
        """

    def interrupt(self) -> None:
        """Put things in order after a turn was cancelled."""

    async def close(self) -> None:
        """The member is leaving."""

    def has_work(self) -> bool:
        """Whether a turn should begin."""
        return bool(self.context.waiting_mail())

    def begin_turn(self) -> None:
        self.take_mail()

    async def idle(self) -> None:
        """There is no turn to take. The member then shows as idle, unless something has woken its inbox."""
        if not self.has_work():
            self.take_mail()  # what is left is not for the model

    def on_mail(self, message: Message) -> None:
        """A message has arrived, perhaps in the middle of a turn."""

    async def run_call(self, call: ToolCall) -> Output:
        return Output(f"{call.name} cannot be run for this member.", is_error=True)

    def text_of(self, message: Message) -> str | None:
        """What the model is shown of a message. With None it is not ready, and waits with all that follows it."""
        return message.text

    def take_mail(self, room: MailRoom | None = None, notices: dict[str, str] | None = None) -> None:
        """One transcript record holds the mail and the new offset, so each message is seen exactly once."""
        inbox, history = self.context.inbox, self.context.history
        count, shown, envelopes = self._next_mail(room)
        entries, has_more = inbox.unread[:count], len(inbox.unread) > count
        digests = {topic: derived_id("", text) for topic, text in (notices or {}).items()}
        news = {topic: text for topic, text in (notices or {}).items() if history.notices.get(topic) != digests[topic]}
        bookmark = inbox.take(count)
        if not (entries or news or bookmark.offset != history.state.offset):
            return
        texts = [notice(text) for text in news.values()] + envelopes
        if shown and has_more:
            texts.append(notice(_MORE_MAIL))
        record = Input(
            content=[text_block(text) for text in texts],
            offset=bookmark.offset,
            landmarks=bookmark.landmarks,
            mail=[message.id for message in shown],
            from_person=any(message.sender == USER and message.type == "message" for message in shown),
            notices={topic: digests[topic] for topic in news},
        )
        try:
            history.add(record)
        except SwarmError:
            inbox.rewind(history.state.bookmark)
            raise
        for message in shown:
            if (key := hash((message.id, message.sender, message.text))) not in self._last_shown:
                self._last_shown.append(key)
                self.reporter.emit(MailTaken(message))
        for entry in entries:
            if entry.problem:
                self.reporter.emit(Remark(entry.problem, is_error=True))

    def _next_mail(self, room: MailRoom | None) -> tuple[int, list[Message], list[str]]:
        """How many entries to take, the messages among them that the model is shown, and those as it sees them.

        A request has room for its first message however long that is. What does not fit behind it waits.
        """
        context = self.context
        unanswered = context.history.unanswered_messages if context.history.state.in_turn else []
        used = sum(map(len, unanswered))
        shown: list[Message] = []
        envelopes: list[str] = []
        for count, entry in enumerate(context.inbox.unread):
            message = entry.message
            if not (message and context.is_for_model(message)):
                continue
            if (text := self.text_of(message)) is None:
                return count, shown, envelopes
            is_too_long = room and used and used + len(text) > room.characters
            if is_too_long or (room and len(unanswered) + len(shown) >= room.most_messages):
                return count, shown, envelopes
            shown.append(message)
            if room and room.may_cut:
                text = bounded(text, context.store.paths.outputs, room.characters)
            envelopes.append(envelope(message.model_copy(update={"text": text})))
            used += len(envelopes[-1])
        return len(context.inbox.unread), shown, envelopes
