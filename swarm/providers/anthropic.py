"""The Anthropic Messages API, through its SDK."""

import asyncio
import json
import os
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import httpx2

from swarm.providers import NoCredentials, base
from swarm.providers.anthropic_sdk import anthropic
from swarm.providers.anthropic_wire import stream_events
from swarm.providers.base import Answer, Block, Listener, Prompt, Provider, ProviderError, Traits, TransientError
from swarm.providers.models import listed_window, price, traits_by_name
from swarm.providers.usage import Usage
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import replace_file
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.schema import DEFAULT_MODEL, Effort
from swarm_teamfiles.text import headline, storable

# Having waited for one token, let some more gather: waking for each costs several times as much.
_CAUGHT_UP, _GATHER = 0.003, 0.12
_TOO_LONG = re.compile(r"prompt is too long|exceed\w*.context|context (size|length|window|limit)", re.I)
_BAD_IMAGES = ("image_dimensions_too_large", "media_processing_failed")
_PART_PATH = re.compile(r"messages\.\d+(?:\.content\.\d+)*")
_TRANSIENT_TYPES = (None, "overloaded_error", "api_error", "rate_limit_error", "timeout_error")
_NAMED_WINDOW = re.compile(r"> (\d+) maximum|'n_ctx': (\d+)")
_ADVICE = {
    401: "Export a valid ANTHROPIC_API_KEY, then run `swarm shutdown` and `swarm resume`.",
    404: "Check the model's name and ANTHROPIC_BASE_URL.",
}
_WARM_UP_REPLY: list[Block] = [
    {"type": "thinking", "thinking": "warm", "signature": "up"},
    base.text_block("warm"),
    {"type": "tool_use", "id": "up", "name": "Read", "input": {"file_path": "up"}},
]


@cache
def tls_context(*_settings: str | None) -> ssl.SSLContext:
    """Loading the certificates takes tens of milliseconds, so the launcher does it before it forks."""
    return httpx2.create_ssl_context()


