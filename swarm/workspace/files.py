"""Reading and changing files for a model, without disturbing a byte that it did not touch."""

import base64
import os
import re
import stat
from itertools import islice
from pathlib import Path

from swarm.model.blocks import Block, image_block
from swarm_teamfiles.errors import SwarmError

MAX_EDITED_BYTES = 32 * 1024 * 1024
MAX_IMAGE_BYTES = 3_750_000  # 5 MB once encoded, which is the API's limit
MAX_LINE = 2000
BOM = "\ufeff"
_IMAGES = {
    rb"\x89PNG\r\n\x1a\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"(?s)RIFF....WEBP": "image/webp",
}


def _size(path: Path) -> int:
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise SwarmError(f"{path} is a folder. Use Glob to list it.")
    if not stat.S_ISREG(status.st_mode):
        raise SwarmError(f"{path} is not a regular file.")
    return status.st_size


def read_image(path: Path) -> Block | None:
    """The file as an image block, or None if it is text."""
    size = _size(path)
    with open(path, "rb") as file:
        head = file.read(8192)
    kind = next((kind for magic, kind in _IMAGES.items() if re.match(magic, head)), None)
    if kind is None:
        if b"\0" in head:
            raise SwarmError(f"{path} is binary, or in UTF-16. Read shows UTF-8 text and PNG, JPEG, GIF or WebP.")
        return None
    if size > MAX_IMAGE_BYTES:
        raise SwarmError(f"{path} is over the limit of 3.75 MB for an image. Make a smaller copy.")
    return image_block(kind, base64.b64encode(path.read_bytes()).decode())


def numbered_lines(path: Path, first: int, count: int, budget: int) -> str:
    """Up to `count` lines that fit in `budget` characters, and where to go on."""
    shown: list[str] = []
    with open(path, encoding="utf-8-sig", errors="replace", newline="\n") as file:
        for number, line in enumerate(islice(file, first - 1, None), first):
            line = line.rstrip("\r\n")
            if len(line) > MAX_LINE:
                line = f"{line[:MAX_LINE]} [... {len(line) - MAX_LINE:,} more characters]"
            budget -= len(line) + 10
            if len(shown) == count or budget < 0:
                shown.append(f"[There is more. Go on with offset={number}.]")
                break
            shown.append(f"{number:6}\t{line}")
    return "\n".join(shown) or ("The file is empty." if first == 1 else f"The file ends before line {first}.")


def is_editable(path: Path) -> bool:
    return _size(path) <= MAX_EDITED_BYTES


def load(path: Path) -> str | None:
    """The file as text that encodes back to the same bytes, or None if there is none."""
    if not path.exists():
        return None
    if not is_editable(path):
        raise SwarmError(f"{path} is over the limit of 32 MB for Write and Edit.")
    return path.read_bytes().decode(errors="surrogateescape")


def save(path: Path, text: str) -> None:
    """In place, so that mode, owner and hard links stay. It grows first, so a full disk loses nothing."""
    data = text.encode(errors="surrogateescape")
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666), "wb", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        try:
            _write(file.fileno(), data[size:], size)
        except OSError:
            file.truncate(size)
            raise
        _write(file.fileno(), data[:size], 0)
        file.truncate(len(data))


def _write(fd: int, data: bytes, offset: int) -> None:
    while data:
        written = os.pwrite(fd, data, offset)
        data, offset = data[written:], offset + written


def _in_line_ends_of(sample: str, text: str) -> str:
    mostly_crlf = sample.count("\r\n") * 2 > sample.count("\n")
    return re.sub(r"\r?\n", "\r\n", text) if mostly_crlf else text


def rewritten(before: str | None, content: str) -> str:
    """New content for a whole file, in the old one's line ends and byte-order mark."""
    if before is None:
        return content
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
    pattern = re.compile(r"\r?\n".join(map(re.escape, re.split(r"\r?\n", old))))
    found = len(pattern.findall(before))
    if not found:
        raise SwarmError("old_string is not in the file. Read the file and copy the text exactly.")
    if found > 1 and not everywhere:
        raise SwarmError(f"old_string is in the file {found} times. Quote more around it, or set replace_all.")
    usual = _in_line_ends_of(before, new)
    return pattern.sub(lambda match: _in_line_ends_of(match[0], new) if "\n" in old else usual, before)
