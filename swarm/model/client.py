"""One streamed call to the Messages API."""

import asyncio
import json
import os
import re
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Protocol

import httpx2

from swarm.model.blocks import Block, Prompt
from swarm.model.credentials import NoCredentials
from swarm.model.faults import ModelFault, Transient, Unsupported
from swarm.model.names import EFFORTS, MAX_OUTPUT_TOKENS, Traits, traits_by_name
from swarm.model.prices import listed_window, price
from swarm.model.refusals import classify, classify_connection_error
from swarm.model.sdk import anthropic
from swarm.model.spend import Spend
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import replace_file
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.schema import Effort
from swarm_teamfiles.text import storable

# Having waited for one token, let some more gather: waking for each costs several times as much.
_CAUGHT_UP, _GATHER = 0.003, 0.12
USUAL_WINDOW = 200_000


@dataclass(frozen=True)
class Answer:
    content: list[Block]
    stop_reason: str
    spend: Spend
    refused_as: str = ""  # the category of a refusal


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
        try:
            verify = tls_context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
        except OSError as error:
            if not stand_in:
                raise SwarmError(
                    f"The certificates in SSL_CERT_FILE or SSL_CERT_DIR cannot be loaded: {error}"
                ) from None
            verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # The SDK's own client reads the proxy variables whatever it is told, and the stand-in is on loopback.
        make_client = partial(httpx2.AsyncClient, trust_env=False) if stand_in else anthropic.DefaultAsyncHttpxClient
        try:
            self.client = anthropic.AsyncAnthropic(
                api_key="unused" if stand_in else None,
                base_url=stand_in,
                max_retries=0,  # the SDK's retries cannot be shown, and do not cover a broken stream
                timeout=httpx2.Timeout(float(os.environ.get("SWARM_API_TIMEOUT") or 300), connect=10),
                http_client=make_client(verify=verify),
            )
        except (anthropic.AnthropicError, httpx2.InvalidURL, ValueError) as error:
            raise SwarmError(f"The model's client cannot be set up: {error}") from error
        if not (self.client.api_key or self.client.auth_token or self.client.credentials):
            raise NoCredentials
        if not re.fullmatch(r"[!-~]*", self.client.api_key or self.client.auth_token or ""):
            raise SwarmError("The API key holds a space, a line end or a character outside ASCII. Copy it again.")
        if self.client.base_url.scheme not in ("http", "https"):
            raise SwarmError("ANTHROPIC_BASE_URL must start with http:// or https://.")
        self._notes = notes
        self._lookups: dict[str, asyncio.Task[None]] = {}
        self._traits: dict[str, Traits] = {}

    def traits(self, model: str) -> Traits:
        """As far as they are known now."""
        return self._traits.get(model) or traits_by_name(model) or Traits()

    def look_up(self, model: str) -> asyncio.Task[None]:
        """Ask the server about a model, once and in the background."""
        if model not in self._lookups:
            self._lookups[model] = asyncio.create_task(self._look_up(model))
        return self._lookups[model]

    async def window(self, model: str) -> int:
        await asyncio.shield(self.look_up(model))
        return self.traits(model).window or listed_window(model) or USUAL_WINDOW

    def learn(self, model: str, fault: Unsupported) -> bool:
        """Says whether the next request will differ."""
        known = self.traits(model)
        match fault.setting:
            case "thinking":
                self._traits[model] = replace(known, adaptive_thinking=False)
            case "effort":
                self._traits[model] = replace(known, efforts=())
            case "max_tokens":
                self._traits[model] = replace(known, max_output=min(fault.most, known.max_output))
        return self._traits[model] != known

    async def _look_up(self, model: str) -> None:
        note = self._notes and self._notes / derived_id(".model-", str(self.client.base_url), model)
        # Gateways and local servers have no Models API, or answer it with something else.
        with suppress(anthropic.AnthropicError, ValueError, AttributeError, TypeError):
            is_noted = note and note.exists() and note.stat().st_size
            info = json.loads(note.read_bytes()) if note and is_noted else await self._retrieve(model)
            self._traits[model] = _described(self.traits(model), info)
            if note and not is_noted:
                replace_file(note, json.dumps(info), durable=False)

    async def _retrieve(self, model: str) -> Block:
        info = await self.client.models.retrieve(model, timeout=3)
        return info.to_dict(mode="json", warnings=False)


def _described(known: Traits, info: Block) -> Traits:
    """Every field of the server's description may be missing."""
    abilities = info.get("capabilities") or {}
    if isinstance(window := info.get("max_input_tokens"), int) and window > 0:
        known = replace(known, window=window)
    if isinstance(most := info.get("max_tokens"), int) and most > 0:
        known = replace(known, max_output=min(most, MAX_OUTPUT_TOKENS))
    if thinking := abilities.get("thinking"):
        adaptive = (thinking.get("types") or {}).get("adaptive") or thinking
        known = replace(known, adaptive_thinking=bool(adaptive.get("supported")))
    if effort := abilities.get("effort"):
        known = replace(known, efforts=tuple(level for level in EFFORTS if (effort.get(level) or {}).get("supported")))
    return known


@dataclass(frozen=True)
class Model:
    connection: Connection
    name: str
    effort: Effort | None = None

    async def answer(self, prompt: Prompt, listener: Listener) -> Answer:
        """One attempt. Raises a ModelFault that says what to do next."""
        if traits_by_name(self.name) is None:  # a name that is known need not delay the first request
            await asyncio.shield(self.connection.look_up(self.name))
        while True:
            try:
                return await self._stream(prompt, listener)
            except Unsupported as fault:
                if not self.connection.learn(self.name, fault):
                    raise

    async def _stream(self, prompt: Prompt, listener: Listener) -> Answer:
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
            raise classify_connection_error(error, self.connection.client.base_url.netloc.decode()) from error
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
        spend = price(self.name, snapshot.usage.to_dict(warnings=False))
        return Answer(content, snapshot.stop_reason, spend, getattr(snapshot.stop_details, "category", None) or "")

    def _request(self, prompt: Prompt) -> dict[str, Any]:
        traits = self.connection.traits(self.name)
        request: dict[str, Any] = {
            "model": self.name,
            "max_tokens": traits.max_output,
            "system": prompt.system,
            "tools": prompt.tools,
            "messages": prompt.messages,
            "cache_control": {"type": "ephemeral"},
        }
        if traits.adaptive_thinking:
            request["thinking"] = {"type": "adaptive", "display": "summarized"}
        if effort := traits.nearest_effort(self.effort):
            request["output_config"] = {"effort": effort}
        if not prompt.may_call_tools:
            request["tool_choice"] = {"type": "none"}
        return request
