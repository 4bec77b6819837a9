"""Reading a typed line as an answer to a request. In doubt, it is not a yes."""

import re
from dataclasses import dataclass

from swarm import Offer, Team

OFFER_KEYS: dict[Offer, str] = {"accept_edits": "e", "sandbox": "b"}
_GAP = r"[\s,.:;!\u2013\u2014-]"
_YES = r"(?:y|yes|yep|yeah|yup|ok|okay|sure|approved?|lgtm|go ahead|do it)"
_COURTESY = r"(?:please|thanks|thank you)"
_PLAIN_YES = re.compile(rf"{_YES}(?:{_GAP}+(?:{_YES}|{_COURTESY}))*[.!]*", re.I)
_YES_AND = re.compile(rf"{_YES}{_GAP}+((?:and|then)\s.+)", re.I | re.S)
_YES_BUT = re.compile(rf"(?:y|yes|yep|yeah){_GAP}+\S.*", re.I | re.S)
_ALWAYS = re.compile(rf"(?:a|(?:{_YES}{_GAP}+)?always)[.!]*", re.I)
_NO = re.compile(
    rf"(?:n|no|nope|nah|deny)(?:[.!]*|(?:[\s,.:;!\u2013\u2014]|-(?!\w)){_GAP}*(?P<reason>.*))", re.I | re.S
)
_NOT_A_NO = re.compile(r"no (one|problem|worries|idea|rush|hurry|longer|matter)\b", re.I)


@dataclass(frozen=True)
class Answer:
    approve: bool
    always: bool = False
    reason: str | None = None
    offer: Offer | None = None

    def give(self, team: Team, id: str) -> str:
        """Gives what to tell the person."""
        answered = team.answer(id, approve=self.approve, always=self.always, reason=self.reason, offer=self.offer)
        return "\n".join([str(answered), *(team.sandbox_warnings() if self.offer == "sandbox" else [])])


def answer_in(line: str) -> Answer | None:
    line = line.strip()
    if _PLAIN_YES.fullmatch(line):
        return Answer(approve=True)
    if _ALWAYS.fullmatch(line):
        return Answer(approve=True, always=True)
    if found := _YES_AND.fullmatch(line):
        return Answer(approve=True, reason=found[1])
    if (found := _NO.fullmatch(line)) and not _NOT_A_NO.match(line):
        return Answer(approve=False, reason=found["reason"] or None)
    return next((Answer(approve=True, offer=offer) for offer, key in OFFER_KEYS.items() if line.lower() == key), None)


def is_qualified_yes(line: str) -> bool:
    """As in "yes, but only in /tmp". The call would run as it is, before the agent read the rest."""
    return answer_in(line) is None and bool(_YES_BUT.fullmatch(line.strip()))
