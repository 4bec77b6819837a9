"""Reading a typed line as an answer to a request. In doubt, it is not a yes."""

import re
from dataclasses import dataclass

from swarm import Offer, Team
from swarm.display.phrases import answered_text

OFFER_KEYS: dict[Offer, str] = {"accept_edits": "e", "sandbox": "b"}
_GAP = r"[\s,.:;!\u2013\u2014-]"
_YES = r"(?:y|yes|yep|yeah|yup|ok|okay|sure|approved?|lgtm|go ahead|do it)"
_COURTESY = r"(?:please|thanks|thank you)"
_PLAIN_YES = re.compile(rf"{_YES}(?:{_GAP}+(?:{_YES}|{_COURTESY}))*[.!]*", re.I)
_YES_BUT = re.compile(rf"(?:y|yes|yep|yeah){_GAP}+\S.*|{_YES}{_GAP}+(?:but|only|if)\b.*", re.I | re.S)
_ALWAYS = re.compile(rf"(?:a|(?:{_YES}{_GAP}+)?always)[.!]*", re.I)
_NO = re.compile(rf"(?P<no>n|no|nope|nah|deny)(?:(?!-\w)(?P<gap>{_GAP}+)(?P<reason>.*))?", re.I | re.S)
_NOT_A_NO = re.compile(r"no (one|need|problem|worries|idea|rush|hurry|longer|matter)\b", re.I)

AFTER_SURPRISE = 1.0  # seconds before a request can be answered that took the place of one answered elsewhere


@dataclass(frozen=True)
class Answer:
    approve: bool
    always: bool = False
    reason: str | None = None
    offer: Offer | None = None

    def give(self, team: Team, id: str) -> str:
        """Gives what to tell the person."""
        answered = team.answer(id, approve=self.approve, always=self.always, reason=self.reason, offer=self.offer)
        return answered_text(team, answered)


KEYS = {
    "y": Answer(approve=True),
    "a": Answer(approve=True, always=True),
    "n": Answer(approve=False),
    **{key: Answer(approve=True, offer=offer) for offer, key in OFFER_KEYS.items()},
}


def answer_in(line: str) -> Answer | None:
    line = line.strip()
    if _PLAIN_YES.fullmatch(line):
        return KEYS["y"]
    if _ALWAYS.fullmatch(line):
        return KEYS["a"]
    if (found := _NO.fullmatch(line)) and not _NOT_A_NO.match(line):
        is_one_sentence = found["no"].lower() == "no" and found["gap"] == " "  # "no tests here" needs its no
        return Answer(approve=False, reason=line if is_one_sentence else found["reason"] or None)
    return KEYS.get(line.lower())


def is_qualified_yes(line: str) -> bool:
    """As in "yes, but only in /tmp". The call would run as it is, before the agent read the rest."""
    return answer_in(line) is None and bool(_YES_BUT.fullmatch(line.strip()))
