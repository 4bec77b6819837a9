"""Looking for anything denied in a command, however it is written.

Allowing needs a proof; denying needs only a sighting. So this reads all of bash, loosely, and looks
through wrappers, substitutions and `bash -c`. It cannot see what a variable or a script will do.
"""

import glob
import os
import re
import shlex
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Node

from swarm.permissions.access import Target, Verdict
from swarm.permissions.paths import PathJudge
from swarm.permissions.rules import READERS, WRITERS, Rule
from swarm.permissions.shell.syntax import MAX_MATCHES, parser

_WRAPPERS = (
    "env sudo doas command builtin exec nohup nice ionice time timeout stdbuf setsid xargs find watch flock "
    "chroot busybox parallel npx uvx uv poetry coproc"
).split()
_SHELLS = "sh bash zsh dash ksh eval su watch trap env flock".split()
_CHANGERS = "rm mv cp tee touch truncate ln chmod chown mkdir rmdir install dd shred unlink patch".split()
_GIT_OPTIONS = re.compile(r"^git(?: (?:(?:-[Cc]|--git-dir|--work-tree) \S+|-\S+))+")
_SUBSTITUTED = re.compile(r"`([^`]*)`|\$\(([^()]*)\)")
_DEPTH = 4


class _Command(NamedTuple):
    words: list[str]
    is_piped_into: bool = False
    end: int = -1  # where it ends in the source; for a redirect, where its command does


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _split(text: str) -> list[str]:
    try:
        return shlex.split(re.sub(r"\$(?=['\"])", "", text))
    except ValueError:
        return text.split()


def _commands(source: str, depth: int = 0) -> Iterator[_Command]:
    """Every simple command as its words. A redirect is given as a command named `>` or `<`."""
    source = source.replace("\\\n", "")
    root = parser().parse(source.encode()).root_node
    inner = [found[1] or found[2] or "" for found in _SUBSTITUTED.finditer(re.sub(r"'[^'\n]*'", "", source))]
    if root.has_error or "\n\\" in source:
        inner += [piece for piece in re.split(r"[\n;&|(){}]+", source) if piece != source]
    stack = [root]
    while stack:
        node = stack.pop()
        stack += reversed(node.children)
        if node.type == "file_redirect":
            files = [word for child in node.children_by_field_name("destination") for word in _split(_text(child))]
            holder = node.parent and (node.parent.child_by_field_name("body") or node.parent)
            is_to_a_file = not re.search(r"[<>]&|/dev/null$", _text(node))
            direction = "<" if _text(node).lstrip("0123456789").startswith("<") else ">"
            yield _Command([direction, *files[:1]], end=holder.end_byte if holder and is_to_a_file else -1)
        elif node.type in ("command", "declaration_command", "unset_command"):
            for words in _unwrapped(_words(node)):
                yield _Command(words, _is_piped_into(node), node.end_byte)
                if words[0] in _SHELLS:
                    inner += [" ".join(words[1:]), *(word for word in words[1:] if " " in word or words[1][0] == "-")]
                    inner += _fed_to(node)
    for script in dict.fromkeys(inner) if depth < _DEPTH else ():
        yield from _commands(script, depth + 1)


def _is_piped_into(node: Node) -> bool:
    while node.parent:
        if node.prev_sibling and node.prev_sibling.type in ("|", "|&"):
            return True
        node = node.parent
    return False


def _words(command: Node) -> list[str]:
    skipped = ("variable_assignment", "file_redirect", "herestring_redirect")
    nodes = [child for child in command.children if child.type not in skipped]
    holder = command.parent
    while holder and holder.type in ("list", "pipeline") and holder.end_byte == command.end_byte:
        holder = holder.parent
    for redirect in holder.children if holder and holder.type == "redirected_statement" else ():
        nodes += redirect.children_by_field_name("destination")[1:]  # arguments that the redirect swallowed
    return [word for node in nodes for word in _split(_text(node))]


