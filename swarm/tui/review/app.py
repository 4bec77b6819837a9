"""The review's keys, and keeping its lists current."""

import asyncio
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from prompt_toolkit import layout
from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import ANSI
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from rich.console import Group
from rich.text import Text

import swarm
from swarm import Change, Request, Team
from swarm.display.diffs import comment_on
from swarm.display.labels import known_color
from swarm.tui.answers import AFTER_SURPRISE, KEYS, OFFER_KEYS, Answer
from swarm.tui.render import to_lines
from swarm.tui.review import view
from swarm.tui.review.entries import Entry, RequestEntry, change_entries, merge_entries
from swarm.tui.screen import color_depth
from swarm_teamfiles.clock import age
from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.names import USER
from swarm_teamfiles.text import storable, visible

_ALONE_FOR = 0.3  # seconds. A key that another follows so soon is part of a word, or is being held down
AFTER_OWN_KEY = 0.15  # seconds before a request that the person has brought up can be answered
_RELOAD_CHANGES = 5.0
_REST_OF_NO = re.compile(r"^o(?:$|[\s,.:]+)")  # of "no, ...", whose n opened the line
_OFFER_NAMES = {"accept_edits": "all edits", "sandbox": "sandbox"}
_ANSWERS = {"d" if key == "n" else key: answer for key, answer in KEYS.items()}  # here, n asks for a reason


@dataclass(frozen=True)
class _Question:
    """A line that the person is typing, and what Enter does with it."""

    prompt: str
    on_enter: Callable[[str], None]


