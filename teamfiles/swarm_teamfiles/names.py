"""Names of teams and members, and ids."""

import hashlib
import os
import unicodedata

from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.text import headline

USER = "user"
LEAD = "lead"
ALL = "all"
MAX_NAME = 40
_ID_ALPHABET = (b"0123456789abcdefghijklmnopqrstuvwxyz" * 8)[:256]


def fold(name: str) -> str:
    """What two spellings of one name have in common."""
    return unicodedata.normalize("NFKC", name).casefold()


def is_everyone(address: str) -> bool:
    return address == "*" or fold(address) == ALL


def _fits(character: str) -> bool:
    # Marks count as letters: Devanagari and Thai cannot be written without them.
    return character in "-_" or unicodedata.category(character) in ("Lu", "Ll", "Lt", "Lm", "Lo", "Mn", "Mc", "Nd")


def is_name(name: str) -> bool:
    return 0 < len(name) <= MAX_NAME and all(map(_fits, name))


def check_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name)
    if not is_name(name):
        raise SwarmError(
            f"{headline(name, 60)!r} is not a valid name. Use 1 to {MAX_NAME} letters, digits, '-' and '_'."
        )
    return name


def check_member_name(name: str) -> str:
    if fold(name) in (USER, LEAD, ALL):
        raise SwarmError(f"The name {name!r} is reserved. Choose another.")
    return check_name(name)


def name_from(text: str) -> str:
    """The nearest valid name, with room left for a number."""
    name = "".join(c if _fits(c) else "-" for c in unicodedata.normalize("NFC", text))
    return name.strip("-")[: MAX_NAME - 5] or "team"


def _spell(prefix: str, entropy: bytes) -> str:
    return prefix + entropy.translate(_ID_ALPHABET).decode()


def new_id(prefix: str) -> str:
    return _spell(prefix, os.urandom(8))


def derived_id(prefix: str, *cause: object, length: int = 8) -> str:
    """An id that is the same whenever its cause is, so that a repeat after a crash can be recognised."""
    return _spell(prefix, hashlib.sha256(ascii(cause).encode()).digest()[:length])


def timed_id(prefix: str, microsecond: int) -> str:
    """An id that sorts by the microsecond, to order what a timestamp in milliseconds cannot."""
    return _spell(prefix, bytes(divmod(microsecond % 1000, 36)) + os.urandom(6))
