"""The Markdown that a model's text is read as."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis


def _emphasis_around_words(state: StateInline, silent: bool) -> bool:
    """Only asterisks, and only around words: `__init__.py`, `2*3*4` and `src/**/*.py` are not emphasis."""
    start, known = state.pos, len(state.delimiters)
    if state.src[start] != "*" or not emphasis.tokenize(state, silent):
        return False
    before, after = state.src[max(start - 1, 0) : start], state.src[state.pos : state.pos + 2]
    for delimiter in state.delimiters[known:]:
        delimiter.open &= not re.match(r"[\w/.)]", before, re.ASCII) and not after.startswith(("/", "."))
        delimiter.close &= before != "/" and not re.match(r"[\w/]|\.\w", after, re.ASCII)
    return True


def literal_parser() -> MarkdownIt:
    """HTML, entities, links and pictures stay the text that they are."""
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    parser.disable(["entity", "reference", "escape", "link", "image", "autolink"])
    parser.inline.ruler.at("emphasis", _emphasis_around_words)
    return parser
