"""A backend and a provider with no model behind them."""

import asyncio
import re

from swarm import SwarmError
from swarm.providers.base import Answer, Provider
from swarm.providers.usage import Usage
from swarm.runtime.backend import Backend


class EchoBackend(Backend):
    objections = 0

    async def turn(self, objection):
        if objection:
            self.objections += 1
            return f"Objection {self.objections}"
        self.take_mail()
        mail = [text for text in self.context.history.unanswered_messages if "shutdown_request" not in text]
        text = re.sub("<.*>", "", mail[-1]).strip()
        if text == "Fail":
            raise SwarmError("It broke.")
        if text == "Hang":
            await asyncio.Future()
        return f"Echo: {text}"


class ListedProvider(Provider):
    """Gives the listed replies in turn, or raises those that are errors."""

    def __init__(self, *replies):
        super().__init__()
        self.replies, self.prompts = list(replies), []

    async def stream(self, model, effort, prompt, listener):
        self.prompts.append([*prompt.messages])
        if isinstance(reply := self.replies.pop(0), Exception):
            raise reply
        content, stop_reason = reply
        return Answer(content, stop_reason, Usage(calls=1))
