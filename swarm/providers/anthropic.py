"""The Anthropic Messages API, through its SDK."""

import asyncio
import json
import re
import ssl
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import httpx2

from swarm.providers import Endpoint, NoCredentials, base, http
from swarm.providers.anthropic_sdk import anthropic
from swarm.providers.anthropic_wire import stream_events
from swarm.providers.base import Answer, Block, Listener, Prompt, Provider, ProviderError, Traits, TransientError, Turn
from swarm.providers.models import traits_by_name
from swarm.providers.prices import PriceList, is_local, tokens_of_messages_api
from swarm.providers.usage import Usage
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import replace_file
from swarm_teamfiles.names import derived_id
from swarm_teamfiles.schema import DEFAULT_MODEL, Effort
from swarm_teamfiles.text import headline

_BAD_IMAGES = ("image_dimensions_too_large", "media_processing_failed")
_PART_PATH = re.compile(r"messages\.\d+(?:\.content\.\d+)*")
_TRANSIENT_TYPES = (None, "overloaded_error", "api_error", "rate_limit_error", "timeout_error")
_TRANSIENT_ON_BEDROCK = re.compile(r"throttling|serviceUnavailable|internalServer|modelStreamError|modelTimeout", re.I)
# What llama.cpp, vLLM, SGLang, Ollama and LM Studio give as the owner of their models.
_LOCAL_SERVERS = ("llamacpp", "vllm", "sglang", "library", "organization_owner")
_CACHED = {"cache_control": {"type": "ephemeral"}}
_WARM_UP_REPLY: list[Block] = [
    {"type": "thinking", "thinking": "warm", "signature": "up"},
    base.text_block("warm"),
    {"type": "tool_use", "id": "up", "name": "Read", "input": {"file_path": "up"}},
]


