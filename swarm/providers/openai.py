"""What OpenAI's two APIs share: the SDK's client, its errors, and learning what a server takes.

Many servers speak these APIs, and each takes a different part. So a setting that is refused is left out from then on.
"""

import asyncio
import json
import os
import re
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import genai_prices
import httpx2
import openai

from swarm.providers import Endpoint, NoCredentials, base, http
from swarm.providers.base import Answer, Block, Listener, Prompt, Provider, ProviderError, Traits, TransientError
from swarm.providers.prices import PriceList
from swarm.providers.usage import Usage
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import derived_id, new_id
from swarm_teamfiles.schema import Effort
from swarm_teamfiles.text import headline

_CALL_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")  # what every API takes
_OUT_OF_MONEY = ("insufficient_quota", "billing_hard_limit_reached", "credit_balance_exhausted")
_AGAINST_POLICY = re.compile(r"invalid_prompt|content_filter|_policy")
_STALE_REASONING = re.compile(
    r"invalid_encrypted_content|encrypted content for|type 'reasoning'|thought.signature", re.I
)
_ABOUT_IMAGES = re.compile(r"\bimages?(_url)?\b|multi-?modal|^image_|_image", re.I)
_TOOL_PLACE = re.compile(r"function_declarations\[(\d+)\]|^tools\[(\d+)\]")
_PASSING = re.compile(r"server_error|rate_limit|overloaded|timeout|^5\d\d$|^429$|^$")
_CHARACTERS_PER_TOKEN = 4


@dataclass
class Call:
    id: str = ""
    name: str = ""
    arguments: str = ""


@dataclass
class Draft:
    """A reply, as far as it has streamed."""

    listener: Listener
    text: str = ""
    thinking: str = ""
    calls: list[Call] = field(default_factory=list)
    state: Block = field(default_factory=dict)  # what the server wants back with the next request
    stop_reason: str | None = None  # in the Messages API's words
    usage: Block = field(default_factory=dict)

    def write(self, text: str, *, thinking: bool = False) -> None:
        if thinking:
            self.thinking += text
        else:
            self.text += text
        self.listener.streamed(text, thinking=thinking)


