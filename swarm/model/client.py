"""One streamed call to the Messages API."""

import asyncio
import json
import os
import re
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import httpx2

from swarm.model.blocks import Block, Prompt
from swarm.model.credentials import NoCredentials
from swarm.model.faults import ModelFault, Transient
from swarm.model.prices import listed_window, price
from swarm.model.refusals import classify
from swarm.model.sdk import anthropic
from swarm.model.spend import Spend
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import replace_file
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.schema import Effort
from swarm_teamfiles.text import storable

MAX_OUTPUT_TOKENS = 64_000
# Having waited for one token, let some more gather: waking for each costs several times as much.
_CAUGHT_UP, _GATHER = 0.003, 0.12
USUAL_WINDOW = 200_000
_NO_ADAPTIVE_THINKING = re.compile(r"claude-3|claude-\w+-4-[015]\b")


@dataclass(frozen=True)
class Answer:
    content: list[Block]
    stop_reason: str
    spend: Spend


class Listener(Protocol):
    def streamed(self, text: str, *, thinking: bool) -> None: ...

    def wasted(self, spend: Spend) -> None:
        """A stream broke off, but its tokens are billed."""


@cache
def tls_context(*_settings: str | None) -> ssl.SSLContext:
    """Loading the certificates takes tens of milliseconds, so the launcher does it before it forks."""
    return httpx2.create_ssl_context()


class Connection:
    """A process's one client. It must not cross a fork. What it learns of models it shares in the folder `notes`."""

    def __init__(self, notes: Path | None = None, *, stand_in: str | None = None) -> None:
        verify = tls_context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
        try:
            self.client = anthropic.AsyncAnthropic(
                api_key="unused" if stand_in else None,
                base_url=stand_in,
                max_retries=0,  # the SDK's retries cannot be shown, and do not cover a broken stream
                timeout=httpx2.Timeout(float(os.environ.get("SWARM_API_TIMEOUT") or 300), connect=10),
                http_client=anthropic.DefaultAsyncHttpxClient(verify=verify, trust_env=not stand_in),
            )
        except (anthropic.AnthropicError, httpx2.InvalidURL, ValueError) as error:
            raise SwarmError(f"The model's client cannot be set up: {error}") from error
        if not (self.client.api_key or self.client.auth_token or self.client.credentials):
            raise NoCredentials
        if self.client.base_url.scheme not in ("http", "https"):
            raise SwarmError("ANTHROPIC_BASE_URL must start with http:// or https://.")
        self._notes = notes
        self._windows: dict[str, asyncio.Task[int]] = {}

    def window(self, model: str) -> asyncio.Task[int]:
        """The model's context window, looked up once in the background."""
        if model not in self._windows:
            self._windows[model] = asyncio.create_task(self._look_up_window(model))
        return self._windows[model]

    def known_window(self, model: str) -> int | None:
        lookup = self._windows.get(model)
        return lookup.result() if lookup and lookup.done() else None

    async def _look_up_window(self, model: str) -> int:
        note = self._notes and self._notes / derived_id(".window-", str(self.client.base_url), model)
        if note and note.exists() and (noted := note.read_text().strip()).isdigit():
            return int(noted)
        # Gateways and local servers have no Models API, or answer it with something else.
        with suppress(anthropic.AnthropicError, ValueError):
            info = await self.client.models.retrieve(model, timeout=3)
            if isinstance(window := getattr(info, "max_input_tokens", None), int) and window > 0:
                if note:
                    replace_file(note, str(window), durable=False)
                return window
        return listed_window(model) or USUAL_WINDOW


@dataclass(frozen=True)
class Model:
    connection: Connection
    name: str
    effort: Effort | None = None

    async def answer(self, prompt: Prompt, listener: Listener) -> Answer:
        """One attempt. Raises a ModelFault that says what to do next."""
        snapshot = None
        finished = False
        try:
            async with self.connection.client.messages.stream(**self._request(prompt)) as stream:
                last = time.monotonic()
                async for event in stream:
                    if time.monotonic() - last > _CAUGHT_UP and event.type == "content_block_delta":
                        await asyncio.sleep(_GATHER)
                    last = time.monotonic()
                    snapshot = stream.current_message_snapshot
                    if event.type == "text":
                        listener.streamed(event.text, thinking=False)
                    elif event.type == "thinking":
                        listener.streamed(event.thinking, thinking=True)
            if snapshot is None or snapshot.stop_reason is None:
                raise Transient("the reply broke off")
            finished = True
        except anthropic.APIStatusError as error:
            raise classify(error) from error
        except (anthropic.APITimeoutError, httpx2.TimeoutException) as error:
            raise Transient("the server went silent") from error
        except (anthropic.APIConnectionError, httpx2.RequestError) as error:
            raise Transient(f"no connection to {self.connection.client.base_url.netloc.decode()}") from error
        except anthropic.AnthropicError as error:
            raise ModelFault(f"The model could not be called: {error}") from error
        except (RuntimeError, IndexError, AssertionError) as error:  # the SDK's words for events out of order
            raise Transient("the stream was garbled") from error
        except ValueError:  # the SDK's word for a tool call that is not JSON
            return Answer([], "schema_enforcement_failed", Spend())
        finally:
            if snapshot and not finished:
                listener.wasted(price(self.name, snapshot.usage.to_dict(warnings=False)))
        blocks = [block.to_dict(warnings=False) for block in snapshot.content]
        content = json.loads(storable(json.dumps(blocks, ensure_ascii=False)))
        return Answer(content, snapshot.stop_reason, price(self.name, snapshot.usage.to_dict(warnings=False)))

    def _request(self, prompt: Prompt) -> dict[str, Any]:
        request: dict[str, Any] = {
            "model": self.name,
            "max_tokens": MAX_OUTPUT_TOKENS,
            "system": prompt.system,
            "tools": prompt.tools,
            "messages": prompt.messages,
            "cache_control": {"type": "ephemeral"},
        }
        if not _NO_ADAPTIVE_THINKING.search(self.name):
            request["thinking"] = {"type": "adaptive", "display": "summarized"}
        if self.effort:
            request["output_config"] = {"effort": self.effort}
        if not prompt.may_call_tools:
            request["tool_choice"] = {"type": "none"}
        return request
