"""PDFs and Jupyter notebooks, as a model reads them, and an edit within a notebook's cells."""

import base64
import io
import json
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from swarm.providers.base import Block
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.text import plural, without_colour

MAX_PICTURES = 5  # in one result
_MOST_OUTPUT = 4000  # characters of each of a cell's outputs
_PICTURE_SIDE = 1600
_pdfium_is_free = threading.Lock()  # it is not for several threads


def _picture(data: bytes) -> Block:
    from swarm.providers.images import fit_image  # Pillow would cost every agent time and memory

    return fit_image(data)[0]


def read_pdf(path: Path, pages: str | None, budget: int) -> tuple[str, list[Block]]:
    """The text of as many pages as fit. A page with next to none, such as a scan, is shown as a picture."""
    import pypdfium2

    try:
        with _pdfium_is_free, open(path, "rb") as file, closing(pypdfium2.PdfDocument(file)) as document:
            return _pages(document, _page_numbers(pages, len(document)), budget)
    except pypdfium2.PdfiumError as error:
        cause = "needs a password" if "password" in str(error) else "is damaged"
        raise SwarmError(f"The PDF {path} {cause}.") from None


def _page_numbers(pages: str | None, count: int) -> list[int]:
    numbers: list[int] = []
    for part in (pages or "1-").split(","):
        if not (span := re.fullmatch(r"\s*(\d{1,9})\s*(-\s*(\d{0,9}))?\s*", part)):
            raise SwarmError("Write pages as 3, 3-7 or 1,4-.")
        last = int(span[3] or count) if span[2] else int(span[1])
        numbers += range(max(int(span[1]), 1), min(last, count) + 1)
    if not numbers:
        raise SwarmError(f"The PDF has {plural(count, 'page')}.")
    return numbers


def _pages(document: Any, numbers: list[int], budget: int) -> tuple[str, list[Block]]:
    texts, pictures = list[str](), list[Block]()
    for number in numbers:
        with closing(document[number - 1]) as page:
            text = page.get_textpage().get_text_bounded().replace("\r\n", "\n").strip()
            is_picture = len(text) < 50 and any(thing.type != 1 for thing in page.get_objects())  # 1 is text
            if texts and (len(text) > budget or (is_picture and len(pictures) == MAX_PICTURES)):
                texts.append(f'[There is more. Go on with pages="{number}-{numbers[-1]}".]')
                break
            if is_picture:
                page.render(scale=_PICTURE_SIDE / max(page.get_size())).to_pil().save(data := io.BytesIO(), "PNG")
                pictures.append(_picture(data.getvalue()))
                text += f"\n[Shown as image {len(pictures)}.]"
        texts.append(f"[Page {number} of {len(document)}]\n{text.strip()}")
        budget -= len(texts[-1]) + 2
    return "\n\n".join(texts), pictures


def parse_notebook(text: str) -> dict[str, Any] | None:
    """None if it is not one, such as with the markers of a merge conflict. It is then a text like any other."""
    with suppress(ValueError, RecursionError):
        notebook = json.loads(text.removeprefix("\ufeff"))
        cells = notebook.get("cells") if isinstance(notebook, dict) else None
        if isinstance(cells, list) and all(isinstance(cell, dict) for cell in cells):
            return dict(notebook)
    return None


def _joined(text: object) -> str:
    return "".join(map(str, text)) if isinstance(text, list) else str(text or "")


class NotebookView:
    """Its cells and their outputs as lines."""

    def __init__(self, notebook: dict[str, Any]) -> None:
        self._pictures: dict[str, str] = {}  # by the line that stands for each
        parts = [part for number, cell in enumerate(notebook["cells"], 1) for part in self._cell(number, cell)]
        self.text = "\n".join(parts) or "[The notebook has no cells.]"

    def pictures_in(self, shown: str) -> tuple[list[Block], str]:
        """Those of the lines that are shown, and a note on any that are left out."""
        wanted, found = [data for line, data in self._pictures.items() if line in shown], []
        for data in wanted[:MAX_PICTURES]:
            with suppress(SwarmError, ValueError):
                found.append(_picture(base64.b64decode(data)))
        note = f"{len(found)} of these {len(wanted)} pictures are shown. Read fewer lines to see the others."
        return found, note if len(found) < len(wanted) else ""

    def _cell(self, number: int, cell: dict[str, Any]) -> Iterator[str]:
        yield f"[Cell {number}, {cell.get('cell_type')}]"
        yield _joined(cell.get("source"))
        for output in cell.get("outputs") or ():
            data = output.get("data") or {}
            if picture := data.get("image/png") or data.get("image/jpeg"):
                yield (line := f"[Output of cell {number}: picture {len(self._pictures) + 1}]")
                self._pictures[line] = _joined(picture)
                continue
            plain = output.get("text") or data.get("text/plain") or "\n".join(output.get("traceback") or ())
            text = without_colour(_joined(plain or output.get("evalue") or ", ".join(data))).rstrip()
            cut = f"\n[... {len(text) - _MOST_OUTPUT:,} more characters]" if len(text) > _MOST_OUTPUT else ""
            yield f"[Output of cell {number}]\n{text[:_MOST_OUTPUT]}{cut}"


def sources_of(notebook: dict[str, Any]) -> list[str]:
    return [_joined(cell.get("source")).replace("\r\n", "\n") for cell in notebook["cells"]]


def with_cells_edited(before: str, notebook: dict[str, Any], edit: Callable[[str], str]) -> str:
    """In the layout that the file had, so that a diff shows only the edit."""
    for cell, source in zip(notebook["cells"], sources_of(notebook), strict=True):
        if (changed := edit(source)) != source:
            is_one_string = isinstance(cell["source"], str)
            cell["source"] = changed if is_one_string else re.findall(r"[^\n]*\n|[^\n]+", changed)
    indent = re.search(r"\A\W*?\{\r?\n([ \t]*)", before)
    is_escaped = before.isascii() and bool(re.search(r"(?<!\\)\\u(?!00[01])", before))
    separators = (",", ":") if not indent and '"cells":[' in before else None
    text = json.dumps(notebook, indent=indent and indent[1], separators=separators, ensure_ascii=is_escaped)
    return text + before[len(before.rstrip()) :]
