"""Which page an address means, and what its template is given."""

import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, get_args
from urllib.parse import parse_qsl, unquote, urlsplit

from swarm import Change, MailQuery, Request, Team
from swarm.api import Topic
from swarm.backends import backend_of
from swarm.providers.usage import Usage
from swarm.web.actions import version_of
from swarm.web.chart import cost_chart
from swarm.web.parts import draw
from swarm_mailbox.message import MessageType
from swarm_teamfiles.clock import parse_time
from swarm_teamfiles.errors import SwarmError, explain
from swarm_teamfiles.names import USER
from swarm_teamfiles.text import headline, visible

MAIL_PAGE = 50
EVENTS = 60
_LINGERING = 5.0  # seconds for which an answered request keeps its place
Values = dict[str, Any]


@dataclass
class Card:
    """A request on the page. Once it is over it stays a while, so that the next does not slide under a finger."""

    team: Team
    request: Request
    outcome: str = ""
    closed_at: float = 0


def _number(query: dict[str, str], name: str, default: int) -> int:
    return int(query[name]) if re.fullmatch("[0-9]{1,7}", query.get(name, "")) else default


def _team_page(team: Team, _name: str, _query: dict[str, str]) -> Values:
    spends = team.usage()
    finished = {name: spend for name, spend in spends.items() if not team.info.find(name)}
    mail = team.search_mail(MailQuery(), 8).found
    return {"finished": len(finished), "finished_spend": sum(finished.values(), Usage()), "mail": mail}


def _agent_page(team: Team, name: str, query: dict[str, str]) -> Values:
    member, count = team.member(name), _number(query, "events", EVENTS)
    if not member.is_agent:
        raise SwarmError(f"{member.name} is not an agent.")
    events, seen, keyed = team.events(member.name, count + 1), Counter[str](), {}
    for event in events[-count:]:
        seen[event.at] += 1
        keyed[f"{event.at}-{seen[event.at]}"] = event
    agent = team.member_status(member.name)
    return {
        "agent": agent,
        "can_interrupt": backend_of(member).can_interrupt,
        "events": keyed,
        "more_events": count * 3 if len(events) > count else 0,
        "streamed": team.streamed(member.name)[-20_000:] if agent.state == "working" else "",
    }


def _review_page(team: Team, name: str, query: dict[str, str]) -> Values:
    work: dict[str, list[Change]] = {}
    for change in sorted(team.changes(), key=lambda change: change.landed):
        work.setdefault(change.agent, []).append(change)
    chosen = team.member(name).name if name else next(iter(work), "")
    queue = [(merge, team.check_output(merge)) for merge in team.merge_queue()]
    version = version_of(work.get(chosen, []))
    return {"work": work, "chosen": chosen, "version": version, "file": query.get("file", ""), "queue": queue}


def _mail_page(team: Team, _name: str, query: dict[str, str]) -> Values:
    places = re.findall(r"([^:,]+):([0-9]{1,15})", query.get("before", ""))
    wanted = MailQuery(
        text=query.get("text", "").strip(),
        member=query.get("member", ""),
        type=query.get("type", ""),
        until=parse_time(f"{query['until']} 23:59:59.999") if query.get("until") else "",
        before={name: int(offset) for name, offset in places} or None,
    )
    page = team.search_mail(wanted, MAIL_PAGE)
    older = ",".join(f"{name}:{offset}" for name, offset in (page.older or {}).items())
    filters = {name: query.get(name, "") for name in ("text", "member", "type", "until")}
    return {
        "mail": page.found,
        "older": older,
        "is_first": not places,
        "filters": filters,
        "types": get_args(MessageType),
    }


def _board_page(team: Team, _name: str, _query: dict[str, str]) -> Values:
    return {"board": team.board()}


def _cost_page(team: Team, _name: str, query: dict[str, str]) -> Values:
    since = query.get("since", "")
    return {"since": since, "chart": cost_chart(team, since and parse_time(since)), "spends": team.usage()}


