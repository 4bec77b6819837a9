"""A transcript's latest records as events, for a revived pane and for `peek`."""

import html
import re
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from swarm.agent.events import CallEnded, Event, MailTaken, Remark, Replied, Streamed
from swarm.agent.markup import unescape
from swarm.agent.transcript import Decision, Input, Reply, Result, Start, TurnEnd, read_records
from swarm.providers.base import calls_of, text_of
from swarm_mailbox.message import Message
from swarm_teamfiles.schema import TeamFile

KEPT = 50
_ENVELOPE = re.compile(r'<message from="([^"]*)"(?: type="(\w+)")?[^>]*>\n(.*)\n</message>', re.DOTALL)


def _events(path: Path, team: TeamFile) -> Iterator[Event]:
    titles: dict[str, str] = {}
    for record in read_records(path):
        match record:
            case Start(opening=[_, *_]):
                yield Remark("The conversation was compacted here.")
            case Input():
                for found in filter(None, (_ENVELOPE.fullmatch(block["text"]) for block in record.content)):
                    sender = team.find(html.unescape(found[1]))
                    text = unescape(found[3])
                    fields = {"from": html.unescape(found[1]), "type": found[2] or "message", "text": text}
                    yield MailTaken(Message.model_validate(fields | {"color": sender and sender.color}))
            case Reply():
                titles = {call.id: call.name for call in calls_of(record.content)}
                if text := text_of(record.content):
                    yield Streamed(text[-20_000:])
            case Decision():
                titles[record.call] = record.action
            case Result():
                output = record.content if isinstance(record.content, str) else text_of(record.content)
                yield CallEnded(titles.get(record.call, ""), output, record.is_error)
            case TurnEnd(result=str(text), error=None):
                yield Streamed(text)
            case TurnEnd(error=str(error)):
                yield Remark(error, is_error=True)


def recent_events(path: Path, team: TeamFile, count: int = KEPT) -> Iterator[Event]:
    for event in deque(_events(path, team), count):
        yield event
        if isinstance(event, Streamed):
            yield Replied()