class AnthropicProvider(Provider):
    seller, key_name, address_setting = "anthropic", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"
    has_models_api = True

    def __init__(self, cache: Path | None = None, endpoint: Endpoint | None = None) -> None:
        super().__init__(cache, endpoint)
        if endpoint:
            self.key_name, self.address_setting = endpoint.key_env or "key", f"providers.{endpoint.name}.base_url"
        try:
            # The SDK's retries cannot be shown, and do not cover a broken stream.
            self.client: anthropic.AsyncAnthropic = self._make_client(
                max_retries=0, timeout=http.timeouts(), http_client=self._make_connection()
            )
        except (anthropic.AnthropicError, httpx2.InvalidURL, ValueError) as error:
            raise SwarmError(f"The model's client cannot be set up: {error}") from error
        key = getattr(self.client, "api_key", None) or getattr(self.client, "auth_token", None)
        http.check_client(key, self.client.base_url, self.address_setting)
        self._prices = PriceList(self.seller, str(self.client.base_url), endpoint, may_be_gateway=not endpoint)
        self._lookups: dict[str, asyncio.Task[None]] = {}
        self._traits: dict[str, Traits] = {}

    def _make_connection(self) -> httpx2.AsyncClient:
        return anthropic.DefaultAsyncHttpxClient(verify=http.certificates())

    def _make_client(self, **options: Any) -> Any:
        if self.endpoint:
            base_url = self.endpoint.base_url.rstrip("/").removesuffix("/v1")  # the SDK adds that
            client = anthropic.AsyncAnthropic(api_key=http.key_of(self.endpoint), base_url=base_url, **options)
            client._custom_headers = {}  # it reads ANTHROPIC_CUSTOM_HEADERS, which are not for this server
            return client
        client = anthropic.AsyncAnthropic(**options)
        if not (client.api_key or client.auth_token or client.credentials):
            raise NoCredentials(self.key_name)
        return client

    def _login_error(self, error: Exception) -> ProviderError | None:
        return None

    @classmethod
    async def warm_up(cls) -> None:
        async with await asyncio.start_server(_respond, "127.0.0.1", 0) as server:
            provider = _Rehearsal(endpoint=Endpoint("", f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"))
            provider._prices = PriceList(cls.seller, "")
            prompt = Prompt([base.text_block("warm")], [], [{"role": "user", "content": [base.text_block("up")]}])
            await provider.stream(DEFAULT_MODEL, None, prompt, Listener())
            await provider.window(DEFAULT_MODEL)
            await provider.client.close()

    def traits(self, model: str) -> Traits:
        known = self._traits.get(model) or traits_by_name(model) or Traits()
        return replace(known, window=self.endpoint.window) if self.endpoint and self.endpoint.window else known

    def _describe_later(self, model: str) -> asyncio.Task[None]:
        """Ask the server about a model, once and in the background."""
        if model not in self._lookups:
            self._lookups[model] = asyncio.create_task(self._look_up(model))
        return self._lookups[model]

    async def window(self, model: str) -> int:
        await asyncio.shield(self._describe_later(model))
        return self.traits(model).window or self._prices.window(model) or base.DEFAULT_WINDOW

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
        if not self.has_models_api:
            return
        if self._prices.may_be_gateway and traits_by_name(model) is None and is_local(self._prices.base_url):
            self._prices = replace(self._prices, may_be_gateway=not await self._runs_models_itself())
        note = self.cache and self.cache / derived_id(".model-", str(self.client.base_url), model)
        # Gateways and local servers have no Models API, or answer it with something else.
        with suppress(anthropic.AnthropicError, ValueError, AttributeError, TypeError):
            is_noted = note and note.exists() and note.stat().st_size
            info = json.loads(note.read_bytes()) if note and is_noted else await self._retrieve(model)
            self._traits[model] = _described(self.traits(model), info)
            if note and not is_noted:
                replace_file(note, json.dumps(info), durable=False)

    async def _runs_models_itself(self) -> bool:
        with suppress(anthropic.AnthropicError, ValueError, LookupError, TypeError):
            listing: Any = await self.client.get("/v1/models", cast_to=object, options={"timeout": 3})
            return any(model["owned_by"] in _LOCAL_SERVERS for model in listing["data"])
        return False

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
                pacer = http.TokenPacer()
                async for event in stream:
                    await pacer.after_event(is_token=event.type == "content_block_delta")
                    snapshot = stream.current_message_snapshot
                    if event.type == "text":
                        listener.streamed(event.text, thinking=False)
                    elif event.type == "thinking":
                        listener.streamed(event.thinking, thinking=True)
            if snapshot is None or snapshot.stop_reason is None:
                raise TransientError("the reply broke off")
            finished = True
        except Exception as error:
            if explained := self._explain(error):
                raise explained from error
            if isinstance(error, ValueError):  # the SDK's word for a tool call that is not JSON
                return Answer([], "schema_enforcement_failed", Usage())
            raise
        finally:
            if snapshot and not finished:
                listener.wasted(self._spend(model, snapshot.usage.to_dict(warnings=False)))
        content = base.storable_blocks([block.to_dict(warnings=False) for block in snapshot.content])
        spend = self._spend(model, snapshot.usage.to_dict(warnings=False))
        return Answer(content, snapshot.stop_reason, spend, getattr(snapshot.stop_details, "category", None) or "")

    def _spend(self, model: str, usage: Block) -> Usage:
        return self._prices.spend(model, tokens_of_messages_api(usage))

    def _explain(self, error: Exception) -> ProviderError | None:
        if of_login := self._login_error(error):
            return of_login
        match error:
            case anthropic.APIStatusError():
                return classify(error, http.advice_on(error.status_code, self.key_name, self.address_setting))
            case anthropic.APITimeoutError() | httpx2.TimeoutException():
                return TransientError("the server went silent")
            case anthropic.APIConnectionError() | httpx2.RequestError():
                return http.classify_connection_error(error, self.client.base_url.netloc.decode(), self.address_setting)
            case anthropic.AnthropicError():
                return ProviderError(f"The model could not be called: {error}")
            case RuntimeError() | IndexError() | AssertionError():  # the SDK's words for events out of order
                return TransientError("the stream was garbled")
        return None

    def _request(self, model: str, effort: Effort | None, prompt: Prompt) -> dict[str, Any]:
        traits = self.traits(model)
        request: dict[str, Any] = {
            "model": model,
            "max_tokens": traits.max_output,
            "system": prompt.system,
            "tools": prompt.tools,
            "messages": _without_foreign_thinking(prompt.messages),
        }
        if self.seller == "anthropic" and not self.endpoint:
            request |= _CACHED
        else:  # not every server takes the mark at the top
            *earlier, last = request["messages"]
            marked = [*last["content"][:-1], last["content"][-1] | _CACHED]
            request["messages"] = [*earlier, Turn(role=last["role"], content=marked)]
        if traits.adaptive_thinking:
            request["thinking"] = {"type": "adaptive", "display": "summarized"}
        if effort := traits.nearest_effort(effort):
            request["output_config"] = {"effort": effort}
        if not prompt.may_call_tools:
            request["tool_choice"] = {"type": "none"}
        return request


class _Rehearsal(AnthropicProvider):
    def _make_connection(self) -> httpx2.AsyncClient:
        verify = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        with suppress(SwarmError):  # the agent tells of that when it starts
            verify = http.certificates()
        # The SDK's own client reads the proxy variables whatever it is told, and the stand-in is on loopback.
        return httpx2.AsyncClient(trust_env=False, verify=verify)


def _without_foreign_thinking(turns: list[Turn]) -> list[Turn]:
    """Another API's, which a fork may have inherited."""
    return base.without_thinking(turns) if any("state" in turn["content"][0] for turn in turns) else turns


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


def classify(error: anthropic.APIStatusError, advice: str) -> ProviderError:
    status, body = error.status_code, error.body
    body = body[0] if isinstance(body, list) and body else body  # as Vertex sends its own errors
    detail = body.get("error", body) if isinstance(body, dict) else None  # Bedrock gives only a message
    said = headline(str(detail.get("message", detail) if isinstance(detail, dict) else error.message), 300)
    if "spend_limit" in (error.error_code or ""):
        return ProviderError(f"The account's spend limit is reached: {said}")
    is_too_large = error.error_code == "request_json_values_limit_exceeded"
    if too_long := http.overflow(413 if is_too_large else status, body, said):
        return too_long
    if status == 400 and re.search(r"bound to a different conversation|signature|^messages\..*thinking", said):
        return base.StaleThinking(f"The API refused the conversation's thinking blocks: {said}")
    if status == 400 and (refusal := _refused_part(error, said, detail if isinstance(detail, dict) else {})):
        return refusal
    if _is_transient(error):
        cause = (error.type or f"HTTP {status}").removesuffix("_error").replace("_", " ")
        return TransientError(cause, http.asked_pause(error.response.headers))
    kind = f"{status} {error.type}" if error.type else status
    return ProviderError(f"The API refused the request ({kind}): {said} {advice}".strip())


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


def _is_transient(error: anthropic.APIStatusError) -> bool:
    if error.status_code == 200:  # it came in the stream, so the headers do not speak of it
        return error.type in _TRANSIENT_TYPES or bool(_TRANSIENT_ON_BEDROCK.match(str(error.type)))
    return http.may_pass(error.response) or error.error_code == "request_body_timeout"


async def _respond(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    kind, body = b"application/json", json.dumps({"id": DEFAULT_MODEL, "type": "model", "max_input_tokens": 1}).encode()
    if length := re.search(rb"(?i)content-length: (\d+)", await reader.readuntil(b"\r\n\r\n")):
        await reader.readexactly(int(length[1]))
        usage = {"input_tokens": 1, "output_tokens": 1, "cache_read_input_tokens": 1, "cache_creation_input_tokens": 1}
        kind, body = b"text/event-stream", b"".join(stream_events(DEFAULT_MODEL, _WARM_UP_REPLY, "tool_use", usage, 99))
    writer.write(b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: %b\r\n\r\n%b" % (kind, body))
    writer.close()