class AnthropicProvider(Provider):
    def __init__(self, cache: Path | None = None, *, stand_in: str | None = None) -> None:
        """`stand_in` is the URL of the warm-up's server."""
        super().__init__(cache)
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
            raise NoCredentials("ANTHROPIC_API_KEY")
        if not re.fullmatch(r"[!-~]*", self.client.api_key or self.client.auth_token or ""):
            raise SwarmError("The API key holds a space, a line end or a character outside ASCII. Copy it again.")
        if self.client.base_url.scheme not in ("http", "https"):
            raise SwarmError("ANTHROPIC_BASE_URL must start with http:// or https://.")
        self._lookups: dict[str, asyncio.Task[None]] = {}
        self._traits: dict[str, Traits] = {}

    def traits(self, model: str) -> Traits:
        return self._traits.get(model) or traits_by_name(model) or Traits()

    def _describe_later(self, model: str) -> asyncio.Task[None]:
        """Ask the server about a model, once and in the background."""
        if model not in self._lookups:
            self._lookups[model] = asyncio.create_task(self._look_up(model))
        return self._lookups[model]

    async def window(self, model: str) -> int:
        await asyncio.shield(self._describe_later(model))
        return self.traits(model).window or listed_window(model) or base.DEFAULT_WINDOW

    def _learn(self, model: str, error: base.UnsupportedSetting) -> bool:
        """Says whether the next request will differ."""
        known = self.traits(model)
        match error.setting:
            case "thinking":
                self._traits[model] = replace(known, adaptive_thinking=False)
            case "effort":
                self._traits[model] = replace(known, efforts=())
            case "max_tokens":
                self._traits[model] = replace(known, max_output=min(error.most, known.max_output))
        return self._traits[model] != known

    async def _look_up(self, model: str) -> None:
        note = self.cache and self.cache / derived_id(".model-", str(self.client.base_url), model)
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

    async def stream(self, model: str, effort: Effort | None, prompt: Prompt, listener: Listener) -> Answer:
        if traits_by_name(model) is None:  # a name that is known need not delay the first request
            await asyncio.shield(self._describe_later(model))
        while True:
            try:
                answer = await self._send(model, self._request(model, effort, prompt), listener)
            except base.UnsupportedSetting as error:
                if not self._learn(model, error):
                    raise
            else:
                self._describe_later(model)
                return answer

    async def _send(self, model: str, request: dict[str, Any], listener: Listener) -> Answer:
        snapshot = None
        finished = False
        try:
            async with self.client.messages.stream(**request) as stream:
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
                raise TransientError("the reply broke off")
            finished = True
        except anthropic.APIStatusError as error:
            raise classify(error) from error
        except (anthropic.APITimeoutError, httpx2.TimeoutException) as error:
            raise TransientError("the server went silent") from error
        except (anthropic.APIConnectionError, httpx2.RequestError) as error:
            raise classify_connection_error(error, self.client.base_url.netloc.decode()) from error
        except anthropic.AnthropicError as error:
            raise ProviderError(f"The model could not be called: {error}") from error
        except (RuntimeError, IndexError, AssertionError) as error:  # the SDK's words for events out of order
            raise TransientError("the stream was garbled") from error
        except ValueError:  # the SDK's word for a tool call that is not JSON
            return Answer([], "schema_enforcement_failed", Usage())
        finally:
            if snapshot and not finished:
                listener.wasted(price(model, snapshot.usage.to_dict(warnings=False)))
        blocks = [block.to_dict(warnings=False) for block in snapshot.content]
        content = json.loads(storable(json.dumps(blocks, ensure_ascii=False)))
        spend = price(model, snapshot.usage.to_dict(warnings=False))
        return Answer(content, snapshot.stop_reason, spend, getattr(snapshot.stop_details, "category", None) or "")

    def _request(self, model: str, effort: Effort | None, prompt: Prompt) -> dict[str, Any]:
        traits = self.traits(model)
        request: dict[str, Any] = {
            "model": model,
            "max_tokens": traits.max_output,
            "system": prompt.system,
            "tools": prompt.tools,
            "messages": prompt.messages,
            "cache_control": {"type": "ephemeral"},
        }
        if traits.adaptive_thinking:
            request["thinking"] = {"type": "adaptive", "display": "summarized"}
        if effort := traits.nearest_effort(effort):
            request["output_config"] = {"effort": effort}
        if not prompt.may_call_tools:
            request["tool_choice"] = {"type": "none"}
        return request


def _described(known: Traits, info: Block) -> Traits:
    """Every field of the server's description may be missing."""
    abilities = info.get("capabilities") or {}
    if isinstance(window := info.get("max_input_tokens"), int) and window > 0:
        known = replace(known, window=window)
    if isinstance(most := info.get("max_tokens"), int) and most > 0:
        known = replace(known, max_output=min(most, base.MAX_OUTPUT_TOKENS))
    if thinking := abilities.get("thinking"):
        adaptive = (thinking.get("types") or {}).get("adaptive") or thinking
        known = replace(known, adaptive_thinking=bool(adaptive.get("supported")))
    if effort := abilities.get("effort"):
        levels = [level for level in base.EFFORTS if (effort.get(level) or {}).get("supported")]
        known = replace(known, efforts=tuple(levels))
    return known


def classify(error: anthropic.APIStatusError) -> ProviderError:
    status, body = error.status_code, error.body
    detail = body.get("error") if isinstance(body, dict) else None
    said = headline(str(detail.get("message") if isinstance(detail, dict) else error.message), 300)
    if "spend_limit" in (error.error_code or ""):
        return ProviderError(f"The account's spend limit is reached: {said}")
    is_too_large = status == 413 or error.error_code == "request_json_values_limit_exceeded"
    if is_too_large or (status == 400 and _TOO_LONG.search(str(body))):
        named = _NAMED_WINDOW.search(str(body))
        return base.ContextTooLong(
            f"The conversation does not fit the model: {said}", int(named[1] or named[2]) if named else None
        )
    if status == 400 and re.search(r"bound to a different conversation|signature|^messages\..*thinking", said):
        return base.StaleThinking(f"The API refused the conversation's thinking blocks: {said}")
    if status == 400 and (refusal := _refused_part(error, said, detail if isinstance(detail, dict) else {})):
        return refusal
    if _is_transient(error):
        cause = (error.type or f"HTTP {status}").removesuffix("_error").replace("_", " ")
        return TransientError(cause, _asked_pause(error.response.headers))
    return ProviderError(
        f"The API refused the request ({status} {error.type}): {said} {_ADVICE.get(status, '')}".strip()
    )


