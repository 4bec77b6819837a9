"""Making other people's text safe to show and to store."""

import re

_HIDDEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff"
    "\U000e0000-\U000e007f]"
)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def visible(text: str) -> str:
    """Spell out control, invisible and bidirectional characters, so that no terminal obeys them."""
    return _HIDDEN.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def without_colour(text: str) -> str:
    """Some programs write colour codes even to a pipe, and they can be most of what a model is then sent."""
    return _COLOUR.sub("", text)


def visible_output(text: str) -> str:
    """As `visible`, for what a program printed: without its colours, its CRLFs and its last newline."""
    return visible(without_colour(text).replace("\r\n", "\n").rstrip())


def storable(text: str) -> str:
    """Replace lone surrogates, which neither UTF-8 nor the API accepts."""
    return text.encode(errors="replace").decode()


def encoding_of(data: bytes) -> str | None:
    """Of a text, or of its start. None if it is no text. UTF-8 with a stray byte is still UTF-8."""
    text = data.decode(errors="replace")
    errors = text.count("\ufffd") - data.count("\ufffd".encode())
    if "\0" not in text and 2 * errors <= len(text) - len(text.encode("ascii", "ignore")):
        return "utf-8-sig"
    import chardet  # only now, since nearly every file is UTF-8

    found = chardet.detect(data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(data))["encoding"]
    return "utf-8-sig" if found in ("ascii", "utf-8") else found


def decoded(data: bytes) -> str | None:
    encoding = encoding_of(data)
    return encoding and data.decode(encoding, errors="replace").removeprefix("\ufeff")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def headline(text: str, width: int = 100) -> str:
    """The first line, cut to a width."""
    first, _, rest = text.strip().partition("\n")
    first = first.rstrip()
    return first[: width - 1] + "…" if rest or len(first) > width else first


def some_of(names: list[str], most: int = 10) -> str:
    """A list for a sentence."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return storable(", ".join(names[:most])) + more