class Review:
    def __init__(self, team: Team) -> None:
        self._team = team
        self._requests = view.Tab("Requests", "Nothing waits for you.")
        self._changes = view.Tab("Changes", "No agent has changed anything.")
        self._merges = view.Tab("Merges", "No work waits to be merged.")
        self._tabs, self._tab = [self._requests, self._changes, self._merges], self._requests
        self._colors: dict[str, str] = {}
        self._changed: list[Change] = []
        self._wants_changes = asyncio.Event()
        self._answered: set[str] = set()  # whose answer is on its way
        self._on_screen: str | None = None  # the key of the request that was last drawn
        self._answerable_at = self._typing_until = 0.0
        self._pause = AFTER_OWN_KEY  # that the next request to be drawn gets
        self._pending: tuple[RequestEntry, Answer] | None = None  # until it is clear that its key stood alone
        self._message = Text()
        self._question: _Question | None = None
        self._merging = 0
        self._is_leaving = False
        self.acting = ThreadPoolExecutor(1)  # in order, and without holding up the keys
        self._draft = Buffer(multiline=False)
        self._app = self._build()

    def _build(self) -> Application[None]:
        entry = layout.Window(
            layout.BufferControl(self._draft),
            height=1,
            get_line_prefix=lambda *_: [("bold", self._question.prompt if self._question else "")],
            always_hide_cursor=Condition(lambda: self._question is None),
        )
        screen = layout.Window(layout.FormattedTextControl(self._draw))
        app: Application[None] = Application(
            layout.Layout(layout.HSplit([screen, entry]), entry),
            key_bindings=self._bindings(),
            full_screen=True,
            color_depth=color_depth,
            include_default_pygments_style=False,
        )
        app.ttimeoutlen, app.timeoutlen = 0.05, 0.1  # how long Esc waits to be the start of a key
        return app

    async def run(self) -> None:
        self._load()

        def follow() -> None:
            self._app.create_background_task(self._follow())
            self._app.create_background_task(self._follow_changes())

        await self._app.run_async(pre_run=follow)

    # Keeping current

    def _load(self) -> None:
        team = self._team
        self._colors = {member.name: known_color(member.color) or "" for member in team.info.members}
        waiting = [RequestEntry(request) for request in team.requests() if request.to == USER]
        self._requests.update([entry for entry in waiting if entry.key not in self._answered])
        if self._changes.is_loaded:
            queue = [(merge, team.check_output(merge)) for merge in team.merge_queue()]
            self._merges.update(merge_entries(queue, self._changed))
        self._app.invalidate()

    async def _follow(self) -> None:
        with self._team.wakeups("requests", "merges") as changed:
            while True:
                try:
                    self._load()
                except SwarmError as error:  # the team has been deleted
                    return self._app.exit(exception=error)
                await changed(1)

    async def _follow_changes(self) -> None:
        """They cost git some work, so they are read only while they are on screen."""
        while await self._wants_changes.wait():
            try:
                self._changed = await asyncio.to_thread(self._team.changes)
                self._changes.update(change_entries(self._changed))
                self._load()
            except (SwarmError, OSError) as error:
                self._say(explain(error), "red")
            await asyncio.sleep(_RELOAD_CHANGES)

    # Drawing

    def _draw(self) -> ANSI:
        rows, columns = self._app.output.get_size()
        self._note_what_is_shown()
        message = to_lines([self._message], columns)[:3] if self._message else []
        footer = to_lines([self._keys_line()], columns)[: max(rows // 5, 1)] + message
        body = view.draw(self._tabs, self._tab, self._team.name, self._colors, columns, rows - 1 - len(footer))
        return ANSI("\n".join(to_lines(map(Group, body), columns) + footer))

    def _note_what_is_shown(self) -> None:
        entry = self._tab.selected
        key = entry.key if isinstance(entry, RequestEntry) else None
        if isinstance(entry, RequestEntry) and key != self._on_screen:
            self._wait(max(self._pause, min(AFTER_SURPRISE - age(entry.request.created), AFTER_SURPRISE)))
        self._on_screen, self._pause = key, AFTER_SURPRISE

    def _wait(self, seconds: float) -> None:
        self._answerable_at = time.monotonic() + seconds
        asyncio.get_running_loop().call_later(seconds + 0.01, self._app.invalidate)

    def _keys_line(self) -> Text:
        entry = self._tab.selected
        if self._question:
            return Text("Enter: go ahead · Esc: cancel", "dim")
        keys, style = [], "yellow"
        if isinstance(entry, RequestEntry):
            keys = ["y yes", "a always", "n no, because…", "d no", "s skip"]
            if not entry.request.rules:
                keys.remove("a always")
            keys += [f"{OFFER_KEYS[offer]} {_OFFER_NAMES[offer]}" for offer in entry.request.offers]
            if self._pending or time.monotonic() < self._answerable_at:
                keys, style = ["·" + key[1:] for key in keys], "dim"
        elif entry:
            keys = ["c comment on the line", "m merge"]
        moves = ["↑↓ list", "j k line", "Space u page", "Tab next list", "q quit"]
        lines = [Text(" · ".join(keys), style)] if keys else []
        return Text("\n").join([*lines, Text(" · ".join(moves), "dim")])

    def _say(self, text: str, style: str = "") -> None:
        self._message = Text(visible(" ".join(text[:1000].split())), style)
        self._app.invalidate()

    # Keys

    def _bindings(self) -> KeyBindings:
        actions: dict[str, Callable[[], object]] = {
            "down right s": partial(self._step, 1),
            "up left": partial(self._step, -1),
            "j": partial(self._move, rows=1),
            "k": partial(self._move, rows=-1),
            "space pagedown": partial(self._move, pages=1),
            "u pageup": partial(self._move, pages=-1),
            "G end": partial(self._move, pages=10**6),
            "g home": partial(self._move, pages=-(10**6)),
            "tab": lambda: self._open(self._tabs.index(self._tab) + 1),
            "s-tab": lambda: self._open(self._tabs.index(self._tab) - 1),
            **{str(number + 1): partial(self._open, number) for number in range(len(self._tabs))},
            **{key: partial(self._answer_key, answer) for key, answer in _ANSWERS.items()},
            "n": self._ask_reason,
            "c": self._ask_comment,
            "m": self._ask_merge,
            "q escape c-c c-q": self._quit,
            "<any> <bracketed-paste> enter": self._stray_key,
        }
        bindings, is_typing = KeyBindings(), Condition(lambda: self._question is not None)
        for keys, action in actions.items():
            for key in keys.split():
                bindings.add(key, filter=~is_typing)(partial(self._press, key, action))
        for key, is_entered in (("enter", True), ("escape", False), ("c-c", False)):
            bindings.add(key, filter=is_typing)(partial(_call, partial(self._end_question, is_entered=is_entered)))
        return bindings

    def _press(self, key: str, action: Callable[[], object], _event: KeyPressEvent) -> None:
        if self._pending and key in ("enter", "q"):
            self._give(self._pending)
        if self._pending:
            self._pending = None
            self._stray_key()
            self._say("Those keys came in a row, so nothing was answered. Press one key, or n to write.", "yellow")
        elif time.monotonic() < self._typing_until and key != "q" and (len(key) == 1 or key == "space"):
            self._stray_key()
        else:
            action()

    def _stray_key(self) -> None:
        self._typing_until = time.monotonic() + _ALONE_FOR
        self._wait(max(self._answerable_at - time.monotonic(), _ALONE_FOR))

    def _step(self, count: int) -> None:
        self._tab.step(count)
        self._pause = _ALONE_FOR

    def _move(self, rows: int = 0, pages: int = 0) -> None:
        if document := self._tab.document():
            document.scroll(pages * max(self._tab.height - 1, 1), self._tab.height)
            document.move(rows, self._tab.height)

    def _open(self, number: int) -> None:
        self._tab, self._pause = self._tabs[number % len(self._tabs)], AFTER_OWN_KEY
        self._message = Text()
        if self._tab is self._requests:
            self._wants_changes.clear()
        else:
            self._wants_changes.set()

    def _quit(self) -> None:
        if self._merging and not self._is_leaving:
            self._is_leaving = True
            self._say("A merge is running. Press q again to interrupt it and leave.", "yellow")
        elif not self._app.is_done:
            self._app.exit()

    def _answerable(self) -> RequestEntry | None:
        entry = self._tab.selected
        if not isinstance(entry, RequestEntry):
            return None
        if entry.key == self._on_screen and time.monotonic() >= self._answerable_at:
            return entry
        self._stray_key()
        self._say("That key came too soon after the request appeared, and did nothing.", "yellow")
        return None

    def _answer_key(self, answer: Answer) -> None:
        if not (entry := self._answerable()):
            return
        if _is_offered(entry.request, answer):
            self._pending = (entry, answer)
            asyncio.get_running_loop().call_later(_ALONE_FOR, self._give, self._pending)
        else:
            self._stray_key()
            self._say("This request does not offer that.", "yellow")

    def _give(self, pending: tuple[RequestEntry, Answer]) -> None:
        if pending is self._pending:
            self._pending = None
            self._answer(*pending)
            self._app.invalidate()

    def _answer(self, entry: RequestEntry, answer: Answer) -> None:
        self._answered.add(entry.key)
        self._requests.update([other for other in self._requests.entries if other.key != entry.key])
        self._pause = AFTER_OWN_KEY
        self._act(lambda: answer.give(self._team, entry.request.id), lambda: self._answered.discard(entry.key))

    def _ask_reason(self) -> None:
        if entry := self._answerable():

            def deny(reason: str) -> None:
                self._answer(entry, Answer(approve=False, reason=_REST_OF_NO.sub("", reason) or None))

            self._question = _Question(f"No to {entry.agent}, because: ", deny)

    def _ask_comment(self) -> None:
        entry, document = self._tab.selected, self._tab.document()
        if entry is None or document is None or isinstance(entry, RequestEntry):
            return self._stray_key()
        line = document.current

        def send(text: str) -> None:
            if text:
                self._act(lambda: str(self._team.send(entry.agent, comment_on(line, text))))

        self._question = _Question(f"To {entry.agent}{f', on line {line.number}' if line.sign else ''}: ", send)

    def _ask_merge(self) -> None:
        entry = self._tab.selected
        if entry is None or isinstance(entry, RequestEntry):
            return self._stray_key()
        self._question = _Question(f"Merge all of {entry.agent}'s work? Type y: ", partial(self._merge, entry))

    def _merge(self, entry: Entry, reply: str) -> None:
        if reply.lower() not in ("y", "yes"):
            return self._say("Nothing was merged.")

        def merge() -> str:
            (merged,) = self._team.merge([entry.agent], swarm.MergeOptions())
            if merged.error:
                raise SwarmError(merged.error)
            return str(merged)

        def ended() -> None:
            self._merging -= 1

        self._merging += 1
        self._say(f"Merging the work of {entry.agent}…")
        self._act(merge, ended, ThreadPoolExecutor(1))  # its check may ask something, which must not wait behind it

    def _end_question(self, *, is_entered: bool) -> None:
        question, text, self._question = self._question, storable(self._draft.text).strip(), None
        self._draft.reset()
        if question and is_entered:
            question.on_enter(text)

    def _act(
        self,
        action: Callable[[], str],
        afterwards: Callable[[], None] = lambda: None,
        pool: ThreadPoolExecutor | None = None,
    ) -> None:
        running = asyncio.get_running_loop().run_in_executor(pool or self.acting, action)

        async def tell() -> None:
            try:
                self._say(await asyncio.shield(running), "green")
            except (SwarmError, OSError) as error:
                self._say(explain(error), "red")
            afterwards()

        self._app.create_background_task(tell())


def _call(action: Callable[[], object], _event: KeyPressEvent) -> None:
    action()


def _is_offered(request: Request, answer: Answer) -> bool:
    return bool(request.rules) if answer.always else answer.offer is None or answer.offer in request.offers


def review_queue(team: Team) -> None:
    loop = asyncio.new_event_loop()  # not asyncio.run, which would wait for git before it let the person go
    review = Review(team)
    try:
        loop.run_until_complete(review.run())
    except EOFError:  # the terminal has hung up
        pass
    finally:
        review.acting.shutdown()  # an answer that was given is delivered
