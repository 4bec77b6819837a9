"""Read, Write and Edit."""

import asyncio
import io
import os
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from pydantic import Field

from swarm.agent.dispatch import Arguments, Tool
from swarm.agent.markup import MAX_RESULT
from swarm.permissions.access import Reads, Target, Verdict, Writes
from swarm.runtime.context import ToolContext
from swarm.workspace import diffs, documents, files
from swarm.workspace.base import Action, FileOperation, LocalWorkspace, Output, Workspace
from swarm.workspace.edits import digest, digest_of_file
from swarm.workspace.holding import held_file
from swarm.workspace.nearest import nearest_path
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import with_room

MAX_WHOLE_FILE = 2 * MAX_RESULT  # characters. A second part would cost a model call, which is more than it saves


class Read(Arguments):
    """Read a text file, with line numbers, a PDF, a notebook or an image (PNG, JPEG, GIF, WebP).

    A long file comes in parts, and the result gives its length and where to go on. Ask for several files in one
    reply: they are read side by side.
    """

    file_path: str = Field(min_length=1, description="Absolute, or relative to the working folder.")
    offset: int = Field(1, ge=0, description="The first line to show, counted from 1.")
    limit: int = Field(2000, ge=1, description="How many lines to show at most.")
    column: int | None = Field(None, ge=1, description="Show only the first line, from this character on.")
    pages: str | None = Field(None, description="Of a PDF, such as `3-7`.")


class Write(Arguments):
    """Make a file, with its folders, or replace all of one that you have read. To change part of a file, use Edit."""

    file_path: str = Field(min_length=1)
    content: str


class Edit(Arguments):
    """Replace exact text in a file or a notebook's cell. Copy old_string from Read, without the line numbers.

    old_string must occur once, unless replace_all is set. The file keeps its own line ends.
    """

    file_path: str = Field(min_length=1)
    old_string: str
    new_string: str
    replace_all: bool = False


class FileTool(Tool[ToolContext]):
    """A tool whose operation the workspace runs, on whichever machine has the files."""

    def __init__(self, arguments: type[Arguments], operation: FileOperation, *, parallel: bool = False) -> None:
        super().__init__(arguments, lambda given, context, _: context.workspace.prepare(operation, given), parallel)
        self.operation = operation


def target_of(path: str, workspace: Workspace) -> tuple[Target, str]:
    """Where a path leads, and how to show it: a link is shown with its destination."""
    cwd = workspace.roots.cwd
    target = Target.of(os.path.expanduser(path) if path.startswith("~/") else path, cwd)
    given, real = (str(p.relative_to(cwd) if p.is_relative_to(cwd) else p) for p in (target.given, target.real))
    return target, given if given == real else f"{given} -> {real}"


def check_unmoved(target: Target) -> None:
    """An approval may take hours, and covers the file that was shown."""
    if os.path.realpath(target.real) != str(target.real):
        raise SwarmError(f"{target.given} has become a link to somewhere else since it was allowed. Try again.")


def not_found(target: Target, workspace: Workspace, advice: str = "") -> SwarmError:
    nearest = nearest_path(target.given, workspace.roots.cwd, workspace.paths().may_read)
    return SwarmError(f"No such file: {target.given}\n{nearest or advice}".strip())


def _content_of(file: Path, shown: str, arguments: Read) -> Output:
    head = files.head_of(file)
    if files.is_image(head):
        image, note = files.read_image(file)
        return Output(f"The image {shown}. {note}".strip(), images=[image])
    if head.startswith(b"%PDF-"):
        text, pictures = documents.read_pdf(file, arguments.pages, MAX_RESULT - 200)
        return Output(text, images=pictures)
    limit = MAX_WHOLE_FILE if files.fits(file, MAX_WHOLE_FILE - 400) else MAX_RESULT
    span = files.Span(max(arguments.offset, 1), arguments.limit, arguments.column, limit - 400)
    if (
        file.suffix == ".ipynb"
        and files.is_editable(file)
        and (notebook := documents.parse_notebook(files.load(file) or ""))
    ):
        view = documents.NotebookView(notebook)
        text = files.numbered_lines(io.StringIO(view.text), span, lambda: f"{view.text.count(chr(10)) + 1} lines")
        pictures, note = view.pictures_in(text)
        return Output(text, images=pictures, note=note, limit=limit)
    return Output(files.read_text(file, head, span), limit=limit)