def _report_page(team: Team, _name: str, query: dict[str, str]) -> Values:
    since = query.get("since", "")
    return {"since": since, "digest": team.digest(parse_time(since) if since else None)}


@dataclass(frozen=True)
class Page:
    values: Callable[[Team, str, dict[str, str]], Values]
    topics: tuple[Topic, ...] = ()  # besides the requests and the settings
    look_every: float = 1  # seconds. A crash, or an edit, changes none of the files that are watched


PAGES = {
    "team": Page(_team_page, ("members", "mail")),
    "agent": Page(_agent_page, ("members", "events")),
    "review": Page(_review_page, ("merges",), 2),
    "mail": Page(_mail_page, ("mail",), 2),
    "board": Page(_board_page, ("board",), 2),
    "cost": Page(_cost_page, look_every=2),
    "report": Page(_report_page, look_every=2),
}


class View:
    """One browser's look at one address, such as /team/shop/agent/alice."""

    def __init__(self, address: str) -> None:
        self.address, split = address, urlsplit("/" + address.lstrip("/"))
        words = [*map(unquote, split.path.split("/")[2:]), "", "", ""]
        self._team, self._page, self._subject = words[0], words[1] or "team", words[2]
        self._query = dict(parse_qsl(split.query))
        self.look_every = PAGES[self._page].look_every if self._page in PAGES else 2
        self._cards: dict[tuple[str, str], Card] = {}
        self._sent: dict[str, str] = {}
        self._waiting: list[dict[str, str]] | None = None

    def topics_of(self, team: Team) -> Sequence[Topic]:
        if team.name != self._team or self._page not in PAGES:
            return ["requests"]
        return ["requests", "settings", *PAGES[self._page].topics]

    def update(self) -> Values | None:
        """What has changed since the last, if anything has."""
        self._update_cards()
        parts = self._draw()
        waiting = [
            {"key": card.request.asking, "team": card.team.name, "text": _announcement(card.request)}
            for card in self._cards.values()
            if not card.outcome and card.request.to == USER
        ]
        changed = {key: html for key, html in parts.items() if self._sent.get(key) != html}
        is_news = changed or waiting != self._waiting
        self._sent, self._waiting = parts, waiting
        return {"address": self.address, "parts": [*changed.items()], "waiting": waiting} if is_news else None

    def _update_cards(self) -> None:
        current = {(team.name, one.id + one.asking): Card(team, one) for team in Team.all() for one in team.requests()}
        for key, card in list(self._cards.items()):
            if key not in current and not card.outcome:
                card.outcome, card.closed_at = "no longer open", time.monotonic()
                with suppress(SwarmError):
                    card.outcome = card.team.outcome_of(card.request) or card.outcome
            elif card.outcome and time.monotonic() - card.closed_at > _LINGERING:
                del self._cards[key]
        self._cards |= sorted(current.items(), key=lambda pair: pair[1].request.created)

    def _draw(self) -> dict[str, str]:
        cards = [card for card in self._cards.values() if self._team in ("", card.team.name)]
        values: Values = {
            "page": self._page,
            "cards": cards,
            "status": None,
            "team": self._team,
        }
        try:
            if not self._team:
                return draw("teams", values | {"teams": Team.overview()})
            if self._team not in [team.name for team in Team.all()]:
                raise SwarmError(f"There is no team {headline(self._team, 60)}. It may have been deleted.")
            team = Team.open(self._team).acting_as(USER)
            values["status"] = team.status()
            if self._page not in PAGES:
                raise SwarmError("There is no such page.")
            values |= PAGES[self._page].values(team, self._subject, self._query)
            self._subject = values.get("chosen", self._subject)  # a page that chose for itself stays with its choice
            return draw(self._page, values)
        except (SwarmError, OSError) as error:
            return draw("problem", values | {"problem": explain(error)})


def _announcement(request: Request) -> str:
    """For a notification, which may show on a locked screen."""
    return visible(f"{request.sender} {'has a plan for you' if request.is_plan else 'asks for permission'}")
