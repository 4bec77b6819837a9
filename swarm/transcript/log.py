"""Reading a transcript from its last start."""

import mmap
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError

from swarm.transcript.records import RECORD, Record
from swarm_teamfiles.journal import read_lines, size_of


def _last_start(path: Path) -> int:
    if not size_of(path):
        return 0
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        before = len(data)
        while (before := data.rfind(b'\n{"kind":"start"', 0, before)) >= 0:
            data.seek(before + 1)
            if _parse(data.readline()):  # a torn one does not count
                return before + 1
    return 0


def _parse(line: bytes) -> Record | None:
    try:
        return RECORD.validate_json(line)
    except ValidationError:
        return None


def read_records(path: Path) -> Iterator[Record]:
    """A line that a crash tore was never acted on, so it is left out."""
    for line, _ in read_lines(path, _last_start(path)):
        if record := _parse(line):
            yield record


def damaged_lines(path: Path) -> int:
    return sum(bool(line.strip()) and _parse(line) is None for line, _ in read_lines(path, 0))