def _fed_to(shell: Node) -> list[str]:
    """Text that reaches a shell through a here-document or a pipe."""
    holder = shell.parent if shell.parent and shell.parent.type in ("pipeline", "redirected_statement") else shell
    texts, stack = [], [holder]
    while stack:
        node = stack.pop()
        stack += node.children
        if node.type in ("heredoc_body", "string", "raw_string"):
            texts.append(_text(node).strip("'\""))
    return texts


def _unwrapped(words: list[str]) -> Iterator[list[str]]:
    words = [word for word in words if word]
    wrapped = bool(words) and _program(words[0]) in _WRAPPERS
    for start in range(min(len(words), 50) if wrapped else min(len(words), 1)):
        yield words[start:]
        if _program(words[start]) not in (words[start], ""):
            yield [_program(words[start]), *words[start + 1 :]]


def _program(word: str) -> str:
    """On a Mac, RM runs rm."""
    return os.path.basename(word).lower()


def changes_its_files(words: list[str]) -> bool:
    return words[0] in (">", *_CHANGERS) or (words[0] in ("sed", "perl") and any(w.startswith("-i") for w in words))


def _matches(rule: Rule, words: list[str]) -> bool:
    text = " ".join(words)
    return any(map(rule.matches_command, {text, shlex.join(words), _GIT_OPTIONS.sub("git", text)}))


def _has_in_order(rule: Rule, source: str, commands: list[_Command]) -> bool:
    """For a rule of several commands, such as `curl * | sh`: each of them, whatever stands around and between."""
    first, *rest = re.split(r"\s*(\|\||&&|[|;]|>>?|<)\s*", rule.pattern or "")
    if not rest or not all(joint in source for joint in rest[::2] if joint in ("&&", "||", ";")):
        return False
    reached = [-1]  # the commands that the steps so far can have ended at
    for joint, step in zip(["", *rest[::2]], [first or "*", *rest[1::2]], strict=True):
        is_redirect = joint in (">", ">>", "<")
        pattern = f"{joint[0]} {step or '*'}" if is_redirect else step or "*"
        forms = [Rule(rule.text, "Bash", pattern), Rule(rule.text, "Bash", f"{pattern} *")]
        ends = {commands[at].end for at in reached if at >= 0} - {-1}
        reached = [
            at
            for at, command in enumerate(commands)
            if at > reached[0]
            and (command.end in ends if is_redirect else command.is_piped_into or joint != "|")
            and any(_matches(form, command.words) for form in forms)
        ]
        if not reached:
            return False
    return True


def find_denial(command: str, paths: PathJudge) -> Verdict | None:
    rules = [rule for rule in paths.deny if rule.tool == "Bash"]
    # A rule that turns a file tool off, and names no path, says nothing about commands.
    guards_files = any(rule.pattern and rule.tool in READERS + WRITERS for rule in paths.deny)
    if not rules and not guards_files:
        return None
    folders = [paths.roots.cwd]
    commands = [*_commands(command)]
    if rule := next((rule for rule in rules if _has_in_order(rule, command, commands)), None):
        return Verdict("deny", f"the rule {rule.text}", "Those commands may not be run together.")
    for words, *_ in [_Command([command.strip()]), *commands]:
        if rule := next((rule for rule in rules if _matches(rule, words)), None):
            return Verdict("deny", f"the rule {rule.text}", f"`{' '.join(words)}` may not be run.")
        if guards_files and words[0] not in ("echo", "printf") and (denial := _denied_file(words, folders, paths)):
            return denial
        if words[0] == "cd" and len(folders) < 16:
            folders += [folders[-1] / word for word in words[1:2]]
    return None


def _denied_file(words: list[str], folders: list[Path], paths: PathJudge) -> Verdict | None:
    writes = changes_its_files(words)
    for position, word in enumerate(words[1:], 2):
        only_read = words[0] == "cp" and position < len(words)
        for spelling in {os.path.expanduser(word), re.split("[=:@]", word)[-1]} - {""}:
            for folder in folders:
                for file in [spelling, *islice(glob.iglob(spelling, root_dir=folder), MAX_MATCHES)]:
                    target = Target.of(file, folder)
                    for tool in ("Read", "Edit") if writes and not only_read else ("Read",):
                        if denial := paths.denial(tool, target, by_path_only=True):
                            return denial
    return None
