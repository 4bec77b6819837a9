"""What can be posted. Each is the shape of a body, and what it does; `subject` is the name or the id in its path."""

from abc import ABC, abstractmethod
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

import swarm
from swarm import Change, Offer, Team
from swarm.display.diffs import Line, comment_on
from swarm.display.phrases import answered_text, redone_text, undone_text
from swarm_teamfiles.clock import timestamp
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.text import plural


class Action(BaseModel, ABC):
    @abstractmethod
    def perform(self, team: Team, subject: str) -> str:
        """Gives what to tell the person."""


class Send(Action):
    to: str
    text: str
    id: str | None = None  # a repeat is dropped

    def perform(self, team: Team, _subject: str) -> str:
        return "\n".join(map(str, team.route(self.to, self.text, id=self.id))) or "There is nobody else in the team."


class Answer(Action):
    approve: bool
    always: bool = False
    offer: Offer | None = None
    reason: str | None = None

    def perform(self, team: Team, id: str) -> str:
        return answered_text(team, team.answer(id, **self.model_dump()))


class Comment(Action):
    text: str
    path: str
    sign: Literal["", "+", "-", " "] = ""
    number: int = 0
    quoted: str = ""
    id: str | None = None

    def perform(self, team: Team, name: str) -> str:
        line = Line(self.quoted.partition("\n")[0], path=self.path, sign=self.sign, number=self.number)
        return str(team.send(name, comment_on(line, self.text), id=self.id))


class Interrupt(Action):
    def perform(self, team: Team, name: str) -> str:
        return team.interrupt(name)


class Stop(Action):
    def perform(self, team: Team, name: str) -> str:
        team.shutdown(name, timeout=0, force=True)
        return f"{name} has stopped. A message starts it again."


def version_of(changes: list[Change]) -> str:
    return derived_id("", sorted((change.path, change.diff) for change in changes if not change.landed))


class _OnChanges(Action, ABC):
    version: str  # of the changes that the person was shown

    def check_version(self, team: Team, name: str) -> None:
        if version_of([change for change in team.changes(name) if change.agent == name]) != self.version:
            raise SwarmError(f"Nothing was done: {name} has changed more since you looked. Read it again.")


class Merge(_OnChanges):
    def perform(self, team: Team, name: str) -> str:
        self.check_version(team, name)
        (merged,) = team.merge([name], swarm.MergeOptions())
        if merged.error:
            raise SwarmError(merged.error)
        return str(merged)


class Undo(_OnChanges):
    def perform(self, team: Team, name: str) -> str:
        self.check_version(team, name)
        undone = team.undo(name)
        undone.raise_failures()
        return undone_text(undone, name)


class Redo(Action):
    def perform(self, team: Team, name: str) -> str:
        redone = team.redo(name)
        redone.raise_failures()
        return redone_text(redone)


class AddItem(Action):
    subject: str
    owner: str = ""

    def perform(self, team: Team, _subject: str) -> str:
        for item in team.board().items:  # as when the reply to the first was lost
            if item.status != "completed" and item.subject == self.subject.strip():
                return f"That is on the board already, as item #{item.id}."
        return f"Added item #{team.add_item(self.subject, owner=self.owner or None).id}."


class Assign(Action):
    owner: str

    def perform(self, team: Team, id: str) -> str:
        item = team.update_item(id, owner=self.owner)
        return f"Item #{item.id} is now {item.owner or 'nobody'}'s."


class MarkRead(Action):
    def perform(self, team: Team, _subject: str) -> str:
        return f"Marked {plural(sum(1 for _ in team.receive()), 'message')} as read."


class MarkSeen(Action):
    until: datetime

    def perform(self, team: Team, _subject: str) -> str:
        team.note_seen(timestamp(round(self.until.timestamp() * 1000) * 1_000_000))
        return "The next report begins here."


ACTIONS: dict[str, type[Action]] = {
    "/send": Send,
    "/requests/{subject}": Answer,
    "/agents/{subject}/comment": Comment,
    "/agents/{subject}/interrupt": Interrupt,
    "/agents/{subject}/stop": Stop,
    "/agents/{subject}/merge": Merge,
    "/agents/{subject}/undo": Undo,
    "/agents/{subject}/redo": Redo,
    "/board": AddItem,
    "/board/{subject}": Assign,
    "/read": MarkRead,
    "/seen": MarkSeen,
}
