"""The permission prompts that a `claude` has open. The person may answer one in its pane, and it does not say so."""

import asyncio
import re
from contextlib import suppress

import psutil

from swarm.kinds.claude.hook import Hook

_LOOK_EVERY = 0.1


class OpenPrompts:
    def __init__(self) -> None:
        self._open: list[tuple[Hook, asyncio.Event]] = []

    async def answered_in_pane(self, prompt: Hook) -> None:
        """Return once its call is seen to have begun or ended. After a no, claude hangs up on the hook instead."""
        entry, earlier = (prompt, asyncio.Event()), set(_shells())
        words = re.findall(r"\w+", str(prompt.tool_input.get("command", "")), re.ASCII)
        self._open.append(entry)
        try:
            while not entry[1].is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(entry[1].wait(), _LOOK_EVERY if words else None)
                if words and any(_mentions(shell, words) for shell in set(_shells()) - earlier):
                    return
        finally:
            self._open.remove(entry)

    def call_ended(self, hook: Hook) -> bool:
        """Says whether a prompt for it was still open."""
        for prompt, answered in self._open:
            is_same = prompt.tool_input == hook.tool_input or hook.tool_name == "ExitPlanMode"
            if prompt.tool_name == hook.tool_name and is_same and not answered.is_set():
                answered.set()
                return True
        return False


def _shells() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def _mentions(process: psutil.Process, words: list[str]) -> bool:
    """claude quotes the command for its shell, so only the words stay as they were."""
    with suppress(psutil.Error):
        return set(words) <= set(re.findall(r"\w+", " ".join(process.cmdline()), re.ASCII))
    return False
