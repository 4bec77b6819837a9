"""The review's screen: its tabs, one list, and the text of the selected entry."""

from dataclasses import dataclass, field

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from swarm.display.labels import MERGE_COLORS
from swarm.tui.document import Document
from swarm.tui.review.entries import Entry
from swarm_teamfiles.text import headline, visible


@dataclass
class Tab:
    name: str
    when_empty: str
    entries: list[Entry] = field(default_factory=list)
    is_loaded: bool = False
    index: int = 0
    height: int = 1  # of the text, as last drawn
    _opened: tuple[Entry, Document] | None = None

    @property
    def selected(self) -> Entry | None:
        return self.entries[self.index] if self.entries else None

    def update(self, entries: list[Entry]) -> None:
        """The selection stays on its entry. If that has gone, it goes to the one that followed."""
        places = {entry.key: index for index, entry in enumerate(entries)}
        following = (places[entry.key] for entry in self.entries[self.index :] if entry.key in places)
        self.entries, self.index, self.is_loaded = entries, next(following, 0), True

    def step(self, count: int) -> None:
        self.index = (self.index + count) % max(len(self.entries), 1)

    def document(self, width: int | None = None) -> Document | None:
        """With no width, as it was last drawn."""
        entry, opened = self.selected, self._opened
        is_same = entry and opened and opened[0].key == entry.key
        if entry is None or width is None:
            return opened[1] if opened and is_same else None
        if opened is None or opened[0] != entry or opened[1].width != width:
            document = Document(entry.lines(width), width)
            if opened and is_same:
                document.top = opened[1].top
                document.move(opened[1].cursor, self.height)
            self._opened = opened = (entry, document)
        return opened[1]


def _row(*parts: str | tuple[str, str] | Text, style: str = "") -> Text:
    return Text.assemble(*parts, style=style, no_wrap=True, overflow="ellipsis")


def _heading(tabs: list[Tab], current: Tab, team: str) -> Text:
    names = []
    for number, tab in enumerate(tabs, 1):
        count = f" ({len(tab.entries):,})" if tab.is_loaded else ""
        names.append((f" {number} {tab.name}{count} ", "reverse bold" if tab is current else ""))
    return _row(*names, (f"  team {team}", "dim"))


def _list(tab: Tab, height: int, colors: dict[str, str]) -> list[Text]:
    first = min(max(tab.index - height // 2, 0), max(len(tab.entries) - height, 0))
    shown = [(entry.agent, *entry.cells()) for entry in tab.entries[first : first + height]]
    name_width, fact_width = (max(cell_len(cells[column]) for cells in shown) for column in (0, 1))
    rows = []
    for index, (agent, fact, title) in enumerate(shown, first):
        is_selected = index == tab.index
        name = (set_cell_size(visible(agent), name_width), colors.get(agent, ""))
        about = (f"  {fact:>{fact_width}}  ", MERGE_COLORS.get(fact, "dim"))
        mark, style = ("▶ ", "bold") if is_selected else ("  ", "")
        rows.append(_row(mark, name, about, visible(headline(title, 400)), style=style))
    return rows


def _rule(label: str, columns: int, style: str = "dim") -> Text:
    return _row(f"── {label} ".ljust(columns, "─") if label else "─" * columns, style=style)


def draw(tabs: list[Tab], tab: Tab, team: str, colors: dict[str, str], columns: int, rows: int) -> list[Text]:
    """Exactly that many rows."""
    lines = [_heading(tabs, tab, team)]
    if (document := tab.document(columns - 1)) is None:
        lines += [Text(), _row(f"  {tab.when_empty if tab.is_loaded else 'Loading…'}", style="dim")]
        return [*lines, *[Text()] * rows][: rows - 1] + [_rule("", columns)]
    lines += _list(tab, max(rows // 4, 1), colors)
    lines.append(_rule(f"{tab.index + 1} of {len(tab.entries):,}", columns))
    tab.height = height = max(rows - len(lines) - 1, 1)
    document.move(0, height)
    end = min(document.top + height, len(document))
    for number in range(document.top, end):
        lines.append(_row(("▌", "yellow") if number == document.cursor else " ", document.row(number)))
    lines += [Text()] * (rows - 1 - len(lines))
    if rest := len(document) - end:
        return [*lines, _rule(f"{rest:,} more lines: Space", columns, "yellow")]
    return [*lines, _rule("the end" if document.top else "", columns)]
