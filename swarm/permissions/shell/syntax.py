"""Parsing the plain part of bash: commands in lists and pipes, with quotes and simple redirects.

tree-sitter and bash can disagree without an error. So a regular expression first admits only text on
which they cannot, and what is inside quotes is masked before the parser sees it.
"""

import glob
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from swarm_teamfiles.paths import passes_through

MAX_LENGTH = 20_000
_QUOTED = r"""'[^']*'|"(?:[^"\\$`]|\\[^"\\$`\n]|\$(?="))*+\""""
_PLAIN = re.compile(rf"(?:{_QUOTED}|[\w \t\n*?\[\]~^@%+=:,./|&;<>-])*+")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_QUOTED_BYTES = re.compile(_QUOTED.encode())
_WORDS = {"command_name", "word", "number", "string", "raw_string", "concatenation", "variable_assignment"}
_REDIRECT = re.compile(r"(?:[012]?(>>?|<)|(&>>?))[ \t]*+([^&<>|\s]\S*)|[12]?>&[12]")
MAX_MATCHES = 2000


class NotPlain(Exception):
    """The command is beyond what can be proved. Any message says why, for the person who is asked."""


class ReachesGuarded(NotPlain):
    """It would show a protected file that it does not name."""


@dataclass(frozen=True)
class Word:
    raw: str
    start: int = 0  # in bytes

    @property
    def value(self) -> str:
        return "".join(shlex.split(self.raw)) if "'" in self.raw or '"' in self.raw else self.raw

    @property
    def unquoted(self) -> str:
        """The characters that the shell may still expand."""
        return re.sub(_QUOTED, "\0", self.raw)


@dataclass
class Part:
    """One simple command."""

    after: str  # the operator before it: && || | or ;
    words: list[Word] = field(default_factory=list)
    inputs: list[Word] = field(default_factory=list)
    outputs: list[Word] = field(default_factory=list)

    @property
    def text(self) -> str:
        return " ".join(word.raw for word in self.words)


@cache
def parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def parse_plain(command: str) -> list[Part]:
    if len(command) > MAX_LENGTH or _CONTROL.search(command) or not _PLAIN.fullmatch(command):
        raise NotPlain
    source = command.encode()
    masked = _QUOTED_BYTES.sub(lambda quoted: b"'" + b"x" * (len(quoted[0]) - 2) + b"'", source)
    masked = re.sub(rb"[\x80-\xff]", b"x", masked)
    root = parser().parse(masked).root_node
    if root.has_error:
        raise NotPlain
    parts = [Part(";")]
    end = 0
    for node in _tokens(root):
        gap, text = masked[end : node.start_byte], masked[node.start_byte : node.end_byte].decode()
        is_operator = not node.is_named
        # Words must be parted exactly where bash parts them.
        if gap.strip() or (parts[-1].words and not gap and not is_operator and not text.startswith((">", "<", "&"))):
            raise NotPlain
        if b"\n" in gap and parts[-1].words:
            parts.append(Part(";"))
        if is_operator:
            parts.append(Part(text))
        elif node.type == "file_redirect":
            _redirect(parts[-1], text, source[node.start_byte : node.end_byte])
        elif re.search(r"[\s|&;<>]", text) or (text.isdigit() and masked[node.end_byte :][:1] in (b">", b"<")):
            raise NotPlain
        else:
            parts[-1].words.append(Word(source[node.start_byte : node.end_byte].decode(), node.start_byte))
        end = node.end_byte
    if parts[-1] == Part(";"):
        parts.pop()
    if masked[end:].strip() or not parts or not all(part.words for part in parts):
        raise NotPlain
    return parts


def _tokens(root: Node) -> Iterator[Node]:
    stack = [root]
    while stack:
        node = stack.pop()
        if node.type in ("program", "list", "pipeline", "command", "redirected_statement"):
            stack += reversed(node.children)
        elif node.type in _WORDS or node.type in ("file_redirect", "&&", "||", "|", ";"):
            yield node
        else:
            raise NotPlain


def _redirect(part: Part, masked: str, source: bytes) -> None:
    form = _REDIRECT.fullmatch(masked)  # also refuses a node that swallowed later arguments
    if form is None:
        raise NotPlain
    if form[3] and (word := Word(source[form.start(3) :].decode())).raw != "/dev/null":
        (part.inputs if form[1] == "<" else part.outputs).append(word)


def expand(word: Word, cwd: Path) -> list[str]:
    words = _globbed(word, cwd)
    if any(_depends_on_process(str(cwd), path) for path in {word.value, *words}):
        raise NotPlain
    return words


def _depends_on_process(folder: str, path: str) -> bool:
    """A path through /proc or /dev, by any link, can lead elsewhere for the command than it does for us."""
    return passes_through(folder, path, lambda step: step in ("/proc", "/dev"))


def _globbed(word: Word, cwd: Path) -> list[str]:
    """Only where Python's glob and bash's agree."""
    bare, value = word.unquoted, word.value
    if re.search(r"(^|[=:])~", bare):
        raise NotPlain
    if not glob.has_magic(bare):
        return [value]
    # bash matches `..` with `.*`, sorts ranges by locale and may count bytes for `?`.
    dotted = any(part.startswith(".") and glob.has_magic(part) for part in value.split("/"))
    if dotted or "[" in bare or (bare != word.raw and glob.has_magic(re.sub(r"[*?]", "", value))):
        raise NotPlain
    if bare.count("*") + bare.count("?") != value.count("*") + value.count("?"):
        raise NotPlain
    matches = sorted(islice(glob.iglob(value, root_dir=cwd), MAX_MATCHES + 1))
    wider = list(islice(glob.iglob(value.replace("?", "*"), root_dir=cwd), MAX_MATCHES + 1)) if "?" in value else []
    if max(len(matches), len(wider)) > MAX_MATCHES or not all(match.isascii() for match in wider):
        raise NotPlain
    # The order is the locale's, so it must not matter: no match may pass for a flag.
    if any(match.startswith("-") for match in matches):
        raise NotPlain
    return matches or [value]