def _read(arguments: Read, workspace: LocalWorkspace) -> Action:
    target, shown = target_of(arguments.file_path, workspace)

    def read() -> Output:
        check_unmoved(target)
        try:
            with held_file(target.real) as file:
                # Taken first, so that a change during the read counts as one since it.
                saw = {str(target.real): digest_of_file(file)} if files.is_editable(file) else {}
                return replace(_content_of(file, shown, arguments), saw=saw)
        except FileNotFoundError:
            raise not_found(target, workspace) from None

    return Action(f"Read({shown})", Reads("Read", target), lambda _: asyncio.to_thread(read))


def _change(
    tool: str, path: str, workspace: LocalWorkspace, make: Callable[[str | None], str], fallback: str
) -> Action:
    target, shown = target_of(path, workspace)

    real = str(target.real)

    def planned() -> tuple[str | None, str]:
        before = files.load(target.real)
        workspace.log.check(target.real, before, workspace.seen().get(real), replaces_all=tool == "Write")
        return before, make(before)

    def preview() -> str:
        try:
            return diffs.diff(*planned(), shown) or "(no change)"
        except (SwarmError, OSError):
            if workspace.paths().may_read(target.real):
                raise  # nobody is asked about an edit that cannot work
            return fallback  # the error would tell the model about a file that it may not read

    def write() -> tuple[str | None, str]:
        with workspace.log.exclusively():
            check_unmoved(target)
            before, after = planned()
            if after != before:
                workspace.log.apply(workspace.edit_of(target.real, before, after), before, after)
        if after != before and not target.real.is_relative_to(workspace.roots.scratch):
            workspace.on_change()
        return before, after

    def describe(before: str | None, after: str) -> Output:
        knows_it = tool == "Write" or before is None or real in workspace.seen()
        saw = {real: str(digest(after))} if knows_it else {}
        verb = "Created" if before is None else "Updated"
        return Output(f"{verb} {shown}.", saw=saw, diff=diffs.diff(before, after, shown))

    async def perform(_: Verdict) -> Output:
        cancelled = threading.Event()
        writing = asyncio.create_task(asyncio.to_thread(with_room, target.real, write, cancelled))
        try:
            await asyncio.wait([writing])
        except asyncio.CancelledError:  # the write is seen through, or the process might end in the middle of it
            cancelled.set()
            await asyncio.gather(writing, return_exceptions=True)
            raise
        return await asyncio.to_thread(describe, *writing.result())

    return Action(f"{tool}({shown})", Writes(tool, target), perform, preview)


def _write(arguments: Write, workspace: LocalWorkspace) -> Action:
    content = arguments.content
    return _change("Write", arguments.file_path, workspace, lambda before: files.rewritten(before, content), content)


def _edit(arguments: Edit, workspace: LocalWorkspace) -> Action:
    old, new = arguments.old_string, arguments.new_string

    def make(before: str | None) -> str:
        if before is None and old:
            raise not_found(target_of(arguments.file_path, workspace)[0], workspace, "Use Write to make it.")
        edited = files.edited_notebook if arguments.file_path.endswith(".ipynb") else files.edited
        return edited(before, old, new, everywhere=arguments.replace_all)

    return _change("Edit", arguments.file_path, workspace, make, diffs.diff(old, new, arguments.file_path))


READ = FileTool(Read, _read, parallel=True)
WRITE = FileTool(Write, _write)
EDIT = FileTool(Edit, _edit)
