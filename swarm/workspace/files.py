"""Reading and changing files for a model, without disturbing a byte that it did not touch."""

import re
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

from swarm.providers.base import Block
from swarm.workspace import documents
from swarm.workspace.holding import held_file
from swarm.workspace.nearest import nearest_text
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.text import encoding_of

MAX_EDITED_BYTES = 32 * 1024 * 1024
MAX_IMAGE_BYTES = 32 * 1024 * 1024
MAX_LINE = 2000
BOM = "\ufeff"
_PIECE = 1 << 16
_HEAD = 1 << 20  # bytes, by which the encoding is told
_UNDECODED = re.compile("[\udc80-\udcff]")
_IMAGE = re.compile(rb"\x89PNG\r\n\x1a\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP", re.DOTALL)


def _size(path: Path) -> int:
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise SwarmError(f"{path} is a folder. Use Glob to list it.")
    if not stat.S_ISREG(status.st_mode):
        raise SwarmError(f"{path} is not a regular file.")
    return status.st_size


def head_of(path: Path) -> bytes:
    _size(path)
    with open(path, "rb") as file:
        return file.read(_HEAD) + file.readline(_PIECE)  # to the end of a line, so that no character is cut


def is_image(head: bytes) -> bool:
    return bool(_IMAGE.match(head))


def read_image(path: Path) -> tuple[Block, str]:
    """The file as an image block, with a sentence on any scaling."""
    if _size(path) > MAX_IMAGE_BYTES:
        raise SwarmError(f"{path} is over the limit of 32 MB for an image. Make a smaller copy.")
    from swarm.providers.images import fit_image  # Pillow would cost every agent time and memory

    return fit_image(path.read_bytes())


@dataclass(frozen=True)
class Span:
    """The part of a text to show."""

    first: int  # line
    count: int
    column: int | None  # with this, only the first line is shown, from there on
    budget: int  # characters


def read_text(path: Path, head: bytes, span: Span) -> str:
    encoding = encoding_of(head)
    if encoding is None:
        raise SwarmError(f"{path} is binary. Read shows text, PDFs, notebooks, and PNG, JPEG, GIF or WebP.")
    with open(path, encoding=encoding, errors="replace", newline="\n") as file:
        text = numbered_lines(file, span, lambda: _length(path, encoding))
    if encoding != "utf-8-sig":
        return f"{text}\n[The file is not UTF-8. It looks like {encoding}, and is shown as that.]"
    if "\ufffd" in text:
        return f"{text}\n[A \ufffd may stand for a byte that is not UTF-8.]"
    return text


def numbered_lines(file: TextIO, span: Span, length: Callable[[], str]) -> str:
    """As many lines as the span allows, how many the file has, and where to go on."""
    shown, budget = list[str](), span.budget
    start, most = (span.column - 1, budget - 200) if span.column else (0, MAX_LINE)
    lines = islice(_cut_lines(file, start, most), span.first - 1, span.first if span.column else None)
    for number, (line, left) in enumerate(lines, span.first):
        if left:
            line += f" [... {left:,} more characters: offset={number}, column={start + most + 1}]"
        budget -= len(line) + 10
        if len(shown) == span.count or budget < 0:
            shown.append(f"[There is more: the file has {length()}. Go on with offset={number}.]")
            break
        shown.append(
            f"{number:6}\t{line.removeprefix(BOM)}"
            if line or not start
            else f"Line {number} ends before column {span.column}."
        )
    if shown:
        return "\n".join(shown)
    return "The file is empty." if span.first == 1 else f"The file ends before line {span.first}: it has {length()}."


def _length(path: Path, encoding: str) -> str:
    if not is_editable(path):
        return f"{_size(path) / 1e6:,.0f} MB"
    lines, last = 0, "\n"
    with open(path, encoding=encoding, errors="replace", newline="\n") as file:
        while piece := file.read(_PIECE):
            lines, last = lines + piece.count("\n"), piece
    lines += not last.endswith("\n")
    return "1 line" if lines == 1 else f"{lines} lines"


def fits(path: Path, budget: int) -> bool:
    """Whether all its lines do, with their numbers."""
    return _size(path) <= budget and _size(path) + 10 * (path.read_bytes().count(b"\n") + 1) <= budget


def _cut_lines(file: TextIO, start: int, most: int) -> Iterator[tuple[str, int]]:
    """A part of each line, and how much follows it. That is only counted, since it may not fit in memory."""
    while piece := file.readline(_PIECE):
        part, length = piece[start : start + most], len(piece)
        while not piece.endswith("\n") and (more := file.readline(_PIECE)):
            part += more[max(start - length, 0) : max(start + most - length, 0)]
            piece, length = piece[-1] + more, length + len(more)
        length -= len(piece) - len(piece.rstrip("\r\n"))
        yield part[: max(length - start, 0)], max(length - start - most, 0)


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


def _not_found(content: str, old: str) -> SwarmError:
    advice = nearest_text(content, old) or "Read the file and copy the text exactly."
    return SwarmError(f"old_string is not in the file. {advice}")


def _check_count(found: int, everywhere: bool) -> None:
    if found > 1 and not everywhere:
        raise SwarmError(f"old_string is in the file {found} times. Quote more around it, or set replace_all.")


def edited_notebook(before: str | None, old: str, new: str, *, everywhere: bool) -> str:
    """Read shows the cells, so that is where old_string is looked for first. Then it may be the file's own JSON."""
    notebook = documents.parse_notebook(before) if before and old and old != new else None
    if before is None or notebook is None:
        return edited(before, old, new, everywhere=everywhere)
    if found := sum(source.count(old) for source in documents.sources_of(notebook)):
        _check_count(found, everywhere)
        return rewritten(before, documents.with_cells_edited(before, notebook, lambda source: source.replace(old, new)))
    if old not in before.replace("\r\n", "\n"):
        raise _not_found(documents.NotebookView(notebook).text, old)
    if documents.parse_notebook(after := edited(before, old, new, everywhere=everywhere)) is None:
        raise SwarmError(
            "old_string is in no cell's source, and this would break the notebook's JSON. Nothing was changed."
        )
    return after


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
        raise _not_found(before, old)
    _check_count(found, everywhere)
    if len(before) + found * (len(new) - len(old)) > MAX_EDITED_BYTES:
        raise SwarmError(f"Replacing all {found:,} would take the file over the limit of 32 MB for Write and Edit.")
    if is_literal:
        return before.replace(old, _in_line_ends_of(before, new))
    return re.sub(pattern, lambda match: _in_line_ends_of(match[0], new), before)