def _refused_part(error: anthropic.APIStatusError, said: str, detail: dict[str, Any]) -> ProviderError | None:
    """Where the error names a part of the request, that part can be repaired."""
    cause, details = f"The API refused it: {said.rstrip('.')}.", detail.get("details")
    if tool := re.match(r"tools\.([\w-]+)", said):
        return base.ToolRefused(cause, tool[1])
    if error.error_code in _BAD_IMAGES or re.search(r"\bimages?\b", said, re.I):
        paths = details.get("paths") if isinstance(details, dict) else None
        return base.ImagesRefused(f"The API refused the request: {said}", paths or _PART_PATH.findall(said))
    if _PART_PATH.match(said) or "content filtering" in said:
        return base.ContentRefused(cause)
    if most := re.search(r"max_tokens: \d+ > (\d+)", said):
        return base.UnsupportedSetting(cause, "max_tokens", int(most[1]))
    if setting := re.search(r"\b(effort|output_config|thinking)\b", said, re.I):
        return base.UnsupportedSetting(cause, "thinking" if setting[1].lower() == "thinking" else "effort")
    return None


def classify_connection_error(error: Exception, host: str) -> ProviderError:
    """Only what may pass by itself is worth two hours of trying."""
    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return ProviderError(
                f"The certificate of {host} is not trusted: {getattr(cause, 'verify_message', cause)}. If a proxy or "
                "gateway of yours signs it, set SSL_CERT_FILE to its CA's file, then shut down and resume."
            )
        if isinstance(cause, ssl.SSLError) and "WRONG_VERSION_NUMBER" in str(cause):
            return ProviderError(f"{host} does not speak TLS. Check the scheme of ANTHROPIC_BASE_URL and of any proxy.")
        if isinstance(cause, httpx2.ProxyError) and re.search(r"\b40[37]\b|authenticat|password", str(cause), re.I):
            return ProviderError(f"The proxy refused the connection to {host}: {headline(str(cause))}.")
    return TransientError(f"no connection to {host} ({headline(str(causes[-1]) or type(causes[-1]).__name__, 60)})")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _is_transient(error: anthropic.APIStatusError) -> bool:
    status = error.status_code
    if status == 200:  # it came in the stream, so the headers do not speak of it
        return error.type in _TRANSIENT_TYPES
    if (advice := error.response.headers.get("x-should-retry")) in ("true", "false"):
        return bool(advice == "true")
    return status in (408, 409, 429) or (status >= 500 and status != 501) or error.error_code == "request_body_timeout"


def _asked_pause(headers: Mapping[str, str]) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", asked := headers.get(name, "")):
            return float(asked) * unit
    return 0


async def _respond(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    kind, body = b"application/json", json.dumps({"id": DEFAULT_MODEL, "type": "model", "max_input_tokens": 1}).encode()
    if length := re.search(rb"(?i)content-length: (\d+)", await reader.readuntil(b"\r\n\r\n")):
        await reader.readexactly(int(length[1]))
        usage = {"input_tokens": 1, "output_tokens": 1, "cache_read_input_tokens": 1, "cache_creation_input_tokens": 1}
        kind, body = b"text/event-stream", b"".join(stream_events(DEFAULT_MODEL, _WARM_UP_REPLY, "tool_use", usage, 99))
    writer.write(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: %b\r\n\r\n%b" % (kind, body))
    writer.close()


async def warm_up() -> None:
    """Call a stand-in on loopback, so that what the SDK builds lazily is built before a fork, and shared."""
    async with await asyncio.start_server(_respond, "127.0.0.1", 0) as server:
        provider = AnthropicProvider(stand_in=f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        prompt = Prompt([base.text_block("warm")], [], [{"role": "user", "content": [base.text_block("up")]}])
        await provider.stream(DEFAULT_MODEL, None, prompt, Listener())
        await provider.window(DEFAULT_MODEL)
        await provider.client.close()
