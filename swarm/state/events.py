"""The log of what each agent has done. It is for display: a resume needs only the transcript."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Annotated

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from swarm.agent.events import CallEnded, MailTaken, Remark, Said, StoredEvent
from swarm.state.mail import inbox_of
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import (
    append_bytes,
    append_line,
    make_private_folder,
    read_file,
    read_lines_backwards,
    replace_file,
    size_of,
    without_waiting,
)
from swarm_teamfiles.store import Store
from swarm_teamfiles.text import storable

MAX_DIFF = 200_000  # characters. `swarm changes` has the whole
_Tagged = Annotated[StoredEvent, Field(discriminator="kind")]
_EVENT: TypeAdapter[StoredEvent] = TypeAdapter(_Tagged, config=ConfigDict(defer_build=True))


def encode(event: StoredEvent) -> bytes:
    if isinstance(event, CallEnded):
        title, output, diff = map(storable, (event.title, event.output, event.diff[:MAX_DIFF]))
        event = replace(event, title=title, output=output, diff=diff)
    elif isinstance(event, Said | Remark):
        event = replace(event, text=storable(event.text))
    return _EVENT.dump_json(event, exclude_none=True, by_alias=True)


class EventLog:
    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name = store, name
        self._path, self._transcript = store.paths.of(name).events, store.paths.of(name).transcript
        self._streaming = store.paths.of(name).streaming

    def open_for_writing(self) -> None:
        make_private_folder(self._path.parent)
        self.end_streamed()
        if self._lacks_history():
            replace_file(self._path, b"".join(encode(event) + b"\n" for event in self._from_transcript()))

    def append(self, event: StoredEvent) -> None:
        with suppress(SwarmError):  # the team is being deleted, which the agent learns from its next real write
            append_line(self._path, encode(event), durable=False)

    def add_streamed(self, text: str) -> None:
        """Of a reply that is not finished, for the page."""
        with suppress(SwarmError, OSError), without_waiting():
            append_bytes(self._streaming, text.encode(errors="replace"))

    def end_streamed(self) -> None:
        self._streaming.unlink(missing_ok=True)

    def streamed(self) -> str:
        try:
            return read_file(self._streaming).decode(errors="ignore")
        except FileNotFoundError:
            return ""

    def latest(self, count: int) -> list[StoredEvent]:
        return list(islice(self.newest_first(), count))[::-1]

    def newest_first(self) -> Iterator[StoredEvent]:
        if self._lacks_history():
            yield from reversed(list(self._from_transcript()))
        for line, _ in read_lines_backwards(self._path):
            with suppress(ValidationError):  # a line that a crash tore
                yield _EVENT.validate_json(line)

    def _lacks_history(self) -> bool:
        """Version 0.1.0 stored no events, and a power cut may empty the log."""
        return not size_of(self._path) and bool(size_of(self._transcript))

    def _from_transcript(self) -> Iterator[StoredEvent]:
        from swarm.agent import transcript  # here, because `peek` has no other use for it
        from swarm.providers.base import calls_of, text_of

        mail = {message.id: message for message in inbox_of(self._store, self._name).messages()}
        titles: dict[str, str] = {}
        for record in transcript.read_records(self._transcript):
            match record:
                case transcript.Start(opening=[_, *_]):
                    yield Remark("The conversation was compacted here.", at=record.at)
                case transcript.Input() if all(id in mail for id in record.mail):
                    yield from (MailTaken(mail[id], at=record.at) for id in record.mail)
                case transcript.Input():  # the inbox was edited, so only the model's copy is left
                    yield Remark(text_of(record.content), at=record.at)
                case transcript.Reply():
                    titles = {call.id: call.name for call in calls_of(record.content)}
                    if text := text_of(record.content):
                        yield Said(text, at=record.at)
                case transcript.Decision():
                    titles[record.call] = record.action
                case transcript.Result():
                    output = record.content if isinstance(record.content, str) else text_of(record.content)
                    yield CallEnded(titles.get(record.call, ""), output, record.is_error, at=record.at)
                case transcript.TurnEnd(error=str(error)):
                    yield Remark(error, is_error=True, at=record.at)
                case transcript.TurnEnd(result=str(text)) if text:
                    yield Said(text, at=record.at)
