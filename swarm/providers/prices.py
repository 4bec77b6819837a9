"""What a call costs: by genai-prices' offline list, by the person's own figures, or nothing on their own server."""

import ipaddress
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from urllib.parse import urlsplit

import genai_prices
from genai_prices.types import PriceCalculation

from swarm.providers import Endpoint
from swarm.providers.base import Block
from swarm.providers.models import listed_name
from swarm.providers.usage import Usage
from swarm_teamfiles.schema import DEFAULT_MODEL

# Nobody can run these models themselves, so a local address that serves one is a gateway.
_HOSTED_ONLY = re.compile(r"claude|gemini|grok|codex|gpt-\d|(^|/)o\d($|-)", re.IGNORECASE)
_MAKERS = ("anthropic", "openai", "google")


def is_local(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return host in ("localhost", "host.docker.internal") or host.endswith((".localhost", ".local"))


def tokens_of_messages_api(usage: Block) -> genai_prices.Usage:
    usage = {"input_tokens": 0, "output_tokens": 0} | {key: value for key, value in usage.items() if value is not None}
    return genai_prices.extract_usage({"model": DEFAULT_MODEL, "usage": usage}, provider_id="anthropic").usage


@dataclass(frozen=True)
class PriceList:
    """The prices at one provider."""

    seller: str  # as genai-prices calls it
    base_url: str
    endpoint: Endpoint | None = None
    may_be_gateway: bool = False  # which gives hosted models names of its own, so the budget must count them

    def spend(self, model: str, tokens: genai_prices.Usage, reported_usd: float | None = None) -> Usage:
        """Here the input tokens include those that the cache read and wrote."""
        cached, written = int(tokens.cache_read_tokens or 0), int(tokens.cache_write_tokens or 0)
        usage = Usage(
            calls=1,
            input_tokens=int(tokens.input_tokens or 0) - cached - written,
            output_tokens=int(tokens.output_tokens or 0),
            cache_read_tokens=cached,
            cache_write_tokens=written,
        )
        if self.endpoint and self.endpoint.prices:
            price_in, price_out = (Decimal(str(price)) for price in self.endpoint.prices)
            usd = (usage.prompt_tokens * price_in + usage.output_tokens * price_out) / 1_000_000
        elif reported_usd is not None:
            usd = Decimal(str(reported_usd))
        elif self._is_persons_own(model):
            usd = Decimal(0)
        elif listed := self._look_up(model, tokens):
            usd = listed.total_price
        else:
            assumed = genai_prices.calc_price(tokens, DEFAULT_MODEL, provider_id="anthropic").total_price
            return usage.model_copy(update={"unpriced_calls": 1, "unpriced_usd": assumed})
        return usage.model_copy(update={"usd": usd})

    def window(self, model: str) -> int | None:
        listed = None if self._is_persons_own(model) else self._look_up(model, genai_prices.Usage(input_tokens=0))
        return listed.model.context_window if listed else None

    def _is_persons_own(self, model: str) -> bool:
        if self.endpoint and not self.endpoint.key_env:
            return True
        return is_local(self.base_url) and not (self.may_be_gateway or _HOSTED_ONLY.search(model))

    def _look_up(self, model: str, tokens: genai_prices.Usage) -> PriceCalculation | None:
        for seller, url, name in self._listings(model):
            with suppress(LookupError):
                return genai_prices.calc_price(tokens, name, provider_id=seller, provider_api_url=url)  # type: ignore[call-overload, no-any-return]
        return None

    def _listings(self, model: str) -> Iterator[tuple[str | None, str | None, str]]:
        """From the seller's own price to the maker's."""
        yield None, self.base_url, model
        if not self.endpoint:
            yield self.seller, None, model
        for maker in _MAKERS if _HOSTED_ONLY.search(model) else ():
            yield maker, None, listed_name(model).rpartition("/")[2]
