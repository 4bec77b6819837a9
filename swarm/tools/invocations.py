"""The person's mail that names a skill as `/name` or a file as `@path`. The model is given what each stands for."""

import os
import re
from contextlib import suppress

from swarm.providers.base import ToolCall
from swarm.runtime.context import ToolContext
from swarm.tools.skills import is_from_person, may_invoke, with_skill
from swarm.workspace.base import Output
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError

MOST_FILES = 10
_QUOTED = re.compile(r"^>.*|\0", re.MULTILINE)  # what the person quotes is not theirs, and no path has a NUL
_MENTION = re.compile(r"""(?<![^\s(])@(?:"([^"\n]{1,400})"|((?:\\.|\S){1,400}))""")


class Invocations:
    def __init__(self, context: ToolContext) -> None:
        self._context = context
        self._texts: dict[str, str] = {}  # by the message's id
        self._begun = set(context.history.begun_calls)  # a command that may have run is not run again

    def text_of(self, message: Message) -> str | None:
        """None until `prepare` has seen it."""
        if may_invoke(message) or self._mentioned_files(message):
            return self._texts.get(message.id + message.text)
        return message.text

    async def prepare(self) -> None:
        context = self._context
        for message in context.inbox.messages:
            if self.text_of(message) is None:
                texts = [message.text]
                with suppress(SwarmError):  # a broken file of rules, which the first call will tell of
                    texts[0] = await with_skill(message, context, self._run_once)
                    for number, path in enumerate(self._mentioned_files(message)):
                        texts.append(await self._read(f"{message.id}-file{number}", path))
                self._texts[message.id + message.text] = "\n\n".join(texts)

    def _mentioned_files(self, message: Message) -> list[str]:
        """Any other word after an @ is only text."""
        member = self._context.member
        if not is_from_person(message) or "@" not in message.text or member.remote or not member.has_tool("Read"):
            return []
        team, found = self._context.store.read(), []
        for quoted, bare in dict.fromkeys(_MENTION.findall(_QUOTED.sub("", message.text))):
            written = quoted or re.sub(r"\\(.)", r"\1", bare)
            for path in (written, re.sub(r"([:#]L?\d+(-\d+)?|['\u2019]s)?[.,;:!?)]*$", "", written)):
                if not team.find(path) and os.path.isfile(os.path.join(team.cwd_of(member), os.path.expanduser(path))):
                    found.append(path)
                    break
        return list(dict.fromkeys(found))[:MOST_FILES]

    async def _read(self, id: str, path: str) -> str:
        """It is a Read call like any other, so the rules hold."""
        output = await self._context.run_call(ToolCall(id, "Read", {"file_path": os.path.expanduser(path)}))
        if output.is_error:
            return f"[@{path} could not be read: {output.text}]"
        if output.images:
            return f"[@{path} has pictures. Use Read to see them.]"
        return "\n".join(filter(None, [f"The file {path}:", output.text, output.note and f"[{output.note}]"]))

    async def _run_once(self, call: ToolCall) -> Output:
        if call.id in self._begun:
            return Output("It was interrupted, and its outcome is unknown.", is_error=True)
        self._begun.add(call.id)
        return await self._context.run_call(call)
