"""Reading and changing files for a model, without disturbing a byte that it did not touch."""

import re
import stat
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

from swarm.providers.base import Block
from swarm.workspace.holding import held_file
from swarm_teamfiles.errors import SwarmError

MAX_EDITED_BYTES = 32 * 1024 * 1024
MAX_IMAGE_BYTES = 32 * 1024 * 1024
MAX_LINE = 2000
BOM = "\ufeff"
_PIECE = 1 << 16
_UNDECODED = re.compile("[\udc80-\udcff]")
_IMAGE = re.compile(rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)


def _size(path: Path) -> int:
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise SwarmError(f"{path} is a folder. Use Glob to list it.")
    if not stat.S_ISREG(status.st_mode):
        raise SwarmError(f"{path} is not a regular file.")
    return status.st_size


def read_image(path: Path) -> tuple[Block, str] | None:
    """The file as an image block, with a sentence on any scaling. None if it is text."""
    size = _size(path)
    with open(path, "rb") as file:
        head = file.read(8192)
    if not _IMAGE.match(head):
        if b"\0" in head:
            raise SwarmError(f"{path} is binary, or in UTF-16. Read shows UTF-8 text and PNG, JPEG, GIF or WebP.")
        return None
    if size > MAX_IMAGE_BYTES:
        raise SwarmError(f"{path} is over the limit of 32 MB for an image. Make a smaller copy.")
    from swarm.providers.images import fit_image  # Pillow would cost every agent time and memory

    return fit_image(path.read_bytes())


def numbered_lines(path: Path, first: int, count: int, budget: int) -> str:
    """Up to `count` lines that fit in `budget` characters, how many the file has, and where to go on."""
    shown: list[str] = []
    with open(path, encoding="utf-8-sig", errors="surrogateescape", newline="\n") as file:
        for number, line in enumerate(islice(_cut_lines(file), first - 1, None), first):
            budget -= len(line) + 10
            if len(shown) == count or budget < 0:
                shown.append(f"[There is more: the file has {_length(path)}. Go on with offset={number}.]")
                break
            shown.append(f"{number:6}\t{line}")
    text, undecoded = _UNDECODED.subn("\ufffd", "\n".join(shown))
    if undecoded:
        text += "\n[The file is not UTF-8. Each \ufffd stands for a byte that cannot be shown.]"
    return text or (
        "The file is empty." if first == 1 else f"The file ends before line {first}: it has {_length(path)}."
    )


def _length(path: Path) -> str:
    if not is_editable(path):
        return f"{_size(path) / 1e6:,.0f} MB"
    lines, last = 0, b"\n"
    with open(path, "rb") as file:
        while piece := file.read(_PIECE):
            lines, last = lines + piece.count(b"\n"), piece
    lines += not last.endswith(b"\n")
    return "1 line" if lines == 1 else f"{lines} lines"


def fits(path: Path, budget: int) -> bool:
    """Whether all its lines do, with their numbers."""
    return _size(path) <= budget and _size(path) + 10 * (path.read_bytes().count(b"\n") + 1) <= budget


def _cut_lines(file: TextIO) -> Iterator[str]:
    """The start of each line. The rest of a long one is only counted, since it may not fit in memory."""
    while start := file.readline(_PIECE):
        piece, length = start, len(start)
        while not piece.endswith("\n") and (more := file.readline(_PIECE)):
            piece, length = piece[-1] + more, length + len(more)
        length -= len(piece) - len(piece.rstrip("\r\n"))
        yield (
            start[:length] if length <= MAX_LINE else f"{start[:MAX_LINE]} [... {length - MAX_LINE:,} more characters]"
        )


def is_editable(path: Path) -> bool:
    return _size(path) <= MAX_EDITED_BYTES


def load(path: Path) -> str | None:
    """The file as text that encodes back to the same bytes, or None if there is none."""
    if not path.exists():
        return None
    with held_file(path) as file:
        if not is_editable(file):
            raise SwarmError(f"{path} is over the limit of 32 MB for Write and Edit.")
        return file.read_bytes().decode(errors="surrogateescape")


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _is_legacy(text: str) -> bool:
    return not text.isascii() and bool(_UNDECODED.search(text))


def _check_encoding(before: str, written: str, *, keeps_the_rest: bool) -> None:
    """What is written is UTF-8. ASCII is the same in the encodings that an edit can match, so that much is safe."""
    if "\0" in before[:8192]:
        raise SwarmError("The file is binary, or in UTF-16, and writing UTF-8 would damage it. Nothing was changed.")
    if not (keeps_the_rest and written.isascii()) and _is_legacy(before):
        raise SwarmError(
            "The file is not UTF-8, and this change would damage its encoding, so nothing was changed. Use Edit with "
            "only ASCII in both strings, which keeps every other byte, or a command that knows the encoding (iconv)."
        )


def _in_line_ends_of(sample: str, text: str) -> str:
    mostly_crlf = sample.count("\r\n") * 2 > sample.count("\n")
    return re.sub(r"\r?\n", "\r\n", text) if mostly_crlf else text


def rewritten(before: str | None, content: str) -> str:
    """New content for a whole file, in the old one's line ends and byte-order mark."""
    if before is None:
        return content
    _check_encoding(before, content, keeps_the_rest=False)
    mark = BOM if before.startswith(BOM) and not content.startswith(BOM) else ""
    return mark + _in_line_ends_of(before, content)


def edited(before: str | None, old: str, new: str, *, everywhere: bool) -> str:
    if not old:
        if before:
            raise SwarmError("old_string is empty, but the file is not. Quote the text to replace.")
        return new
    if before is None:
        raise SwarmError("The file does not exist. Use Write to make it.")
    if old == new:
        raise SwarmError("old_string and new_string are the same.")
    _check_encoding(before, old + new, keeps_the_rest=True)
    pattern = r"\r?\n".join(map(re.escape, re.split(r"\r?\n", old)))
    if old[0] != new[:1] and old[0] >= "0" and _is_legacy(before) and re.search(rf"[^\x00-\x7f{BOM}]{pattern}", before):
        raise SwarmError(
            "The file is not UTF-8, and old_string directly follows a byte that may begin a character of two, as in "
            "Shift-JIS. Nothing was changed. Quote more, so that it matches only where you mean it to."
        )
    is_literal = "\r" not in before + old or "\n" not in old
    found = before.count(old) if is_literal else sum(1 for _ in re.finditer(pattern, before))
    if not found:
        raise SwarmError("old_string is not in the file. Read the file and copy the text exactly.")
    if found > 1 and not everywhere:
        raise SwarmError(f"old_string is in the file {found} times. Quote more around it, or set replace_all.")
    if len(before) + found * (len(new) - len(old)) > MAX_EDITED_BYTES:
        raise SwarmError(f"Replacing all {found:,} would take the file over the limit of 32 MB for Write and Edit.")
    if is_literal:
        return before.replace(old, _in_line_ends_of(before, new))
    return re.sub(pattern, lambda match: _in_line_ends_of(match[0], new), before)
