"""Other people's text as HTML: Markdown, and code with syntax colour. All of it is escaped."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from markdown_it.token import Token
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from swarm.display.diffs import Line, plain_lines, runs_of_code
from swarm.display.markdown import literal_parser
from swarm_teamfiles.text import visible

_LONGEST_RENDERED = 100_000
_MOST_COLOURED = 3000  # lines
_DIRECTION_MARKS = re.compile("([\u061c\u200e\u200f])")
_FORMATTER = HtmlFormatter(nowrap=True, classprefix="t-")


def prose(text: str) -> str:
    """As `visible`, but line ends and the marks that right-to-left writing needs are not spelt out."""
    pieces = _DIRECTION_MARKS.split(re.sub(r"\r\n?", "\n", text))
    return "".join(piece if _DIRECTION_MARKS.fullmatch(piece) else visible(piece) for piece in pieces)


def coloured(lines: list[Line]) -> Iterator[tuple[Line, Markup]]:
    texts = [escape(line.text) for line in lines]
    for language, places, code in runs_of_code(lines[:_MOST_COLOURED]):
        try:
            lexer = get_lexer_by_name(language, stripnl=False)
        except ClassNotFound:
            continue
        for at, html in zip(places, highlight(code, lexer, _FORMATTER).split("\n"), strict=False):
            texts[at] = Markup(html)
    return zip(lines, texts, strict=True)


def _fence(_renderer: Any, tokens: Sequence[Token], index: int, *_: Any) -> str:
    info, code = tokens[index].info.strip(), tokens[index].content.removesuffix("\n")
    lines = Markup("\n").join(html for _, html in coloured(plain_lines(code, language=info)))
    return Markup('<pre class="fence"><small>{}</small><code>{}</code></pre>').format(info, lines)


_PARSER = literal_parser()
_PARSER.add_render_rule("fence", _fence)


def _letters(text: str) -> Counter[str]:
    return Counter(filter(str.isalnum, text))


@lru_cache(maxsize=512)
def markdown(text: str) -> Markup:
    """If a letter or a digit would be lost, as in a table's row with too many cells, it is shown as it was written."""
    text = prose(text)
    if len(text) <= _LONGEST_RENDERED:
        tokens = _PARSER.parse(text)
        for token in tokens:
            token.attrs.pop("style", None)  # a table's alignment, which the page's policy would refuse
            if token.tag in ("h1", "h2", "h3", "h4", "h5", "h6"):
                token.tag, token.attrs = "p", {"class": "heading"} if token.nesting == 1 else {}
            if token.type == "list_item_open" and token.info:
                token.attrs["value"] = token.info  # its number as it was written
            if token.nesting == 1:
                token.attrs["dir"] = "auto"
        html = Markup(_PARSER.renderer.render(tokens, _PARSER.options, {}))
        numbers = "".join(token.info for token in tokens if token.type == "list_item_open")
        if _letters(text) <= _letters(Markup(re.sub("<[^>]*>", "", html)).unescape() + numbers):
            return html
    return Markup('<p dir="auto" class="plain">{}</p>').format(text)