class OpenAIProvider(Provider):
    # Settings that a request can do without, each with a pattern for an error that means it.
    optional: tuple[tuple[str, str], ...] = ()

    def __init__(self, cache: Path | None = None, endpoint: Endpoint | None = None) -> None:
        super().__init__(cache, endpoint)
        self._key_name = (endpoint.key_env or "key") if endpoint else "OPENAI_API_KEY"
        self._address_setting = f"providers.{endpoint.name}.base_url" if endpoint else "OPENAI_BASE_URL"
        try:
            self.client = self._make_client()
        except (openai.OpenAIError, httpx2.InvalidURL, ValueError) as error:
            raise SwarmError(f"The model's client cannot be set up: {error}") from error
        http.check_client(self.client.api_key, self.client.base_url, self._address_setting)
        self._prices = PriceList("openai", str(self.client.base_url), endpoint)
        self._refused: dict[str, set[str]] = defaultdict(set)  # by model: settings, and levels of effort
        self._windows: dict[str, int | None] = {}

    def _make_client(self) -> openai.AsyncOpenAI:
        connection = openai.DefaultAsyncHttpxClient(verify=http.certificates())
        options: dict[str, Any] = {"max_retries": 0, "timeout": http.timeouts(), "http_client": connection}
        if self.endpoint:
            client = openai.AsyncOpenAI(api_key=http.key_of(self.endpoint), base_url=self.endpoint.base_url, **options)
            client.organization = client.project = None  # what the person has set for OpenAI is not for this server
            return _without_custom_headers(client)
        if not (os.environ.get("OPENAI_API_KEY") or os.environ.get("OPENAI_BASE_URL")):
            raise NoCredentials("OPENAI_API_KEY")
        return openai.AsyncOpenAI(api_key=os.environ.get("OPENAI_API_KEY") or http.NO_KEY, **options)

    @abstractmethod
    def _request(self, model: str, effort: Effort | None, prompt: Prompt, refused: set[str]) -> Block: ...

    @abstractmethod
    async def _open(self, request: Block) -> openai.AsyncStream[Any]: ...

    @abstractmethod
    def _take(self, event: Block, draft: Draft) -> None:
        """Add one of the stream's events to the reply."""

    def traits(self, model: str) -> Traits:
        efforts = tuple(level for level in base.EFFORTS if level not in self._refused[model])
        return Traits(efforts=efforts, window=(self.endpoint and self.endpoint.window) or self._windows.get(model))

    async def window(self, model: str) -> int:
        if not (self.traits(model).window or model in self._windows):
            self._windows[model] = self._prices.window(model) or await self._served_window(model)
        return self.traits(model).window or base.DEFAULT_WINDOW

    async def _served_window(self, model: str) -> int | None:
        """vLLM, OpenRouter and llama.cpp each tell it in their list of models. The last takes any name."""
        with suppress(openai.OpenAIError, ValueError, AttributeError, TypeError):
            listed = [one.to_dict(warnings=False) for one in (await self.client.models.list(timeout=3)).data]
            for one in listed:
                facts: Any = one | {"n_ctx": None} | dict(one.get("meta") or {})  # type: ignore[call-overload]
                if one.get("id") == model or len(listed) == 1:
                    return int(facts.get("max_model_len") or facts.get("context_length") or facts["n_ctx"])
        return None

    async def stream(self, model: str, effort: Effort | None, prompt: Prompt, listener: Listener) -> Answer:
        """What an error seemed to teach is kept only once a request has worked with it."""
        refused = set(self._refused[model])
        while True:
            level = Traits(efforts=tuple(one for one in base.EFFORTS if one not in refused)).nearest_effort(effort)
            try:
                answer = await self._send(model, self._request(model, level, prompt, refused), prompt, listener)
            except _BadRequest as error:
                if not self._learn(refused, level, str(error)):
                    raise
            else:
                self._refused[model] |= refused
                return answer

    def _learn(self, refused: set[str], level: Effort | None, said: str) -> bool:
        """Says whether the next request will differ."""
        if level and re.search(rf"effort|support thinking|'{level}'", said, re.IGNORECASE):
            refused.update([level] if level in said and level != "low" else base.EFFORTS)
            return True
        for setting, pattern in self.optional:
            if setting not in refused and re.search(pattern, said, re.IGNORECASE):
                refused.add(setting)
                return True
        return False

    async def _send(self, model: str, request: Block, prompt: Prompt, listener: Listener) -> Answer:
        draft, pacer, is_billed = Draft(listener), http.TokenPacer(), False
        try:
            async with await self._open(request) as stream:
                http.require_stream(stream.response, self._address_setting)
                is_billed = True
                async for event in stream:
                    written = len(draft.text) + len(draft.thinking)
                    self._take(event.to_dict(warnings=False), draft)
                    await pacer.after_event(is_token=len(draft.text) + len(draft.thinking) > written)
            if draft.stop_reason is None:
                raise TransientError("the reply broke off")
        except (Exception, asyncio.CancelledError) as error:
            explained = self._explain(error)
            if is_billed and not isinstance(explained or error, base.ContextTooLong):
                listener.wasted(self._spend(model, draft, prompt))
            if explained:
                raise explained from error
            raise
        return _answer(draft, prompt, self._spend(model, draft, prompt))

    def _explain(self, error: BaseException) -> ProviderError | None:
        match error:
            case openai.APIStatusError():
                return self.classify(error.body or error.message, error.response)
            case openai.APITimeoutError() | httpx2.TimeoutException():
                return TransientError("the server went silent")
            case openai.APIConnectionError() | httpx2.RequestError():
                host = self.client.base_url.netloc.decode()
                return http.classify_connection_error(error, host, self._address_setting)
            case openai.APIError():
                return self.classify(error.body)
            case ValueError() | LookupError() | TypeError() | AttributeError():
                return TransientError("the stream was garbled")
        return None

    def classify(self, body: object, response: httpx2.Response | None = None) -> ProviderError:
        """With no response, the error came in the stream."""
        body = body[0] if isinstance(body, list) and body else body  # as Gemini sends it
        detail = body.get("error", body) if isinstance(body, dict) else body
        detail = detail if isinstance(detail, dict) else {"message": detail}
        status, code = response.status_code if response else 200, str(detail.get("code") or detail.get("type") or "")
        said, parameter = headline(str(detail.get("message") or detail), 300), str(detail.get("param") or "")
        cause = f"The API refused it: {said.rstrip('.')}."
        if code in _OUT_OF_MONEY or status == 402:
            return ProviderError(f"The account's spend limit is reached: {said}")
        if too_long := http.overflow(status, detail, said):
            return too_long
        if _STALE_REASONING.search(f"{code} {said}"):
            return base.StaleThinking(f"The API refused the conversation's reasoning: {said}")
        if status not in (401, 403, 429) and _ABOUT_IMAGES.search(f"{code} {said}"):
            return base.ImagesRefused(f"The API refused the request: {said}", [])
        if status in (200, 400) and _AGAINST_POLICY.search(code):
            return base.ContentRefused(cause)
        if status == 400 and (tool := _TOOL_PLACE.search(f"{parameter} {said}")):
            return base.ToolRefused(cause, tool[1] or tool[2])
        if http.may_pass(response) if response else _PASSING.search(code):
            pause = http.asked_pause(response.headers) if response else 0
            name = code.removesuffix("_exceeded").replace("_", " ") if code.isidentifier() else f"HTTP {status}"
            return TransientError(name if response or code.isidentifier() else "an error in the stream", pause)
        advice = http.advice_on(status, self._key_name, self._address_setting)
        text = (
            f"The API refused the request ({' '.join(filter(None, [str(status), parameter]))}): {said} {advice}".strip()
        )
        return _BadRequest(text) if status in (400, 422) else ProviderError(text)

    def _spend(self, model: str, draft: Draft, prompt: Prompt) -> Usage:
        """Where the server gave no count, the budget and compaction still need one, so it is estimated."""
        usage = draft.usage
        details = usage.get("input_tokens_details") or usage.get("prompt_tokens_details") or {}
        given = (
            usage.get("input_tokens")
            or usage.get("prompt_tokens")
            or _estimate([prompt.system, prompt.tools, prompt.messages])
        )
        written = (
            usage.get("output_tokens")
            or usage.get("completion_tokens")
            or _estimate([draft.text, draft.thinking, *map(vars, draft.calls)])
        )
        cached = min(details.get("cached_tokens") or 0, given)
        tokens = genai_prices.Usage(
            input_tokens=given,
            output_tokens=max(written, (usage.get("total_tokens") or 0) - given),  # Gemini counts thinking only there
            cache_read_tokens=cached,
            cache_write_tokens=min(details.get("cache_write_tokens") or 0, given - cached),
        )
        costs = [usage.get("cost")]
        if usage.get("is_byok"):  # that is then only OpenRouter's fee, and the maker bills the rest
            costs.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
        reported = sum(cost for cost in costs if isinstance(cost, int | float))
        return self._prices.spend(model, tokens, reported or None)


class _BadRequest(ProviderError):
    """It may be one of the optional settings."""


def _without_custom_headers(client: openai.AsyncOpenAI) -> openai.AsyncOpenAI:
    client._custom_headers = {}  # it reads OPENAI_CUSTOM_HEADERS whatever it is told, and so does a copy of it
    return client


def _estimate(value: object) -> int:
    text = re.sub(r'"data": "[^"]{6000,}"', "x" * 6000, json.dumps(value, ensure_ascii=False))  # an image
    return len(text) // _CHARACTERS_PER_TOKEN


def _answer(draft: Draft, prompt: Prompt, spend: Usage) -> Answer:
    content: list[Block] = []
    if draft.state:
        content.append({"type": "thinking", "thinking": draft.thinking, "state": draft.state})
    if draft.text:
        content.append(base.text_block(draft.text))
    if draft.stop_reason != "end_turn":
        return Answer(base.storable_blocks(content), str(draft.stop_reason), spend)
    taken = {call.id for turn in prompt.messages for call in base.calls_of(turn["content"])}
    for call in draft.calls:
        try:
            arguments = json.loads(call.arguments or "{}")
        except ValueError:
            arguments = None
        if not (isinstance(arguments, dict) and re.fullmatch(r"[\w-]{1,64}", call.name, re.ASCII)):
            return Answer([], "schema_enforcement_failed", spend)
        id = call.id if _CALL_ID.fullmatch(call.id) and call.id not in taken else new_id("call_")
        taken.add(id)
        content.append({"type": "tool_use", "id": id, "name": call.name, "input": arguments})
    return Answer(base.storable_blocks(content), "tool_use" if draft.calls else "end_turn", spend)


def state_of(blocks: list[Block]) -> Block:
    return next((dict(block["state"]) for block in blocks if "state" in block), {})


def cache_key(prompt: Prompt) -> str:
    """Requests with one key go to one cache, so it stands for the part that members of a role share."""
    return derived_id("swarm-", prompt.system[:1], length=16)


def data_url(image: Block) -> str:
    return f"data:{image['source']['media_type']};base64,{image['source']['data']}"


def result_parts(result: Block) -> tuple[str, list[Block]]:
    """A tool result's text, which must say itself that it is an error, and its images."""
    content = result["content"]
    blocks = [base.text_block(content)] if isinstance(content, str) else content
    text = base.text_of(blocks)
    return f"Error: {text}" if result.get("is_error") else text, [one for one in blocks if one["type"] == "image"]


def without_refused(settings: Mapping[str, object], refused: set[str]) -> dict[str, object]:
    return {name: value for name, value in settings.items() if value and name not in refused}
